"""The error rates that a gateway would observe, as ISO/IEC 30107-3 defines them."""

from collections import Counter
from functools import partial

import numpy as np

from facejury.audit import metrics
from facejury.audit.dataset import get_column
from facejury.audit.intervals import bootstrap_metric, estimate_rate, estimate_subset_rates
from facejury.audit.results import (
    AttackProjection,
    CalibrationResult,
    DatasetCounts,
    ErrorRates,
    LabelCounts,
    MetricDifferences,
)
from facejury.audit.score_table import ScoreTable

_PROJECTED_LOGIN_COUNT = 1e6


def count_photos(table: ScoreTable) -> DatasetCounts:
    def count_label(mask: np.ndarray) -> LabelCounts:
        reasons = Counter(table.reasons[index][0] for index in np.flatnonzero(mask & ~table.is_scorable))
        return LabelCounts(photos=int(mask.sum()), unscorable=reasons.total(), reasons=dict(reasons.most_common()))

    return DatasetCounts(count_label(~table.is_fake), count_label(table.is_fake), len(np.unique(table.groups)))


def compute_error_rates(table: ScoreTable) -> ErrorRates:
    """Compute the rates with their confidence intervals. An unscorable photo counts as flagged."""
    is_fake, is_real, groups = table.is_fake, ~table.is_fake, table.groups
    is_error = table.is_flagged != is_fake
    curve = metrics.RocCurve(is_fake, table.scores)
    sources, generators = get_column(table.samples, "source"), get_column(table.samples, "method")
    apcer_by_generator = estimate_subset_rates(generators[is_fake], groups[is_fake], is_error[is_fake])
    return ErrorRates(
        bpcer=estimate_rate(groups[is_real], is_error[is_real]),
        genuine_rejected=estimate_rate(groups[is_real], table.is_rejected[is_real]),
        genuine_retake=estimate_rate(groups[is_real], table.needs_retake[is_real]),
        apcer=estimate_rate(groups[is_fake], is_error[is_fake]),
        apcer_at_bpcer_10=bootstrap_metric(groups, partial(curve.compute_apcer_at_bpcer, 10)),
        apcer_at_bpcer_1=bootstrap_metric(groups, partial(curve.compute_apcer_at_bpcer, 1)),
        eer=bootstrap_metric(groups, curve.compute_eer),
        auc=bootstrap_metric(groups, curve.compute_auc),
        bpcer_by_source=estimate_subset_rates(sources[is_real], groups[is_real], is_error[is_real]),
        apcer_by_generator=apcer_by_generator,
        worst_generator=max(apcer_by_generator, key=lambda name: apcer_by_generator[name].value or 0, default=None),
    )


def measure_calibration(table: ScoreTable) -> CalibrationResult | None:
    """Measure calibration on the scorable photos, or return None unless they include both labels."""
    is_fake, scores = table.is_fake[table.is_scorable], table.scores[table.is_scorable]
    if not metrics.has_both_labels(is_fake):
        return None
    bins = metrics.compute_reliability_bins(is_fake, scores)
    return CalibrationResult(metrics.compute_calibration_error(bins), bins)


def project_attack(bpcer: float | None, apcer: float | None, attack_rate: float) -> AttackProjection | None:
    if bpcer is None or apcer is None:
        return None
    attack_count = _PROJECTED_LOGIN_COUNT * attack_rate
    accepted_fake_count = attack_count * apcer / 100
    flagged_real_count = (_PROJECTED_LOGIN_COUNT - attack_count) * bpcer / 100
    flagged_count = flagged_real_count + attack_count - accepted_fake_count
    return AttackProjection(
        attack_rate=attack_rate,
        attacks=attack_count,
        forgeries_accepted=accepted_fake_count,
        genuine_stopped=flagged_real_count,
        forged_among_stopped=100 * (attack_count - accepted_fake_count) / flagged_count if flagged_count else 0.0,
    )


def compute_differences(baseline: ScoreTable, candidate: ScoreTable) -> MetricDifferences:
    """Subtract `baseline`'s metrics from `candidate`'s on the same samples, with a paired bootstrap."""
    is_fake, groups = baseline.is_fake, baseline.groups
    curves = [metrics.RocCurve(is_fake, table.scores) for table in (baseline, candidate)]
    flag_differences = candidate.is_flagged.astype(int) - baseline.is_flagged

    def compute_auc_difference(weights: np.ndarray) -> float | None:
        baseline_auc, candidate_auc = (curve.compute_auc(weights) for curve in curves)
        return None if baseline_auc is None or candidate_auc is None else candidate_auc - baseline_auc

    return MetricDifferences(
        bpcer=bootstrap_metric(groups[~is_fake], partial(metrics.compute_percent, flag_differences[~is_fake])),
        apcer=bootstrap_metric(groups[is_fake], partial(metrics.compute_percent, -flag_differences[is_fake])),
        auc=bootstrap_metric(groups, compute_auc_difference),
    )
