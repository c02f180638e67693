"""Turns the forest's raw scores into calibrated scores and decision thresholds."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from facejury.audit.metrics import compute_threshold
from facejury.inference.postprocessing import calibrate_score, to_logit
from facejury.release import Calibration
from facejury_build.errors import ValidationFailedError

_MIN_FULL_SOURCE_SIZE = 100  # real faces; a smaller source's weight is proportional to its size
_MIN_REPEAT_COUNT = 4  # for the largest source, so that integer repeat counts approximate the weights closely


def fit_calibration(raw_scores: np.ndarray, is_fake: np.ndarray, weights: np.ndarray) -> Calibration:
    """Fit Platt scaling to out-of-fold `raw_scores`."""
    model = LogisticRegression().fit([[to_logit(score)] for score in raw_scores], is_fake, sample_weight=weights)
    slope = model.coef_.item()
    if slope <= 0:
        raise ValidationFailedError(f"The forest is no better than chance out of fold (calibration slope {slope:.3g}).")
    return Calibration(slope=slope, intercept=model.intercept_.item())


def calibrate_scores(raw_scores: np.ndarray, calibration: Calibration) -> np.ndarray:
    return np.array([calibrate_score(score, calibration) for score in raw_scores])


def compute_source_balanced_threshold(real_scores: np.ndarray, sources: np.ndarray, rate: float) -> float:
    """Return a threshold that flags at most `rate` of `real_scores`, both pooled and averaged over sources.

    The average over sources estimates the rate on a new camera.
    """
    _, source_indices, source_sizes = np.unique(sources, return_inverse=True, return_counts=True)
    weights = source_sizes.max() / np.maximum(source_sizes, _MIN_FULL_SOURCE_SIZE)
    repeat_counts = (_MIN_REPEAT_COUNT * weights).round().astype(int).clip(min=1)
    balanced_scores = np.repeat(real_scores, repeat_counts[source_indices])
    return max(compute_threshold(real_scores, rate), compute_threshold(balanced_scores, rate))
