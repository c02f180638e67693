"""Converts detector scores into a verdict. A missing or out-of-range score is never imputed: it is `unscorable`."""

import math
from collections.abc import Sequence

import numpy as np
import treelite

from facejury.inference.preprocessing import PreprocessResult
from facejury.release import Calibration, Manifest, Thresholds
from facejury.verdict import Decision, Reason, Verdict

_LOGIT_EPSILON = 1e-3  # keeps the logit finite at 0 and 1
_MAX_VALID_SCORE = 1 + 1e-5  # a floating-point mean may slightly exceed 1


class Forest:
    """The random forest that fuses the detectors' scores, from a serialized Treelite model."""

    def __init__(self, checkpoint: bytes) -> None:
        self._model = treelite.Model.deserialize_bytes(checkpoint)

    def __call__(self, detector_scores: np.ndarray) -> np.ndarray:
        """Return the raw (uncalibrated) score of each row of `detector_scores`."""
        return treelite.gtil.predict(self._model, detector_scores, nthread=1).reshape(-1)


def to_logit(probability: float) -> float:
    """Return the log-odds of `probability`, smoothed so that it is finite."""
    return math.log((probability + _LOGIT_EPSILON) / (1 - probability + _LOGIT_EPSILON))


def from_logit(logit: float) -> float:
    """Invert `to_logit`, clamping the result to the range 0 to 1."""
    return min(1.0, max(0.0, 0.5 + (0.5 + _LOGIT_EPSILON) * math.tanh(logit / 2)))


def calibrate_score(raw_score: float, calibration: Calibration) -> float:
    return 0.5 + 0.5 * math.tanh((calibration.slope * to_logit(raw_score) + calibration.intercept) / 2)


def classify_score(score: float, thresholds: Thresholds) -> Decision:
    if score < thresholds.review:
        return Decision.ACCEPT
    return Decision.REVIEW if score < thresholds.reject else Decision.REJECT


def create_verdict(
    manifest: Manifest,
    preprocessed: PreprocessResult,
    detector_scores: Sequence[float] = (),
    raw_score: float = math.nan,
) -> Verdict:
    """Calibrate and classify the forest's `raw_score`. The scores may be omitted for an unscorable input."""
    has_valid_scores = len(detector_scores) == len(manifest.detectors) and all(
        0 <= score <= _MAX_VALID_SCORE for score in (*detector_scores, raw_score)
    )
    if not (preprocessed.is_scorable and has_valid_scores):
        reasons = (Reason.DETECTOR_FAILED,) if preprocessed.is_scorable else preprocessed.reasons
        return Verdict(decision=Decision.UNSCORABLE, reasons=reasons, release=manifest.name, sha256=preprocessed.sha256)
    score = calibrate_score(raw_score, manifest.calibration)
    decision, reasons = classify_score(score, manifest.thresholds), preprocessed.reasons
    if Reason.PROBE in reasons:
        decision = Decision.REJECT
    elif decision is Decision.REJECT and preprocessed.has_smooth_skin:
        decision, reasons = Decision.REVIEW, (Reason.HIGH_SCORE, Reason.SMOOTH_SKIN, *reasons)
    elif decision is not Decision.ACCEPT:
        reasons = (Reason.HIGH_SCORE, *reasons)
    return Verdict(
        decision=decision,
        score=score,
        reasons=reasons,
        detectors=dict(zip(manifest.detectors, detector_scores, strict=True)),
        face=preprocessed.face,
        rotation=preprocessed.rotation,
        release=manifest.name,
        sha256=preprocessed.sha256,
    )
