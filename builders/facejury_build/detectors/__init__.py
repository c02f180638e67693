"""Detector architectures, one module each, and the registry that maps recipe names to them."""

from facejury_build.detectors.base import Detector
from facejury_build.detectors.registry import NETWORKS

__all__ = ["NETWORKS", "Detector"]
