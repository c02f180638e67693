from types import SimpleNamespace

import numpy as np
import pytest

from facejury_build.errors import BuildError
from facejury_build.studies import sources

IS_FAKE = np.tile([False, True], 40)


def test_table_has_separate_columns_for_the_held_out_detector(monkeypatch):
    context = SimpleNamespace(sources=np.repeat(["x", "y"], 40), is_fake=IS_FAKE)
    scores = 0.8 * IS_FAKE + np.linspace(0, 0.1, 80)
    inverted_on_x = np.where(context.sources == "x", 1 - scores, scores)
    monkeypatch.setattr(sources, "train_and_score", lambda _, label, *rest: inverted_on_x if rest else scores)

    row = sources.run_study(context)["x"]

    assert row == pytest.approx({"AUC": 100, "AUC, held out": 0, "flagged": 0, "flagged, held out": 100})


def test_study_rejects_a_single_source():
    with pytest.raises(BuildError, match="at least 2 sources"):
        sources.run_study(SimpleNamespace(sources=np.repeat("x", 80), is_fake=IS_FAKE))
