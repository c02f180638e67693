"""Each metric is compared with scikit-learn or with a manually computed value."""

from dataclasses import asdict

import numpy as np
import pytest
import sklearn.calibration
import sklearn.metrics
from hypothesis import given, settings
from hypothesis import strategies as st

from facejury import InvalidInput
from facejury.audit import metrics

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)
TIED_SCORES = np.array([0.1] * 80 + [0.5] * 15 + [0.9] * 5)


@st.composite
def draw_columns(draw):
    """Draw `is_fake`, scores with ties, and weights. Both labels are present."""
    rows = draw(st.lists(st.tuples(st.booleans(), st.integers(0, 9), st.integers(0, 3))))
    is_fake, tenths, weights = map(np.array, zip((True, 5, 1), (False, 5, 1), *rows, strict=True))
    return is_fake, tenths / 10, weights


@pytest.fixture
def overlapping_curve():
    """Real scores are 0 to 9, and fake scores are 5.5 to 14.5."""
    return metrics.RocCurve(np.arange(20) >= 10, np.r_[np.arange(10), np.arange(10) + 5.5])


@seeded
@given(draw_columns())
def test_classification_metrics_match_sklearn(columns):
    is_fake, scores, _ = columns
    assert asdict(metrics.compute_classification_metrics(is_fake, scores)) == pytest.approx(
        {
            "accuracy": 100 * sklearn.metrics.accuracy_score(is_fake, scores >= 0.5),
            "precision": 100 * sklearn.metrics.precision_score(is_fake, scores >= 0.5),
            "recall": 100 * sklearn.metrics.recall_score(is_fake, scores >= 0.5),
            "auc": 100 * sklearn.metrics.roc_auc_score(is_fake, scores),
        }
    )


@seeded
@given(draw_columns())
def test_weighted_auc_matches_sklearn(columns):
    is_fake, scores, weights = columns
    expected = 100 * sklearn.metrics.roc_auc_score(is_fake, scores, sample_weight=weights)
    assert metrics.RocCurve(is_fake, scores).compute_auc(weights) == pytest.approx(expected)


@seeded
@given(draw_columns())
def test_roc_points_match_sklearn(columns):
    is_fake, scores, _ = columns
    expected = sklearn.metrics.roc_curve(is_fake, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(metrics.RocCurve(is_fake, scores).compute_points(), expected)


@pytest.mark.parametrize(("max_bpcer", "expected"), [(0, 40), (10, 30), (19, 30)])
def test_apcer_is_measured_at_the_lowest_threshold_within_max_bpcer(overlapping_curve, max_bpcer, expected):
    assert overlapping_curve.compute_apcer_at_bpcer(max_bpcer) == pytest.approx(expected)


def test_eer_is_where_both_error_rates_are_equal(overlapping_curve):
    assert overlapping_curve.compute_eer() == pytest.approx(20)


def test_eer_is_interpolated_across_tied_scores():
    assert metrics.RocCurve(np.array([True, False]), np.zeros(2)).compute_eer() == 50


def test_eer_is_none_with_one_label():
    assert metrics.RocCurve(np.array([True, True]), np.zeros(2)).compute_eer() is None


def test_reliability_bins_of_imbalanced_data_match_sklearn_on_balanced_data():
    is_fake, scores = np.arange(200) < 100, np.random.default_rng(0).random(200)
    expected = 100 * np.column_stack(
        sklearn.calibration.calibration_curve(is_fake, scores, n_bins=10, strategy="uniform")
    )
    bins = metrics.compute_reliability_bins(np.r_[is_fake, is_fake[100:]], np.r_[scores, scores[100:]])
    np.testing.assert_allclose([(score_bin.forged, score_bin.score) for score_bin in bins], expected)


def test_calibration_error_is_the_weighted_mean_over_bins():
    bins = metrics.compute_reliability_bins(np.array([True, False]), np.array([0.7, 0.1]))
    assert metrics.compute_calibration_error(bins) == pytest.approx(20)


def test_threshold_is_the_midpoint_of_two_scores():
    assert metrics.compute_threshold(np.arange(100) / 100, 0.1) == pytest.approx(0.895)


def test_threshold_does_not_exceed_the_rate_with_tied_scores():
    assert metrics.compute_threshold(TIED_SCORES, 0.1) == pytest.approx(0.7)


def test_threshold_rejects_too_few_scores_for_the_rate():
    with pytest.raises(InvalidInput, match="at least 1,000 real faces"):
        metrics.compute_threshold(TIED_SCORES, 0.001)
