"""Tunes and fits the random forest that fuses the detector scores."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import treelite
from joblib import Parallel, delayed
from scipy import special
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, HalvingGridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from facejury._utils.console import track_progress
from facejury._utils.parallel import get_cpu_count
from facejury.audit import paper
from facejury.audit.dataset import FOLD_COUNT, Sample, get_column, split_grouped_folds
from facejury.audit.metrics import balance_class_weights, compute_threshold
from facejury.inference.postprocessing import Forest
from facejury.release import Calibration, Thresholds
from facejury_build.errors import BuildError
from facejury_build.pipeline import validation
from facejury_build.pipeline.calibration import calibrate_scores, compute_source_balanced_threshold, fit_calibration
from facejury_build.recipe import Recipe

type _ParameterGrid = Mapping[str, Sequence[Any]]

_MIN_GROUP_COUNT = 2 * FOLD_COUNT  # for each label
_PAPER_GRID: _ParameterGrid = {f"trees__{key}": [value] for key, value in paper.FOREST_PARAMETERS.items()}
_SEARCH_GRID: _ParameterGrid = {
    "smoothing": [0.0, 0.5, 0.9],
    "trees__n_estimators": [100],
    "trees__max_depth": [6, 9],
    "trees__max_features": [0.75],
    "trees__max_samples": [0.3],  # small bootstrap samples vary the splits, so the raw score moves in small steps
    "trees__min_samples_leaf": [0.001],  # a fraction, so that it means the same in every halving round
}


def create_stacking_model() -> Pipeline:
    """Create a logistic regression on the detectors' logits and on the smooth maximum of each pair."""
    features = FunctionTransformer(_compute_stacking_features)
    return Pipeline([("features", features), ("logistic", LogisticRegression(max_iter=1000))])


def _compute_stacking_features(scores: np.ndarray) -> np.ndarray:
    """One specialist's low score is no evidence against another's high score, which a weighted sum cannot express."""
    logits = special.logit(np.clip(scores, 1e-4, 1 - 1e-4).astype(float)).T
    return np.column_stack([*logits, *itertools.starmap(np.logaddexp, itertools.combinations(logits, 2))])


