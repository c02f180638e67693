"""AUC and percentage of real faces flagged on each source, for a small detector trained with and without it."""

from typing import NamedTuple

import numpy as np

from facejury.audit.metrics import compute_auc, compute_percent, compute_threshold
from facejury_build.errors import BuildError
from facejury_build.studies.ablation import train_and_score
from facejury_build.studies.context import ResultRow, ResultTable, StudyContext

_FALSE_POSITIVE_RATE = 0.1  # on the real faces of the other sources


class _SourceMetrics(NamedTuple):
    auc: float | None
    flagged_percent: float | None


def run_study(context: StudyContext) -> ResultTable:
    if (source_count := len(set(context.sources[~context.is_fake]))) < 2:
        raise BuildError(f"The sources study needs real faces from at least 2 sources in dev (got {source_count}).")
    baseline_scores = train_and_score(context, "with all")
    sources = np.unique(context.sources).tolist()
    return {source: _evaluate_ablation(context, source, baseline_scores) for source in sources}


def _evaluate_ablation(context: StudyContext, source: str, baseline_scores: np.ndarray) -> ResultRow:
    held_out_scores = train_and_score(context, f"without source {source}", lambda sample: sample.source == source)
    baseline, held_out = (_compute_metrics(context, source, scores) for scores in (baseline_scores, held_out_scores))
    return {
        "AUC": baseline.auc,
        "AUC, held out": held_out.auc,
        "flagged": baseline.flagged_percent,
        "flagged, held out": held_out.flagged_percent,
    }


def _compute_metrics(context: StudyContext, source: str, scores: np.ndarray) -> _SourceMetrics:
    """Evaluate `scores` on `source`. If it has no real faces, its AUC uses those of the other sources."""
    in_source, is_real = context.sources == source, ~context.is_fake
    mask = in_source if (in_source & is_real).any() else in_source | is_real
    is_flagged = scores[in_source & is_real] >= compute_threshold(scores[~in_source & is_real], _FALSE_POSITIVE_RATE)
    return _SourceMetrics(compute_auc(context.is_fake[mask], scores[mask]), compute_percent(is_flagged))
