"""The baselines that facejury is timed against. Each is a function that computes the raw score of one fixed crop."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from sklearn.ensemble import RandomForestClassifier

from facejury import protocol
from facejury.audit import paper
from facejury.inference.postprocessing import Forest
from facejury.release import FOREST_FILE, Release
from facejury_build.detectors.registry import create_detector
from facejury_build.graphs.reference import onnxruntime
from facejury_build.recipe import NetworkConfig, Recipe


def create_paper_baseline(crop: np.ndarray) -> Callable[[], object]:
    """Run two ResNet-50s at 256 px, MesoNet and Dolos in eager PyTorch, then scikit-learn's forest of nine trees.

    The weights are random, which does not affect latency. Upscaling the crop is not timed.
    """
    recipe = Recipe.load("paper")
    configs = {name: config for name, config in recipe.detectors.items() if isinstance(config, NetworkConfig)}
    detectors = [create_detector(name, config, recipe.face_size) for name, config in configs.items()]
    features = np.random.default_rng(0).random((1000, len(detectors)))
    forest = RandomForestClassifier(**paper.FOREST_PARAMETERS).fit(features, features.mean(axis=1) > 0.5)
    batch = torch.tensor(np.asarray(Image.fromarray(crop).resize((recipe.face_size, recipe.face_size))))[None]

    @torch.inference_mode()
    def score_crop() -> object:
        return forest.predict_proba([[detector(batch).item() for detector in detectors]])

    return score_crop


def create_onnxruntime_baseline(release: Release, crop: np.ndarray, *, quantized: bool) -> Callable[[], object]:
    """Run the release's graphs sequentially with ONNX Runtime's default options, then its forest."""
    file_names = [spec.cpu_graph if quantized else spec.graph for spec in release.manifest.detectors.values()]
    sessions = [
        onnxruntime.InferenceSession(release.files[name], providers=["CPUExecutionProvider"]) for name in file_names
    ]
    forest = Forest(release.files[FOREST_FILE])
    return lambda: forest(np.hstack([session.run(None, {protocol.FACE: crop[None]})[0] for session in sessions]))
