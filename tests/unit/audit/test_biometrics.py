from dataclasses import astuple

import pytest

from facejury.audit import biometrics
from facejury.audit.results import LabelCounts
from facejury.audit.score_table import UNSCORED
from support.score_tables import create_score_table

TABLE = create_score_table(
    *[(False, score, {}) for score in (0.1, 0.1, 0.6, 0.95, UNSCORED)],
    *[(True, score, {"method": "x"}) for score in (0.2, 0.7)],
    *[(True, score, {"method": "y"}) for score in (UNSCORED, 0.9)],
)


def test_unscorable_photos_count_as_flagged():
    rates = biometrics.compute_error_rates(TABLE)
    actual = [rates.bpcer.value, rates.genuine_rejected.value, rates.apcer.value, rates.auc.value]
    assert actual == pytest.approx([60, 20, 25, 62.5])


def test_worst_generator_has_the_highest_apcer():
    rates = biometrics.compute_error_rates(TABLE)
    assert (rates.worst_generator, rates.apcer_by_generator["x"].value) == ("x", 50)


def test_unscorable_photos_are_counted_by_reason():
    assert biometrics.count_photos(TABLE).genuine == LabelCounts(photos=5, unscorable=1, reasons={"no_face": 1})


def test_differences_are_candidate_minus_baseline():
    perfect_table = create_score_table(*[(False, 0.1, {})] * 5, *[(True, 0.8, {})] * 4)
    differences = biometrics.compute_differences(TABLE, perfect_table)
    assert [differences.bpcer.value, differences.apcer.value, differences.auc.value] == pytest.approx([-60, -25, 37.5])


def test_attack_projection_scales_the_rates_to_a_million_logins():
    projection = biometrics.project_attack(bpcer=10, apcer=20, attack_rate=0.01)
    assert astuple(projection) == pytest.approx((0.01, 10_000, 2000, 99_000, 100 * 8000 / 107_000))
