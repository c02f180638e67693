"""Methods that fuse detector scores, behind one interface for cross-validation."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import treelite
from sklearn.base import BaseEstimator

from facejury.audit.metrics import balance_class_weights
from facejury.inference.postprocessing import Forest
from facejury_build.pipeline.fusion import SmoothedForest, create_stacking_model

type Predictor = Callable[[np.ndarray], np.ndarray]
"""Maps rows of features to one raw score each."""
type Fuser = Callable[[np.ndarray, np.ndarray], Predictor]
"""Fits a predictor on rows of features and their `is_fake` labels."""


def create_tree_fuser(estimator: BaseEstimator) -> Fuser:
    """Return a fuser that fits a scikit-learn tree ensemble and predicts with Treelite, as a release does."""

    def fit_trees(features: np.ndarray, is_fake: np.ndarray) -> Predictor:
        estimator.fit(features, is_fake.astype(int), sample_weight=_compute_sample_weights(is_fake))
        trees = estimator.trees_ if isinstance(estimator, SmoothedForest) else estimator
        return Forest(treelite.sklearn.import_model(trees).serialize_bytes())

    return fit_trees


def create_forest_fuser(settings: Mapping[str, Any]) -> Fuser:
    """Return a fuser for a `SmoothedForest`. `settings` has the form of a manifest's `forest`."""
    return create_tree_fuser(SmoothedForest.from_settings(**settings))


def fit_logistic_stacking(features: np.ndarray, is_fake: np.ndarray) -> Predictor:
    return (
        create_stacking_model()
        .fit(features, is_fake, logistic__sample_weight=_compute_sample_weights(is_fake))
        .decision_function
    )


def fit_mean(features: np.ndarray, is_fake: np.ndarray) -> Predictor:
    """Return the unweighted mean, which has no parameters to fit."""
    return lambda rows: rows.mean(axis=1)


def _compute_sample_weights(is_fake: np.ndarray) -> np.ndarray:
    """Return class-balanced weights with a mean of 1."""
    return len(is_fake) * balance_class_weights(is_fake)
