"""AUC on dev with one detector's score inverted: for the original forest, a refitted forest, and the mean."""

import numpy as np

from facejury.audit.metrics import compute_auc
from facejury_build.studies.context import ResultRow, ResultTable, StudyContext
from facejury_build.studies.fusion_methods import Predictor


def run_study(context: StudyContext) -> ResultTable:
    names = context.detector_names
    return {name: _evaluate_inversion(context, np.array(names) == name) for name in ["(none)", *names]}


def _evaluate_inversion(context: StudyContext, is_inverted: np.ndarray) -> ResultRow:
    """Evaluate each fusion method. `is_inverted` has one bool for each detector."""

    def invert_scores(scores: np.ndarray) -> np.ndarray:
        return np.where(is_inverted, 1 - scores, scores)

    def fit_before_inversion(scores: np.ndarray, is_fake: np.ndarray) -> Predictor:
        predict = context.release_fuser(scores, is_fake)
        return lambda test_scores: predict(invert_scores(test_scores))

    inverted_scores = invert_scores(context.scores)
    return {
        "not refitted": context.cross_validate(fit_before_inversion, context.scores),
        "refitted": context.cross_validate(context.release_fuser, inverted_scores),
        "mean": compute_auc(context.is_fake, inverted_scores.mean(axis=1)),
    }
