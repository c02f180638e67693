import pytest

from facejury.audit.biometrics import compute_error_rates
from facejury.audit.evaluation import MetricLimits
from support.score_tables import create_score_table

# BPCER is 50%, APCER 50% and AUC 75%.
ERROR_RATES = compute_error_rates(
    create_score_table((False, 0.1, {}), (False, 0.6, {}), (True, 0.2, {}), (True, 0.7, {}))
)


def test_values_equal_to_their_limits_are_not_violations():
    assert MetricLimits(min_auc=0.75, max_bpcer=0.5, max_apcer=0.5).find_violations(ERROR_RATES) == []


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        (MetricLimits(min_auc=0.76), "--min-auc is 76%"),
        (MetricLimits(max_bpcer=0.49), "--max-stopped is 49%"),
        (MetricLimits(max_apcer=0.49), "--max-accepted is 49%"),
    ],
)
def test_violation_names_its_flag(limits, expected):
    [violation] = limits.find_violations(ERROR_RATES)
    assert expected in violation
