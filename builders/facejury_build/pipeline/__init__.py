"""The build steps from a recipe to a release, and from a release to a Triton repository."""
