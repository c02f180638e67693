"""Latency on this processor and AUC on dev, for each subset of detectors that no faster subset matches in AUC."""

import itertools
import math
import timeit
from functools import partial
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from facejury._utils.console import track_progress
from facejury.audit.plots import STYLE
from facejury.inference.ensemble import DetectorEnsemble
from facejury.release import generate_probes
from facejury_build.studies.context import ResultTable, StudyContext

PLOT_FILE = "selection.png"
_BEAM_WIDTH = 6  # exhaustive for up to four detectors
_TIMING_REPEATS = 60

type Subset = tuple[int, ...]
"""Detector indices, in ascending order."""


class Measurement(NamedTuple):
    latency_ms: float
    error: float
    """100 minus the AUC."""


def run_study(context: StudyContext) -> ResultTable:
    measurements = {
        " + ".join(context.detector_names[index] for index in subset): measurement
        for subset, measurement in _search_subsets(context).items()
    }
    pareto_front = _find_pareto_front(measurements)
    plot_path = context.output_directory / PLOT_FILE
    _plot_pareto_front(measurements, pareto_front, plot_path)
    print(f"Saved the plot to {plot_path}\n")
    return {label: {"ms": latency_ms, "AUC": 100 - error} for label, (latency_ms, error) in pareto_front.items()}


def measure_subset(context: StudyContext, subset: Subset) -> Measurement:
    """Measure the median latency of these detectors, and the cross-validated error of a forest over their scores."""
    manifest = context.release.manifest
    specs = list(manifest.detectors.values())
    ensemble = DetectorEnsemble([context.release.files[specs[index].cpu_graph] for index in subset], manifest.face_size)
    seconds = timeit.repeat(partial(ensemble, generate_probes(manifest.face_size)[0]), number=1, repeat=_TIMING_REPEATS)
    auc = context.cross_validate(context.release_fuser, context.scores[:, subset]) or 0
    return Measurement(1000 * float(np.median(seconds)), 100 - auc)


def _search_subsets(context: StudyContext) -> dict[Subset, Measurement]:
    """Run a beam search that adds one detector at a time, and return every subset that it measured."""
    indices = set(range(len(context.detector_names)))
    measurements: dict[Subset, Measurement] = {}
    beam: list[Subset] = [()]
    for size in range(1, len(indices) + 1):
        candidates = sorted({tuple(sorted((*subset, index))) for subset in beam for index in indices - set(subset)})
        for subset in track_progress(candidates, f"Measuring subsets of {size}", len(candidates)):
            measurements[subset] = measure_subset(context, subset)
        beam = sorted(candidates, key=lambda subset: measurements[subset].error)[:_BEAM_WIDTH]
    return measurements


def _find_pareto_front(measurements: dict[str, Measurement]) -> dict[str, Measurement]:
    """Return the measurements with a lower error than all faster ones, by ascending latency."""
    pareto_front, min_error = {}, math.inf
    for label, measurement in sorted(measurements.items(), key=lambda item: item[1]):
        if measurement.error < min_error:
            pareto_front[label], min_error = measurement, measurement.error
    return pareto_front


def _plot_pareto_front(measurements: dict[str, Measurement], pareto_front: dict[str, Measurement], path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(7, 5), layout="constrained")
        axes = figure.subplots()
        axes.plot(*zip(*measurements.values(), strict=True), "o", color="#bbbbbb", label="dominated by a faster subset")
        axes.plot(*zip(*pareto_front.values(), strict=True), color="#999999", drawstyle="steps-post")
        for (label, measurement), marker in zip(pareto_front.items(), itertools.cycle("s^D")):
            axes.plot(*measurement, marker, label=label)
        axes.set(xlabel="Latency per face (ms)", ylabel="Error (100 minus the AUC on dev)", xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
        figure.legend(loc="outside lower center", ncols=2)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)
