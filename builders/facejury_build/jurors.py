"""Loads a release's detectors into PyTorch."""

from facejury.release import Release
from facejury_build.detectors.base import Detector
from facejury_build.detectors.registry import create_detector
from facejury_build.graphs.export import load_weights
from facejury_build.recipe import NetworkConfig


def load_detector(release: Release, name: str) -> Detector:
    """Load detector `name` as a PyTorch module, for gradients and heat maps."""
    spec = release.manifest.detectors[name]
    detector = create_detector(name, NetworkConfig.model_validate(spec.origin), release.manifest.face_size)
    return load_weights(detector, release.files[spec.graph])
