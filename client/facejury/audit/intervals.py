"""95% confidence intervals from a bootstrap over groups, because errors on related photos are correlated."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.stats import binomtest

from facejury.audit.metrics import compute_percent
from facejury.audit.results import ConfidenceInterval, SubsetRate

_RESAMPLE_COUNT = 400
_MIN_GROUP_COUNT = 5


def bootstrap_metric(groups: np.ndarray, metric: Callable[[np.ndarray], float | None]) -> ConfidenceInterval:
    """Estimate `metric`, which takes one weight for each photo. With too few groups, the bounds are None."""
    distinct_groups, group_indices = np.unique(groups, return_inverse=True)
    group_count, value = len(distinct_groups), metric(np.ones(len(groups)))
    if value is None or group_count < _MIN_GROUP_COUNT:
        return ConfidenceInterval(value)
    rng, estimates = np.random.default_rng(0), []
    for _ in range(_RESAMPLE_COUNT):
        group_weights = np.bincount(rng.integers(group_count, size=group_count), minlength=group_count)
        if (estimate := metric(group_weights[group_indices].astype(float))) is not None:
            estimates.append(estimate)
    return ConfidenceInterval(value, *np.percentile(estimates, [2.5, 97.5]).tolist())


def estimate_rate(groups: np.ndarray, is_error: np.ndarray) -> ConfidenceInterval:
    """Estimate an error rate, widened to the exact binomial interval: the bootstrap is too narrow for rare events."""
    interval = bootstrap_metric(groups, partial(compute_percent, is_error))
    if interval.low is None or interval.high is None:
        return interval
    trial_count = len(np.unique(groups)) if interval.value in (0, 100) else len(is_error)
    exact = binomtest(round(is_error.mean() * trial_count), trial_count).proportion_ci()
    return ConfidenceInterval(interval.value, min(interval.low, 100 * exact.low), max(interval.high, 100 * exact.high))


def estimate_subset_rates(subsets: np.ndarray, groups: np.ndarray, is_error: np.ndarray) -> dict[str, SubsetRate]:
    """Estimate the error rate for each distinct value of `subsets`, in sorted order."""
    rates = {}
    for name in np.unique(subsets).tolist():
        mask = subsets == name
        rates[name] = SubsetRate(**vars(estimate_rate(groups[mask], is_error[mask])), photos=int(mask.sum()))
    return rates
