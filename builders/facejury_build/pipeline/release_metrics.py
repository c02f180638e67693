"""The metrics that a manifest records for each split, and the checks on them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from facejury.audit.biometrics import compute_error_rates
from facejury.audit.dataset import Sample, get_column
from facejury.audit.metrics import compute_auc
from facejury.audit.score_table import UNSCORED, ScoreTable
from facejury.inference.postprocessing import classify_score
from facejury.release import Thresholds
from facejury.verdict import Decision
from facejury_build.data.splits import SplitScores
from facejury_build.errors import ValidationFailedError
from facejury_build.recipe import MetricMinimums


@dataclass(frozen=True)
class SplitMetrics:
    """One split's entry in a manifest's `figures`. The field names are its keys, so they are fixed.

    `genuine`, `forged` and the AUCs cover the scorable samples. The three error rates are the audit's, which count an
    unscorable sample as stopped. AUCs and rates are percentages, or None if the split lacks a label that they need.
    """

    genuine: int
    forged: int
    auc: float | None
    auc_of_plain_mean: float | None
    auc_by_detector: dict[str, float | None]
    auc_by_source: dict[str, float]
    genuine_stopped: float | None
    genuine_rejected: float | None
    forgeries_accepted: float | None
    unscorable: int


def compute_split_metrics(
    samples: Sequence[Sample],
    detector_names: Sequence[str],
    split_scores: SplitScores,
    fused_scores: np.ndarray,
    thresholds: Thresholds,
) -> SplitMetrics:
    """Measure a split. `fused_scores` has the calibrated score of each scorable sample."""
    is_scorable, detector_scores = split_scores
    error_rates = compute_error_rates(_create_score_table(samples, is_scorable, fused_scores, thresholds))
    is_fake, sources = (get_column(samples, field)[is_scorable] for field in ("is_fake", "source"))
    auc_by_source = {
        str(source): _round_percent(compute_auc(is_fake[sources == source], fused_scores[sources == source]))
        for source in np.unique(sources)
    }
    return SplitMetrics(
        genuine=int((~is_fake).sum()),
        forged=int(is_fake.sum()),
        auc=_round_percent(compute_auc(is_fake, fused_scores)),
        auc_of_plain_mean=_round_percent(compute_auc(is_fake, detector_scores.mean(axis=1))),
        auc_by_detector={
            name: _round_percent(compute_auc(is_fake, scores))
            for name, scores in zip(detector_names, detector_scores.T, strict=True)
        },
        auc_by_source={source: auc for source, auc in auc_by_source.items() if auc is not None},
        genuine_stopped=_round_percent(error_rates.bpcer.value),
        genuine_rejected=_round_percent(error_rates.genuine_rejected.value),
        forgeries_accepted=_round_percent(error_rates.apcer.value),
        unscorable=int((~is_scorable).sum()),
    )


def find_weak_detectors(dev_metrics: SplitMetrics) -> Iterator[str]:
    """Yield a warning for each detector whose AUC is below 50, or within three standard errors of it."""
    real_count, fake_count = dev_metrics.genuine, dev_metrics.forged
    standard_error = 100 * math.sqrt((real_count + fake_count + 1) / (12 * real_count * fake_count))
    for name, auc in dev_metrics.auc_by_detector.items():
        assert auc is not None  # fusion requires both labels in dev
        if auc < 50 - 3 * standard_error:
            yield f"Detector {name} has inverted polarity (AUC {auc:.1f}); check detectors.{name}.index and means."
        elif auc <= 50 + 3 * standard_error:
            yield f"Detector {name} is no better than chance (AUC {auc:.1f}); check its input size and normalization."


def check_metric_minimums(dev_metrics: SplitMetrics, minimums: MetricMinimums) -> None:
    assert dev_metrics.auc is not None  # fusion requires both labels in dev
    best_detector_auc = max(auc for auc in dev_metrics.auc_by_detector.values() if auc is not None)
    checks = [
        ("auc", "The forest's AUC", dev_metrics.auc),
        *(("source_auc", f"The AUC on {source}", auc) for source, auc in dev_metrics.auc_by_source.items()),
        ("gain_over_best_detector", "The forest's AUC gain", dev_metrics.auc - best_detector_auc),
    ]
    for key, description, actual in checks:
        if actual < (minimum := getattr(minimums, key)):
            raise ValidationFailedError(f"{description} is {actual:.2f} on dev, below floors.{key} = {minimum:g}.")


def _create_score_table(
    samples: Sequence[Sample], is_scorable: np.ndarray, fused_scores: np.ndarray, thresholds: Thresholds
) -> ScoreTable:
    scores = np.full(len(samples), UNSCORED)
    scores[is_scorable] = fused_scores
    decisions = [Decision.UNSCORABLE if score == UNSCORED else classify_score(score, thresholds) for score in scores]
    return ScoreTable(samples, {}, scores, np.array(decisions), reasons=[()] * len(samples))


def _round_percent(percent: float | None) -> float | None:
    return None if percent is None else round(percent, 2)
