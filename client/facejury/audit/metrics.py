"""Classification metrics, as percentages. A higher score means fake.

A metric that the data can't measure is None. `weights` gives each photo's multiplicity in a bootstrap resample.
"""

import math
from typing import NamedTuple

import numpy as np

from facejury.audit.results import ClassificationMetrics, ReliabilityBin
from facejury.errors import InvalidInput


class RocPoints(NamedTuple):
    """The fractions of real and of fake photos that are flagged, by descending threshold."""

    false_positive_rates: np.ndarray
    true_positive_rates: np.ndarray


class RocCurve:
    """A ROC curve that sorts its scores once, so that each bootstrap resample takes linear time."""

    def __init__(self, is_fake: np.ndarray, scores: np.ndarray) -> None:
        self._is_fake = is_fake
        distinct_scores, self._ranks = np.unique(-scores, return_inverse=True)
        self._rank_count = len(distinct_scores)

    def compute_points(self, weights: np.ndarray | float = 1.0) -> RocPoints | None:
        real_counts, fake_counts = (
            np.bincount(self._ranks, mask * weights, self._rank_count) for mask in (~self._is_fake, self._is_fake)
        )
        if not (real_counts.sum() and fake_counts.sum()):
            return None
        return RocPoints(*(np.r_[0, counts.cumsum()] / counts.sum() for counts in (real_counts, fake_counts)))

    def compute_auc(self, weights: np.ndarray | float = 1.0) -> float | None:
        if (points := self.compute_points(weights)) is None:
            return None
        mean_heights = (points.true_positive_rates[1:] + points.true_positive_rates[:-1]) / 2
        return float(100 * np.sum(np.diff(points.false_positive_rates) * mean_heights))

    def compute_apcer_at_bpcer(self, max_bpcer: float, weights: np.ndarray | float = 1.0) -> float | None:
        """Return APCER at the lowest threshold whose BPCER is at most `max_bpcer` percent."""
        if (points := self.compute_points(weights)) is None:
            return None
        is_allowed = points.false_positive_rates <= max_bpcer / 100 + 1e-12
        return float(100 * (1 - points.true_positive_rates[is_allowed].max()))

    def compute_eer(self, weights: np.ndarray | float = 1.0) -> float | None:
        """Return the equal error rate, interpolated linearly between the two nearest thresholds."""
        if (points := self.compute_points(weights)) is None:
            return None
        false_positive_rates, true_positive_rates = points
        return float(100 * np.interp(1, false_positive_rates + true_positive_rates, false_positive_rates))


def compute_auc(is_fake: np.ndarray, scores: np.ndarray) -> float | None:
    """Return the probability, in percent, that a fake photo scores higher than a real one."""
    return RocCurve(is_fake, scores).compute_auc()


def compute_percent(values: np.ndarray, weights: np.ndarray | None = None) -> float | None:
    """Return the weighted mean of `values` times 100."""
    total = len(values) if weights is None else weights.sum()
    return float(100 * (values if weights is None else values * weights).sum() / total) if total else None


def compute_classification_metrics(is_fake: np.ndarray, scores: np.ndarray) -> ClassificationMetrics:
    """Compute the paper's four metrics, at its threshold of 0.5."""
    is_flagged = scores >= 0.5
    return ClassificationMetrics(
        accuracy=compute_percent(is_flagged == is_fake),
        precision=compute_percent(is_fake[is_flagged]) if has_both_labels(is_fake) else None,
        recall=compute_percent(is_flagged[is_fake]),
        auc=compute_auc(is_fake, scores),
    )


def has_both_labels(is_fake: np.ndarray) -> bool:
    return bool(is_fake.any() and not is_fake.all())


def balance_class_weights(is_fake: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Rescale `weights` so that each class sums to 0.5."""
    weights = np.broadcast_to(weights, is_fake.shape)
    return weights / np.where(is_fake, weights[is_fake].sum(), weights[~is_fake].sum()) / 2


def compute_reliability_bins(is_fake: np.ndarray, scores: np.ndarray, bin_count: int = 10) -> list[ReliabilityBin]:
    """Return the non-empty bins of a class-balanced reliability diagram."""
    weights = balance_class_weights(is_fake)
    bin_indices = np.minimum((scores * bin_count).astype(int), bin_count - 1)
    return [
        ReliabilityBin(
            score=float(100 * np.average(scores[mask], weights=weights[mask])),
            forged=float(100 * np.average(is_fake[mask], weights=weights[mask])),
            weight=float(weights[mask].sum()),
        )
        for mask in (bin_indices == index for index in np.unique(bin_indices))
    ]


def compute_calibration_error(bins: list[ReliabilityBin]) -> float:
    return sum(score_bin.weight * abs(score_bin.score - score_bin.forged) for score_bin in bins)


def compute_threshold(real_scores: np.ndarray, rate: float, min_flagged_count: int = 1) -> float:
    """Return the lowest threshold that flags at most the fraction `rate` of `real_scores`.

    It is the midpoint of two scores, so that rounding on another processor can't move tied scores across it.
    Raises `InvalidInput` if `rate` allows fewer than `min_flagged_count` scores above the threshold.
    """
    max_flagged_count = math.floor(rate * len(real_scores) + 1e-9)
    if max_flagged_count < min_flagged_count:
        required_count = math.ceil(min_flagged_count / rate - 1e-9)
        raise InvalidInput(
            f"A threshold for a rate of {100 * rate:g}% requires at least {required_count:,} real faces; "
            f"got {len(real_scores):,}."
        )
    descending = np.sort(real_scores)[::-1]
    highest_accepted = descending[min(max_flagged_count, len(descending) - 1)]
    return float((highest_accepted + descending[descending > highest_accepted].min(initial=1.0)) / 2)
