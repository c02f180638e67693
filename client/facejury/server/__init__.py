"""Launches and supervises Triton, and implements the Python models that it loads."""
