from facejury.audit.paper import evaluate_combinations
from facejury.audit.results import ClassificationMetrics
from support.score_tables import create_score_table


def test_combination_with_a_perfect_detector_is_perfect():
    table = create_score_table(*[(False, 0.1, {})] * 20, *[(True, 0.8, {})] * 20)
    assert evaluate_combinations(table) == {"a + b": ClassificationMetrics(100, 100, 100, 100)}
