"""AUC of boosted trees that see only image quality: on the dev split, and on each detector's training batches."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from facejury._utils.console import track_progress
from facejury.audit.metrics import compute_auc
from facejury.inference.face_detection import FaceDetector
from facejury_build.recipe import NetworkConfig
from facejury_build.studies.context import ResultRow, ResultTable, StudyContext
from facejury_build.studies.quality import measure_processing_traces
from facejury_build.training.sampler import PairSampler, TrainingSet

_TRAINING_CROP_COUNT = 3000


def run_study(context: StudyContext) -> ResultTable:
    manifest = context.release.manifest
    training_set = TrainingSet(context.train_split.faces, manifest.face_size)
    datasets = {"dev": (context.crops, context.is_fake)}
    for name, spec in manifest.detectors.items():
        if "training" in spec.origin:
            sampler = PairSampler(training_set, NetworkConfig.model_validate(spec.origin).last_run.forgeries)
            crops, _ = sampler.sample_batch(_TRAINING_CROP_COUNT, np.random.default_rng(0))
            datasets[f"training batches of {name}"] = crops, np.arange(len(crops)) % 2 == 1
    face_detector = FaceDetector()
    return {
        label: _evaluate_features(crops, is_fake, face_detector)
        for label, (crops, is_fake) in track_progress(datasets.items(), "Measuring", len(datasets))
    }


def _evaluate_features(crops: np.ndarray, is_fake: np.ndarray, face_detector: FaceDetector) -> ResultRow:
    """Return the AUC of each group of features, and of all groups together."""
    rows = [measure_processing_traces(crop) | {"margin": _measure_face_size(crop, face_detector)} for crop in crops]
    feature_groups = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    feature_groups["all four"] = np.hstack(list(feature_groups.values()))
    return {name: _compute_holdout_auc(features, is_fake) for name, features in feature_groups.items()}


def _measure_face_size(crop: np.ndarray, face_detector: FaceDetector) -> list[float]:
    """Return the width and height of the most confident face in `crop`, or zeros if there is none."""
    boxes = face_detector(crop).boxes
    return boxes[0, 2:].tolist() if len(boxes) else [0.0, 0.0]


def _compute_holdout_auc(features: np.ndarray, is_fake: np.ndarray) -> float | None:
    is_train = np.random.default_rng(0).random(len(is_fake)) < 0.5
    classifier = HistGradientBoostingClassifier(max_depth=3, learning_rate=0.05)
    classifier.fit(features[is_train], is_fake[is_train])
    return compute_auc(is_fake[~is_train], classifier.decision_function(features[~is_train]))
