from dataclasses import fields

import numpy as np
import pytest

from facejury_build.studies.context import StudyContext
from facejury_build.studies.fusion_methods import fit_mean


@pytest.fixture
def context():
    """A context with labels only."""
    families = np.repeat(["genuine", "a", "b"], 20)
    labels = {"families": families, "is_fake": families != "genuine", "groups": np.arange(60).astype(str)}
    return StudyContext(**{field.name: labels.get(field.name) for field in fields(StudyContext)})


def test_cross_validation_excludes_the_held_out_family_from_fitting(context):
    fitted_families = set()

    def record_families(features, is_fake):
        fitted_families.update(features[:, 0])
        return len

    context.cross_validate(record_families, context.families[:, None], held_out_family="a")

    assert fitted_families == {"genuine", "b"}


@pytest.mark.parametrize(("held_out_family", "expected_auc"), [(None, 50), ("a", 100), ("b", 0)])
def test_cross_validation_evaluates_only_the_held_out_family(context, held_out_family, expected_auc):
    scores = np.repeat([0.5, 0.9, 0.1], 20)[:, None]
    assert context.cross_validate(fit_mean, scores, held_out_family) == pytest.approx(expected_auc)
