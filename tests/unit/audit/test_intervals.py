import numpy as np
import pytest

from facejury.audit.intervals import estimate_rate
from facejury.audit.results import ConfidenceInterval

IS_ERROR = np.arange(1000) < 300


def test_interval_of_independent_photos_matches_the_normal_approximation():
    interval = estimate_rate(np.arange(1000), IS_ERROR)
    assert (interval.low, interval.high) == pytest.approx((27.2, 32.8), abs=0.5)  # 30 ± 1.96 standard errors


def test_interval_widens_when_errors_are_correlated_within_groups():
    interval = estimate_rate(np.arange(1000) // 100, IS_ERROR)
    assert interval.low <= 10 and interval.high >= 50


def test_single_group_has_no_bounds():
    assert estimate_rate(np.zeros(1000), IS_ERROR) == ConfidenceInterval(30, None, None)


def test_zero_rate_has_the_exact_binomial_upper_bound():
    assert estimate_rate(np.arange(100), np.zeros(100, bool)).high == pytest.approx(3.62, abs=0.01)
