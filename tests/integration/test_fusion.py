from pathlib import Path

import numpy as np
import pytest

from facejury.audit.dataset import Sample
from facejury_build.pipeline.fusion import fit_fusion
from facejury_build.recipe import DataConfig, Recipe

FAMILIES = np.repeat(["genuine", "swap", "gan"], [1200, 150, 150])
IS_FAKE = FAMILIES != "genuine"


def compute_out_of_fold_scores(**family_weights):
    """Fuse two simulated detectors, each a specialist in one family."""
    samples = [
        Sample(Path(), is_fake=family != "genuine", family=family, group=str(index))
        for index, family in enumerate(FAMILIES)
    ]
    noise = np.random.default_rng(0).normal(size=(len(samples), 2))
    logits = noise + 2.5 * np.column_stack([FAMILIES == "swap", FAMILIES == "gan"])
    recipe = Recipe.load("paper").model_copy(update={"data": DataConfig(family_weights=family_weights)})
    return fit_fusion(recipe, samples, 1 / (1 + np.exp(1 - logits))).out_of_fold_scores


@pytest.fixture(scope="module")
def unweighted_scores():
    return compute_out_of_fold_scores()


def test_scores_are_calibrated_to_equal_class_priors(unweighted_scores):
    assert unweighted_scores[IS_FAKE].mean() + unweighted_scores[~IS_FAKE].mean() == pytest.approx(1, abs=0.02)


def test_family_weight_raises_scores_of_that_family(unweighted_scores):
    is_swap = FAMILIES == "swap"
    assert compute_out_of_fold_scores(swap=10.0)[is_swap].mean() > unweighted_scores[is_swap].mean() + 0.03
