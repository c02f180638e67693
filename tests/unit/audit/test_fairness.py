import pytest

from facejury.audit.fairness import measure_fairness
from support.score_tables import create_score_table


def create_rows(age, photo_count, flagged_count):
    return [
        (False, 0.8 if index < flagged_count else 0.0, {"traits": {"age": age, "id": f"{age}{index}"}})
        for index in range(photo_count)
    ]


@pytest.fixture(scope="module")
def results():
    rows = [*create_rows("a", 800, 40), *create_rows("b", 190, 57), *create_rows("c", 10, 3)]
    rows_without_traits = [(False, 0.8, {})] * 50
    return measure_fairness(create_score_table(*rows, *rows_without_traits))


def test_trait_with_too_many_values_is_not_measured(results):
    assert results["id"] is None


def test_limit_excludes_photos_without_the_trait(results):
    assert (results["age"].overall, results["age"].limit) == (10, 12.5)


def test_finding_compares_the_interval_with_the_limit(results):
    findings = {age: rate.finding for age, rate in results["age"].groups.items()}
    assert findings == {"a": "within the limit", "b": "over the limit", "c": "too few to tell"}