class SmoothedForest(RegressorMixin, BaseEstimator):
    """A random forest fitted on labels that are moved, by the fraction `smoothing`, toward the stacking prediction.

    A few thousand raw labels are so noisy that a forest ranks faces worse than its best detector does. A regressor has
    one output, the raw score; with no smoothing it makes the same splits as a Gini classifier.
    """

    def __init__(self, trees: RandomForestRegressor, smoothing: float = 0.0) -> None:
        self.trees = trees
        self.smoothing = smoothing

    @classmethod
    def from_settings(cls, **settings: Any) -> Self:
        """Create a seeded forest from parameters such as a manifest's `forest`."""
        return cls(RandomForestRegressor(random_state=0)).set_params(**settings)

    def fit(self, scores: np.ndarray, is_fake: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        targets = is_fake.astype(float)
        if self.smoothing and targets.std():
            stacking_model = create_stacking_model().fit(scores, is_fake, logistic__sample_weight=sample_weight)
            targets += self.smoothing * (stacking_model.predict_proba(scores)[:, 1] - targets)
        self.trees_ = clone(self.trees).fit(scores, targets, sample_weight=sample_weight)
        return self

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return self.trees_.predict(scores)


@dataclass(frozen=True)
class FusionResult:
    treelite_checkpoint: bytes
    settings: dict[str, Any]
    calibration: Calibration
    thresholds: Thresholds
    out_of_fold_scores: np.ndarray
    """Each sample's calibrated score, from a forest that was neither fitted nor tuned on its group."""

    @cached_property
    def forest(self) -> Forest:
        return Forest(self.treelite_checkpoint)

    def predict_scores(self, detector_scores: np.ndarray) -> np.ndarray:
        """Return the calibrated score that serving gives for each row of `detector_scores`."""
        return calibrate_scores(self.forest(detector_scores), self.calibration) if len(detector_scores) else np.empty(0)


def fit_fusion(recipe: Recipe, samples: Sequence[Sample], detector_scores: np.ndarray) -> FusionResult:
    """Fit the forest, its calibration and its thresholds. `detector_scores` has one row for each sample."""
    is_fake, groups = get_column(samples, "is_fake"), get_column(samples, "group")
    _check_group_counts(is_fake, groups)
    compute_threshold(detector_scores[~is_fake, 0], recipe.thresholds.reject_rate)  # fail fast on too few real faces
    weights = _compute_sample_weights(recipe, samples)
    grids = [_PAPER_GRID, _SEARCH_GRID] if recipe.fusion.forest == "search" else [_PAPER_GRID]

    model, settings, raw_scores = _fit_with_cross_validation(grids, detector_scores, is_fake, groups, weights)
    calibration = fit_calibration(raw_scores, is_fake, weights)
    out_of_fold_scores = calibrate_scores(raw_scores, calibration)
    real_scores, real_sources = out_of_fold_scores[~is_fake], get_column(samples, "source")[~is_fake]
    thresholds = Thresholds(
        review=compute_source_balanced_threshold(real_scores, real_sources, recipe.thresholds.review_rate),
        reject=compute_source_balanced_threshold(real_scores, real_sources, recipe.thresholds.reject_rate),
    )

    checkpoint = treelite.sklearn.import_model(model).serialize_bytes()
    result = FusionResult(checkpoint, settings, calibration, thresholds, out_of_fold_scores)
    validation.check_agreement(
        "The Treelite forest", result.forest(detector_scores), model.predict(detector_scores), validation.FP32_TOLERANCE
    )
    return result


def _check_group_counts(is_fake: np.ndarray, groups: np.ndarray) -> None:
    for label, mask in (("real", ~is_fake), ("fake", is_fake)):
        if (group_count := len(set(groups[mask]))) < _MIN_GROUP_COUNT:
            raise BuildError(f"The forest needs {_MIN_GROUP_COUNT} groups of {label} faces in dev (got {group_count}).")


def _compute_sample_weights(recipe: Recipe, samples: Sequence[Sample]) -> np.ndarray:
    """Give each label half of the total weight, divided by `fusion.max_source_weight` and `data.family_weights`."""
    is_fake, families = get_column(samples, "is_fake"), get_column(samples, "family")
    counts, max_weight = Counter((sample.source, sample.is_fake) for sample in samples), recipe.fusion.max_source_weight
    weights = np.array([min(1.0, (max_weight or np.inf) / counts[sample.source, sample.is_fake]) for sample in samples])
    fake_families = sorted(set(families[is_fake]))
    for family, weight in recipe.data.family_weights.items():
        if family.lower() not in fake_families:
            raise BuildError(f"data.family_weights.{family}: expected a family in dev: {', '.join(fake_families)}")
        weights[families == family.lower()] *= weight
    return len(is_fake) * balance_class_weights(is_fake, weights)


def _fit_with_cross_validation(
    grids: list[_ParameterGrid], scores: np.ndarray, is_fake: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> tuple[RandomForestRegressor, dict[str, Any], np.ndarray]:
    """Return the forest tuned on all rows, its settings, and each row's raw score from nested cross-validation."""
    folds = split_grouped_folds(is_fake, groups)
    row_sets = [*(train_rows for train_rows, _ in folds), np.arange(len(is_fake))]
    jobs = (delayed(_tune_forest)(grids, scores[rows], is_fake[rows], groups[rows], weights[rows]) for rows in row_sets)
    results = Parallel(min(get_cpu_count(), len(row_sets)), return_as="generator")(jobs)
    *fold_results, (model, settings) = track_progress(results, "Fitting the forest", len(row_sets))
    raw_scores = np.empty(len(is_fake))
    for (fold_model, _), (_, test_rows) in zip(fold_results, folds, strict=True):
        raw_scores[test_rows] = fold_model.predict(scores[test_rows])
    return model, settings, raw_scores


def _tune_forest(
    grids: list[_ParameterGrid], scores: np.ndarray, is_fake: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> tuple[RandomForestRegressor, dict[str, Any]]:
    forest = SmoothedForest.from_settings()
    search = HalvingGridSearchCV(
        forest, grids, cv=GroupKFold(3), scoring="neg_mean_squared_error", refit=False, random_state=0
    )
    settings = search.fit(scores, is_fake.astype(float), groups=groups, sample_weight=weights).best_params_
    return forest.set_params(**settings).fit(scores, is_fake, weights).trees_, settings
