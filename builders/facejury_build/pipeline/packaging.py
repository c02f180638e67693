"""Packages validated graphs and a fitted forest as a release, with its manifest."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np

from facejury.inference.ensemble import DetectorEnsemble
from facejury.release import FOREST_FILE, DetectorSpec, Manifest, ReferenceScores, Release, generate_probes
from facejury_build.graphs.reference import compute_reference_scores
from facejury_build.pipeline.artifacts import DetectorArtifacts
from facejury_build.pipeline.fusion import FusionResult
from facejury_build.pipeline.release_metrics import SplitMetrics
from facejury_build.pipeline.validation import TargetScores
from facejury_build.recipe import Recipe, get_provenance

_PROBE_TOLERANCE = 0.04  # for a detector score, between processors
_PERTURBATION_COUNT = 500
_FOREST_TOLERANCE_MARGIN = 0.01


def package_release(
    recipe: Recipe,
    artifacts: Mapping[str, DetectorArtifacts],
    fusion: FusionResult,
    target_scores: TargetScores,
    metrics: Mapping[str, SplitMetrics],
) -> Release:
    files, specs = {FOREST_FILE: fusion.treelite_checkpoint}, {}
    for name, detector in artifacts.items():
        graph_file = f"{name}.onnx"
        cpu_graph_file = graph_file if detector.cpu_graph == detector.source_graph else f"{name}.int8.onnx"
        files |= {graph_file: detector.source_graph, cpu_graph_file: detector.cpu_graph}
        provenance = get_provenance(recipe.detectors[name])
        specs[name] = DetectorSpec(graph=graph_file, cpu_graph=cpu_graph_file, origin=provenance, terms=detector.terms)
    gaps = np.abs(fusion.predict_scores(target_scores.cpu) - fusion.predict_scores(target_scores.tensorrt))
    manifest = Manifest(
        recipe=recipe.name,
        recipe_sha256=recipe.compute_digest(),
        face_size=recipe.face_size,
        detectors=specs,
        forest=fusion.settings,
        calibration=fusion.calibration,
        thresholds=fusion.thresholds,
        data_terms=recipe.data.terms,
        files={name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        expected=_score_probes(list(artifacts.values()), fusion, recipe.face_size),
        target_gap={"faces": len(gaps), "mean": round(gaps.mean(), 4), "largest": round(gaps.max(), 4)},
        figures={name: asdict(split_metrics) for name, split_metrics in metrics.items()},
    )
    return Release(manifest.with_computed_name(), files)


def _score_probes(detectors: Sequence[DetectorArtifacts], fusion: FusionResult, face_size: int) -> ReferenceScores:
    """Compute the probe scores that a runtime must reproduce before it serves."""
    probes = generate_probes(face_size)
    ensemble = DetectorEnsemble([detector.cpu_graph for detector in detectors], face_size)
    cpu_scores = np.array([ensemble(probe) for probe in probes])
    source_scores = np.column_stack([compute_reference_scores(detector.source_graph, probes) for detector in detectors])

    def append_fused_scores(detector_scores: np.ndarray) -> list[list[float]]:
        return np.column_stack([detector_scores, fusion.predict_scores(detector_scores)]).round(5).tolist()

    forest_tolerance = _estimate_forest_tolerance(fusion, np.vstack([cpu_scores, source_scores]))
    return ReferenceScores(
        cpu=append_fused_scores(cpu_scores),
        tensorrt=append_fused_scores(source_scores),
        tolerance=[*[_PROBE_TOLERANCE] * len(detectors), forest_tolerance],
    )


def _estimate_forest_tolerance(fusion: FusionResult, detector_scores: np.ndarray) -> float:
    """Estimate how far detector errors within `_PROBE_TOLERANCE` can move the forest, which is a step function."""
    shape = (_PERTURBATION_COUNT, detector_scores.shape[1])
    perturbations = np.random.default_rng(0).uniform(-_PROBE_TOLERANCE, _PROBE_TOLERANCE, shape).astype(np.float32)
    max_change = max(
        np.abs(fusion.predict_scores(row + perturbations) - fusion.predict_scores(row[None])).max()
        for row in detector_scores
    )
    return min(1.0, round(max_change + _FOREST_TOLERANCE_MARGIN, 3))
