"""Trains detectors on pairs of real and fake faces."""
