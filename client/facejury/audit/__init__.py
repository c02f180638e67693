"""Labeled datasets, and the metrics of a release on them."""
