"""Builds a recipe into a release, and a release into a Triton repository. `facejury` itself never imports PyTorch."""
