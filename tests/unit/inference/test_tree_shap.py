import itertools
import math

import numpy as np
import pytest
import treelite
from sklearn.ensemble import RandomForestRegressor

from facejury.inference.tree_shap import TreeShapExplainer

FEATURE_COUNT = 5
ROWS = np.random.default_rng(0).random((300, FEATURE_COUNT), np.float32)


@pytest.fixture(scope="module")
def forest():
    labels, weights = ROWS[:, 0] * ROWS[:, 1] + ROWS[:, 2] > 0.8, np.random.default_rng(1).random(len(ROWS))
    return RandomForestRegressor(4, max_depth=6, random_state=0).fit(ROWS, labels, sample_weight=weights)


@pytest.fixture(scope="module")
def explainer(forest):
    return TreeShapExplainer(treelite.sklearn.import_model(forest).serialize_bytes())


def compute_expected_output(forest, row, coalition):
    """Return the forest's expected output when only the features in `coalition` are known."""

    def visit_node(tree, node):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return tree.value[node].item()
        if tree.feature[node] in coalition:
            return visit_node(tree, left if row[tree.feature[node]] <= tree.threshold[node] else right)
        outputs = [visit_node(tree, child) for child in (left, right)]
        return np.average(outputs, weights=tree.weighted_n_node_samples[[left, right]])

    return np.mean([visit_node(estimator.tree_, 0) for estimator in forest.estimators_])


def compute_shapley_value(forest, row, feature):
    other_features = set(range(FEATURE_COUNT)) - {feature}
    return sum(
        (compute_expected_output(forest, row, {*coalition, feature}) - compute_expected_output(forest, row, coalition))
        / (FEATURE_COUNT * math.comb(FEATURE_COUNT - 1, size))
        for size in range(FEATURE_COUNT)
        for coalition in itertools.combinations(other_features, size)
    )


def test_values_match_the_shapley_definition(forest, explainer):
    expected = [compute_shapley_value(forest, ROWS[0], feature) for feature in range(FEATURE_COUNT)]
    np.testing.assert_allclose(explainer(ROWS[0]), expected, atol=1e-9)


def test_baseline_is_the_output_for_the_empty_coalition(forest, explainer):
    assert explainer.baseline == pytest.approx(compute_expected_output(forest, ROWS[0], ()))
