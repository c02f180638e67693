"""Dataset splits and face crops."""
