"""Cross-validated AUC of each fusion method: on dev, and on each fake family when it is held out of fitting."""

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor

from facejury._utils.console import track_progress
from facejury.audit import paper
from facejury_build.studies.context import ResultRow, ResultTable, StudyContext
from facejury_build.studies.fusion_methods import (
    Fuser,
    create_forest_fuser,
    create_tree_fuser,
    fit_logistic_stacking,
    fit_mean,
)
from facejury_build.studies.quality import measure_appearance


def run_study(context: StudyContext) -> ResultTable:
    scores = context.scores
    scores_with_quality = np.hstack([scores, [measure_appearance(crop) for crop in context.crops]]).astype(np.float32)
    unsmoothed_forest = create_forest_fuser(context.release.manifest.forest | {"smoothing": 0.0})
    paper_forest = create_tree_fuser(RandomForestRegressor(**paper.FOREST_PARAMETERS, random_state=0))
    boosting = create_tree_fuser(GradientBoostingClassifier(learning_rate=0.05, subsample=0.5, random_state=0))
    candidates: dict[str, tuple[Fuser, np.ndarray]] = {
        "release forest": (context.release_fuser, scores),
        "unsmoothed forest": (unsmoothed_forest, scores),
        "paper forest": (paper_forest, scores),
        "gradient boosting": (boosting, scores),
        "logistic stacking": (fit_logistic_stacking, scores),
        "mean": (fit_mean, scores),
        "unsmoothed forest with quality": (unsmoothed_forest, scores_with_quality),
    }
    return {
        label: _evaluate_fuser(context, fuser, features)
        for label, (fuser, features) in track_progress(candidates.items(), "Fusing", len(candidates))
    }


def _evaluate_fuser(context: StudyContext, fuser: Fuser, features: np.ndarray) -> ResultRow:
    row = {"dev": context.cross_validate(fuser, features)}
    if len(context.fake_families) > 1:
        row |= {family: context.cross_validate(fuser, features, family) for family in context.fake_families}
    return row
