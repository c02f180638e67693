"""BPCER by demographic group, compared with the limit in NIST SP 800-63A-4."""

import numpy as np

from facejury.audit.intervals import estimate_subset_rates
from facejury.audit.metrics import compute_percent
from facejury.audit.results import DemographicRate, FairnessFinding, SubsetRate, TraitFairness
from facejury.audit.score_table import ScoreTable

MAX_DISTINCT_VALUES = 30  # a column with more is an identifier or a measurement, not a category
_MAX_RATE_RATIO = 1.25  # of a group's rate to the overall rate
_MIN_PHOTO_COUNT = 30


def measure_fairness(table: ScoreTable) -> dict[str, TraitFairness | None]:
    """Measure each trait that has at least two values. A trait with over `MAX_DISTINCT_VALUES` maps to None."""
    real_samples = [sample for sample in table.samples if not sample.is_fake]
    is_flagged, groups = table.is_flagged[~table.is_fake], table.groups[~table.is_fake]
    results: dict[str, TraitFairness | None] = {}
    for trait in dict.fromkeys(trait for sample in real_samples for trait in sample.traits):
        values = np.array([sample.traits.get(trait, "") for sample in real_samples], dtype=object)
        has_value = values != ""
        distinct_count = len(set(values[has_value]))
        if distinct_count > MAX_DISTINCT_VALUES:
            results[trait] = None
        elif distinct_count > 1:
            results[trait] = _measure_trait(values[has_value], groups[has_value], is_flagged[has_value])
    return results


def _measure_trait(values: np.ndarray, groups: np.ndarray, is_flagged: np.ndarray) -> TraitFairness:
    overall_rate = compute_percent(is_flagged) or 0.0
    limit = _MAX_RATE_RATIO * overall_rate
    rates = {
        value: DemographicRate(**vars(rate), finding=_compare_with_limit(rate, limit))
        for value, rate in estimate_subset_rates(values, groups, is_flagged).items()
    }
    return TraitFairness(overall_rate, limit, rates)


def _compare_with_limit(rate: SubsetRate, limit: float) -> FairnessFinding:
    if rate.photos >= _MIN_PHOTO_COUNT and rate.low is not None and rate.high is not None:
        if rate.low > limit:
            return FairnessFinding.OVER_LIMIT
        if rate.high <= limit:
            return FairnessFinding.WITHIN_LIMIT
    return FairnessFinding.INCONCLUSIVE
