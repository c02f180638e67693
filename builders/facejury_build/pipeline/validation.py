"""The checks that a release must pass before it is published."""

import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from facejury.inference.ensemble import DetectorEnsemble
from facejury.model_config.compiler import RTX_LIBRARY, CompilationError, GraphCompiler, load_compiler
from facejury_build.errors import ValidationFailedError
from facejury_build.graphs.fp16 import convert_to_fp16, emulate_fp16
from facejury_build.graphs.reference import compute_reference_scores

# The maximum absolute difference between a converted graph's scores and its source graph's.
FP32_TOLERANCE = 1e-4
FP16_TOLERANCE = 0.05
FP16_MEAN_TOLERANCE = 0.005
INT8_TOLERANCE = 0.015  # on the mean: quantization error is noise, whose maximum grows with the sample count


class TargetScores(NamedTuple):
    """Scores for the same crops, in the precision of each target."""

    cpu: np.ndarray
    tensorrt: np.ndarray


def validate_graphs(name: str, source_graph: bytes, cpu_graph: bytes, crops: np.ndarray) -> TargetScores:
    """Check that detector `name` scores `crops` on both targets as its source graph does, and return those scores."""
    source_scores = compute_reference_scores(source_graph, crops)
    check_probabilities(name, source_scores)

    fp16_graph = convert_to_fp16(source_graph)
    check_tensorrt_support(name, fp16_graph)

    ensemble = DetectorEnsemble([cpu_graph], crops.shape[1])
    cpu_scores = np.concatenate([ensemble(crop) for crop in crops])
    if cpu_graph == source_graph:
        check_agreement(f"{name} on the cpu target", cpu_scores, source_scores, FP32_TOLERANCE)
    else:
        check_agreement(f"{name} in int8", cpu_scores, source_scores, INT8_TOLERANCE, np.mean)

    fp16_scores = compute_reference_scores(emulate_fp16(fp16_graph), crops)
    check_agreement(f"{name} in FP16", fp16_scores, source_scores, FP16_TOLERANCE)
    check_agreement(f"{name} in FP16, on average,", fp16_scores, source_scores, FP16_MEAN_TOLERANCE, np.mean)
    return TargetScores(cpu_scores, fp16_scores)


def check_tensorrt_support(name: str, fp16_graph: bytes) -> None:
    """Raise unless TensorRT's parser accepts the graph of detector `name`. This needs no GPU."""
    if compiler := _find_rtx_compiler():
        try:
            compiler.parse_graph(fp16_graph)
        except CompilationError as error:
            raise ValidationFailedError(f"TensorRT can't parse detector {name}. {error}") from error


def check_agreement(
    description: str,
    scores: np.ndarray,
    source_scores: np.ndarray,
    tolerance: float,
    aggregate: Callable[[np.ndarray], float] = np.max,
) -> None:
    """Raise if the aggregated absolute difference exceeds `tolerance` or is NaN."""
    difference = aggregate(np.abs(scores.ravel() - source_scores.ravel()))
    if not difference <= tolerance:
        raise ValidationFailedError(
            f"{description} differs from its source by {difference:.3g}; the tolerance is {tolerance:g}."
        )


def check_probabilities(name: str, scores: np.ndarray) -> None:
    if not np.all((scores >= 0) & (scores <= 1 + 1e-6)):
        raise ValidationFailedError(
            f"detectors.{name}.activation: expected scores from 0 to 1 (got {scores.min():.3g} to {scores.max():.3g})."
        )


@cache
def _find_rtx_compiler() -> GraphCompiler | None:
    if importlib.util.find_spec(RTX_LIBRARY):
        return load_compiler(RTX_LIBRARY)
    print(
        "TensorRT's operator support is not checked, because TensorRT-RTX is installed only on Linux x86-64. "
        "The GPU server reports an unsupported operator when it compiles its engines.",
        file=sys.stderr,
    )
    return None
