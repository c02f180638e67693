"""Inference, from an encoded photo to a verdict: preprocessing, the detectors, the forest and postprocessing."""
