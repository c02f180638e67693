"""Builds a validated release from a recipe and a labeled dataset."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from facejury._utils.console import track_progress
from facejury.audit.dataset import Sample
from facejury.release import Release
from facejury_build.cache import Cache
from facejury_build.data.splits import Split, SplitScores, read_splits
from facejury_build.errors import BuildError
from facejury_build.pipeline.artifacts import DetectorArtifactBuilder, DetectorArtifacts
from facejury_build.pipeline.cross_fitting import partition_sources, score_left_out_sources
from facejury_build.pipeline.fusion import fit_fusion
from facejury_build.pipeline.packaging import package_release
from facejury_build.pipeline.release_metrics import check_metric_minimums, compute_split_metrics, find_weak_detectors
from facejury_build.pipeline.synthetic import SyntheticSplit
from facejury_build.pipeline.validation import TargetScores, check_probabilities, validate_graphs
from facejury_build.recipe import NetworkConfig, Recipe

type _ScoredSamples = tuple[Sequence[Sample], SplitScores]

_LEFT_OUT = "left_out"  # the manifest's name for the figures on left-out sources
_VALIDATION_SAMPLE_COUNT = 256


def build_release(
    recipe: Recipe, data_path: Path, cache: Cache, reusable_releases: Sequence[Path], checkpoint_directory: Path | None
) -> Release:
    """Produce the graphs, validate them, fit the fusion, measure the result and package it."""
    train, dev, unseen = _prepare_splits(recipe, data_path)
    validation_crops = dev.load_crops(_VALIDATION_SAMPLE_COUNT)
    if not len(validation_crops):
        raise BuildError(f"{data_path} has no scorable face in its dev split.")

    builder = DetectorArtifactBuilder(recipe, train, cache, reusable_releases, checkpoint_directory)
    artifacts = builder.build_artifacts()
    left_out = _cross_fit(recipe, builder.trained_configs, train, cache)
    target_scores = _validate_artifacts(artifacts, validation_crops)

    scored = {str(split.name): _score_split(split, artifacts, cache) for split in (dev, unseen) if split.samples}
    scored |= {_LEFT_OUT: left_out} if left_out else {}
    fitted_name = _LEFT_OUT if left_out else dev.name
    samples, (is_scorable, detector_scores) = scored[fitted_name]
    fusion = fit_fusion(recipe, list(itertools.compress(samples, is_scorable)), detector_scores)

    metrics = {}
    for name, (samples, scores) in scored.items():
        fused = fusion.out_of_fold_scores if name == fitted_name else fusion.predict_scores(scores.detector_scores)
        metrics[name] = compute_split_metrics(samples, list(artifacts), scores, fused, fusion.thresholds)
    if metrics[dev.name].auc is None:
        raise BuildError(f"{data_path} needs scorable real and fake faces in its dev split, to validate the release.")
    for warning in find_weak_detectors(metrics[dev.name]):
        print(f"Warning: {warning}", file=sys.stderr)
    check_metric_minimums(metrics[dev.name], recipe.floors)
    return package_release(recipe, artifacts, fusion, target_scores, metrics)


def _cross_fit(
    recipe: Recipe, trained_configs: Mapping[str, NetworkConfig], train: Split, cache: Cache
) -> _ScoredSamples | None:
    """Score left-out sources, if the recipe asks for it, this build trains every detector, and sources suffice."""
    if recipe.fusion.source_folds < 2:
        return None
    folds = partition_sources(train.samples, recipe.fusion.source_folds)
    if not folds or len(trained_configs) < len(recipe.detectors):
        reason = "some detectors are reused or imported" if folds else "the train split has too few sources"
        print(f"Fitting the forest on dev, not on left-out sources, because {reason}.", file=sys.stderr)
        return None
    samples, detector_scores = score_left_out_sources(trained_configs, train, folds, cache)
    return samples, SplitScores(np.ones(len(samples), bool), detector_scores)


def _prepare_splits(recipe: Recipe, data_path: Path) -> tuple[Split, Split, Split]:
    """Read train, dev and unseen. With `data.genuine_only`, add synthetic fakes to dev."""
    train, dev, unseen = read_splits(data_path, recipe.face_size, recipe.data.genuine_only)
    if recipe.data.genuine_only:
        networks = [config for config in recipe.detectors.values() if isinstance(config, NetworkConfig)]
        dev = SyntheticSplit(
            dev, with_reconstructions=any(config.last_run.forgeries.reconstructed for config in networks)
        )
    return train, dev, unseen


def _validate_artifacts(artifacts: Mapping[str, DetectorArtifacts], crops: np.ndarray) -> TargetScores:
    """Validate every detector's graphs, and return each target's scores with one column for each detector."""
    columns = [
        validate_graphs(name, detector.source_graph, detector.cpu_graph, crops)
        for name, detector in track_progress(artifacts.items(), "Validating graphs", len(artifacts))
    ]
    return TargetScores(
        cpu=np.column_stack([scores.cpu for scores in columns]),
        tensorrt=np.column_stack([scores.tensorrt for scores in columns]),
    )


def _score_split(split: Split, artifacts: Mapping[str, DetectorArtifacts], cache: Cache) -> _ScoredSamples:
    scores = split.compute_scores([detector.cpu_graph for detector in artifacts.values()], cache)
    for name, column in zip(artifacts, scores.detector_scores.T, strict=True):
        check_probabilities(name, column)
    return split.samples, scores
