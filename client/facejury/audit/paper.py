"""The paper's Tables 3 and 4: its published values, and the same tables measured on a dataset."""

import itertools
from dataclasses import astuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from facejury.audit.dataset import FOLD_COUNT, get_column, split_grouped_folds
from facejury.audit.metrics import compute_classification_metrics
from facejury.audit.results import ClassificationMetrics
from facejury.audit.score_table import ScoreTable

FOREST_PARAMETERS = {"n_estimators": 9, "max_depth": 3, "min_samples_split": 5, "max_features": "sqrt"}
ALL_SOURCES_KEY = "All sources"  # can't collide: source names are lowercase
FOREST_KEY = "The forest"  # can't collide: detector names have no spaces
_MAX_EXHAUSTIVE_DETECTOR_COUNT = 6  # with more, only pairs and the full ensemble are evaluated

# From "Ensemble-Based Biometric Verification: Defending Against Multi-Strategy Deepfake Image Generation".
TABLE_3 = {
    "CNN-F": ClassificationMetrics(51.5, 51.4, 51.7, 51.5),
    "MesoNet": ClassificationMetrics(57.3, 61.1, 39.8, 57.3),
    "DCT (0.1)": ClassificationMetrics(72.2, 80.7, 58.3, 77.8),
    "DCT (0.5)": ClassificationMetrics(68.6, 88.2, 42.8, 76.9),
    "Dolos": ClassificationMetrics(52.9, 61.6, 14.9, 23.9),
}
TABLE_4 = {
    "DCT (0.1) + DCT (0.5)": ClassificationMetrics(72.1, 83.1, 61.2, 80.1),
    "DCT (0.1) + Dolos": ClassificationMetrics(75.5, 79.5, 71.5, 85.3),
    "DCT (0.1) + MesoNet": ClassificationMetrics(76.3, 84.7, 68.0, 82.9),
    "DCT (0.5) + Dolos": ClassificationMetrics(74.0, 87.7, 60.1, 82.8),
    "DCT (0.5) + MesoNet": ClassificationMetrics(72.7, 78.2, 67.2, 80.0),
    "MesoNet + Dolos": ClassificationMetrics(72.6, 77.0, 68.2, 80.4),
    "DCT (0.1) + DCT (0.5) + Dolos": ClassificationMetrics(74.4, 84.2, 64.6, 84.2),
    "DCT (0.1) + DCT (0.5) + MesoNet": ClassificationMetrics(75.4, 85.5, 65.3, 82.3),
    "DCT (0.1) + Dolos + MesoNet": ClassificationMetrics(78.0, 86.9, 69.2, 87.8),
    "DCT (0.5) + Dolos + MesoNet": ClassificationMetrics(77.1, 84.0, 70.1, 85.2),
    "All four": ClassificationMetrics(79.2, 83.4, 73.0, 87.4),
}


def get_score_columns(table: ScoreTable) -> dict[str, np.ndarray]:
    """Return the final scores, followed by each detector's."""
    return {FOREST_KEY: table.scores, **table.detector_scores}


def get_source_masks(table: ScoreTable) -> dict[str, np.ndarray]:
    """Return a mask of all rows, followed by one for each source if there are several."""
    sources = get_column(table.samples, "source")
    masks = {source: sources == source for source in np.unique(sources).tolist()}
    return {ALL_SOURCES_KEY: np.ones(len(sources), bool), **(masks if len(masks) > 1 else {})}


def evaluate_detectors(table: ScoreTable) -> dict[str, dict[str, ClassificationMetrics]]:
    """Measure Table 3: the metrics of the forest and of each detector, by source."""
    return {
        source: {
            name: compute_classification_metrics(table.is_fake[mask], scores[mask])
            for name, scores in get_score_columns(table).items()
        }
        for source, mask in get_source_masks(table).items()
    }


def evaluate_combinations(table: ScoreTable) -> dict[str, ClassificationMetrics]:
    """Measure Table 4: cross-validate the paper's forest on each subset of two or more detectors."""
    if min(len(np.unique(table.groups[mask])) for mask in (table.is_fake, ~table.is_fake)) < FOLD_COUNT:
        return {}
    folds, names = split_grouped_folds(table.is_fake, table.groups), list(table.detector_scores)
    sizes = range(2, len(names) + 1) if len(names) <= _MAX_EXHAUSTIVE_DETECTOR_COUNT else (2, len(names))
    return {
        " + ".join(subset): _cross_validate(table, subset, folds)
        for size in sizes
        for subset in itertools.combinations(names, size)
    }


def _cross_validate(
    table: ScoreTable, detectors: tuple[str, ...], folds: list[tuple[np.ndarray, np.ndarray]]
) -> ClassificationMetrics:
    """Return each metric's mean over the folds in which it is defined."""
    features, fold_metrics = np.column_stack([table.detector_scores[name] for name in detectors]), []
    for train, test in folds:
        forest = RandomForestClassifier(**FOREST_PARAMETERS, random_state=0).fit(features[train], table.is_fake[train])
        probabilities = forest.predict_proba(features[test]) @ forest.classes_  # valid with one class too
        scores = np.where(table.is_scorable[test], probabilities, 1.0)
        fold_metrics.append(astuple(compute_classification_metrics(table.is_fake[test], scores)))
    columns = ([value for value in column if value is not None] for column in zip(*fold_metrics, strict=True))
    return ClassificationMetrics(*(float(np.mean(values)) if values else None for values in columns))
