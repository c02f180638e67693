"""Releases: immutable directories with the detectors' graphs, a forest, and a manifest of their hashes."""

from facejury._utils.probes import generate_probes
from facejury.release.manifest import (
    MANIFEST_FILE,
    Calibration,
    DetectorSpec,
    Manifest,
    Name,
    ReferenceScores,
    Target,
    Thresholds,
)
from facejury.release.storage import DEFAULT_RELEASE, FOREST_FILE, Release

__all__ = [
    "DEFAULT_RELEASE",
    "FOREST_FILE",
    "MANIFEST_FILE",
    "Calibration",
    "DetectorSpec",
    "Manifest",
    "Name",
    "ReferenceScores",
    "Release",
    "Target",
    "Thresholds",
    "generate_probes",
]
