"""The report's charts, as SVG."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.rcsetup
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.special import ndtri

from facejury.audit.metrics import RocCurve
from facejury.audit.results import ReliabilityBin
from facejury.audit.score_table import ScoreTable

COLORS = ["#14213d", "#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#d55e00", "#0072b2", "#999999"]
STYLE: Any = {
    "axes.grid": True,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "facejury",
    "text.parse_math": False,
}
_SMALL_SIZE, _LARGE_SIZE = (3, 2.8), (4.4, 3.8)  # inches
_DET_TICK_PERCENTS = np.array([0.1, 1, 5, 10, 20, 40, 60, 80])


def plot_roc(is_fake: np.ndarray, score_columns: Iterable[np.ndarray]) -> bytes:
    """Plot one ROC curve for each column, the first in bold. The page has one legend for all of these charts."""
    with _create_chart(svg := io.BytesIO(), _SMALL_SIZE, "Real photos stopped, %", "Fakes stopped, %") as axes:
        axes.plot([0, 100], [0, 100], ":", color="#bbbbbb")
        for index, scores in enumerate(score_columns):
            if points := RocCurve(is_fake, scores).compute_points():
                axes.plot(*(100 * rates for rates in points), linewidth=1.2 if index else 2, zorder=2 if index else 3)
    return svg.getvalue()


def plot_det(tables: Mapping[str, ScoreTable]) -> bytes:
    """Plot each release's detection error tradeoff curve, with a marker at its operating point."""
    axis_labels = "Fakes accepted (APCER), %", "Real photos stopped (BPCER), %"
    with _create_chart(svg := io.BytesIO(), _LARGE_SIZE, *axis_labels) as axes:
        for release_name, table in tables.items():
            if points := RocCurve(table.is_fake, table.scores).compute_points():
                apcers, bpcers = 1 - points.true_positive_rates, points.false_positive_rates
                [line] = axes.plot(_to_probit(apcers), _to_probit(bpcers), label=release_name)
                apcer, bpcer = 1 - table.is_flagged[table.is_fake].mean(), table.is_flagged[~table.is_fake].mean()
                axes.plot(_to_probit(apcer), _to_probit(bpcer), "o", color=line.get_color())
        ticks, labels = _to_probit(_DET_TICK_PERCENTS / 100), [f"{percent:g}" for percent in _DET_TICK_PERCENTS]
        limits = _to_probit([5e-4, 0.9])
        axes.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels)
        axes.set(xlim=limits, ylim=limits)
        axes.legend(loc="upper right")
    return svg.getvalue()


def plot_reliability(bins: list[ReliabilityBin]) -> bytes:
    with _create_chart(svg := io.BytesIO(), _LARGE_SIZE, "Score, %", "Fake, %") as axes:
        axes.plot([0, 100], [0, 100], ":", color="#999999")
        axes.plot([score_bin.score for score_bin in bins], [score_bin.forged for score_bin in bins], "o-")
    return svg.getvalue()


@contextmanager
def _create_chart(output: io.BytesIO, size: tuple[float, float], x_label: str, y_label: str) -> Iterator[Axes]:
    """Yield styled axes, and write them to `output` on exit."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=size)
        figure.subplots_adjust(left=0.62 / size[0], bottom=0.5 / size[1], right=0.96, top=0.97)
        axes = figure.subplots()
        axes.set(xlabel=x_label, ylabel=y_label)
        yield axes
        figure.savefig(output, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def _to_probit(fractions: ArrayLike) -> np.ndarray:
    return ndtri(np.clip(np.asarray(fractions), 1e-4, 1 - 1e-4))
