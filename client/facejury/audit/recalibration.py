"""Derives a release with new thresholds from the scores of real photos alone."""

from typing import Any

import numpy as np

from facejury.audit.metrics import compute_percent, compute_threshold
from facejury.release import Release, Thresholds

_MIN_FLAGGED_COUNT = 3  # real faces above a threshold: with fewer, the achieved rate is mostly sampling noise
_THRESHOLD_DEPENDENT_METRICS = ("genuine_stopped", "genuine_rejected", "forgeries_accepted")


def recalibrate_release(release: Release, real_scores: np.ndarray, review_rate: float, reject_rate: float) -> Release:
    """Return `release` with the same weights, new thresholds, and none of the rates measured at the old ones."""
    thresholds = Thresholds(
        reject=compute_threshold(real_scores, reject_rate, _MIN_FLAGGED_COUNT),
        review=compute_threshold(real_scores, review_rate, _MIN_FLAGGED_COUNT),
    )
    metrics_by_split: dict[str, Any] = {
        split: {key: value for key, value in metrics.items() if key not in _THRESHOLD_DEPENDENT_METRICS}
        for split, metrics in release.manifest.figures.items()
    }
    metrics_by_split["calibration"] = {
        "genuine": len(real_scores),
        "genuine_stopped": compute_percent(real_scores >= thresholds.review),
        "genuine_rejected": compute_percent(real_scores >= thresholds.reject),
    }
    updates = {"thresholds": thresholds, "figures": metrics_by_split, "recipe_sha256": ""}
    return Release(release.manifest.model_copy(update=updates).with_computed_name(), release.files)
