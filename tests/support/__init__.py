"""Helpers, fake backends and datasets that tests share."""
