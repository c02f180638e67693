import pytest

from histogram import FAILED_SERIES, LatencyHistogram

BUDGETS = {"crop": 2.83}


@pytest.fixture
def histogram():
    """Latencies are uniform in 0.01 to 1 ms at rates up to 90, and 5 ms higher at rates up to 120."""
    histogram = LatencyHistogram()
    for rate in range(1, 121):
        for hundredths in range(1, 101):
            histogram.add_sample("crop", rate, hundredths / 100 + (5 if rate > 90 else 0))
    return histogram


def test_percentiles_have_sub_millisecond_resolution(histogram):
    assert [histogram.compute_percentile("crop", percentile, range(1, 91)) for percentile in (50, 99)] == [0.5, 0.99]


def test_sustained_rate_ends_where_the_budget_is_exceeded(histogram):
    assert histogram.find_max_sustained_rate(BUDGETS) == 90


def test_sustained_rate_ends_at_the_first_failed_request(histogram):
    histogram.add_sample(FAILED_SERIES, 45, 0)
    assert histogram.find_max_sustained_rate(BUDGETS) == 40
