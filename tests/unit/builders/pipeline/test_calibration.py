import numpy as np
import pytest

from facejury_build.errors import ValidationFailedError
from facejury_build.pipeline.calibration import compute_source_balanced_threshold, fit_calibration

SOURCES = np.repeat(["large", "small"], [3000, 300])


def generate_scores(large_source_max, small_source_max):
    return np.random.default_rng(0).uniform(0, np.where(SOURCES == "large", large_source_max, small_source_max))


def test_threshold_bounds_source_average_rate_if_small_source_scores_higher():
    scores = generate_scores(large_source_max=0.5, small_source_max=1)
    is_flagged = scores >= compute_source_balanced_threshold(scores, SOURCES, 0.1)
    source_rates = [is_flagged[source == SOURCES].mean() for source in ("large", "small")]
    assert np.mean(source_rates) == pytest.approx(0.1, abs=0.005)


def test_threshold_bounds_pooled_rate_if_small_source_scores_lower():
    scores = generate_scores(large_source_max=1, small_source_max=0.5)
    is_flagged = scores >= compute_source_balanced_threshold(scores, SOURCES, 0.1)
    assert 0.095 < is_flagged.mean() <= 0.1


def test_calibration_rejects_inverted_forest():
    is_fake = np.arange(20) < 10
    with pytest.raises(ValidationFailedError, match="no better than chance"):
        fit_calibration(np.where(is_fake, 0.2, 0.8), is_fake, np.ones(20))
