"""Builds an audit's score table from literal scores."""

from pathlib import Path

import numpy as np

from facejury.audit.dataset import Sample
from facejury.audit.score_table import UNSCORED, ScoreTable


def create_score_table(*rows):
    """Each row is `is_fake`, a score and other `Sample` fields. Review starts at 0.5, and reject at 0.9.

    Detector `a` has the same scores, and detector `b` is constant.
    """
    samples = [Sample(Path(), is_fake, group=str(index), **fields) for index, (is_fake, _, fields) in enumerate(rows)]
    scores = np.array([score for _, score, _ in rows])
    conditions = [scores == UNSCORED, scores >= 0.9, scores >= 0.5]
    decisions = np.select(conditions, ["unscorable", "reject", "review"], "accept")
    return ScoreTable(samples, {"a": scores, "b": np.zeros(len(rows))}, scores, decisions, [("no_face",)] * len(rows))
