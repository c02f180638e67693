"""Helpers that hold no product logic."""
