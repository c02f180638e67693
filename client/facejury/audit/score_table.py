"""A release's verdicts on a dataset, stored by column."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from facejury.audit.dataset import Sample, get_column
from facejury.verdict import RETAKE_REASONS, Decision, Verdict

UNSCORED = 2.0  # above every score: a gateway does not accept an unscorable photo, so the metrics count it as flagged


@dataclass(frozen=True)
class ScoreTable:
    samples: Sequence[Sample]
    detector_scores: dict[str, np.ndarray]
    scores: np.ndarray
    decisions: np.ndarray
    reasons: list[tuple[str, ...]]

    @classmethod
    def from_verdicts(cls, samples: Sequence[Sample], verdicts: Iterable[Verdict], detectors: Sequence[str]) -> Self:
        """Consume one verdict for each sample, without retaining the verdicts."""
        matrix = np.full((len(samples), 1 + len(detectors)), UNSCORED)
        decisions, reasons = [], []
        for row, verdict in zip(matrix, verdicts, strict=True):
            if verdict.score is not None:
                row[:] = [verdict.score, *(verdict.detectors[name] for name in detectors)]
            decisions.append(verdict.decision.value)
            reasons.append(verdict.reasons)
        scores, *detector_scores = matrix.T
        return cls(samples, dict(zip(detectors, detector_scores, strict=True)), scores, np.array(decisions), reasons)

    @cached_property
    def groups(self) -> np.ndarray:
        return get_column(self.samples, "group")

    @cached_property
    def is_fake(self) -> np.ndarray:
        return get_column(self.samples, "is_fake")

    @cached_property
    def is_flagged(self) -> np.ndarray:
        """True for any decision other than `accept`. The report calls these photos stopped."""
        return self.decisions != Decision.ACCEPT.value

    @cached_property
    def is_scorable(self) -> np.ndarray:
        return self.scores != UNSCORED

    @cached_property
    def is_rejected(self) -> np.ndarray:
        return self.decisions == Decision.REJECT.value

    @cached_property
    def needs_retake(self) -> np.ndarray:
        return np.array([not RETAKE_REASONS.isdisjoint(reasons) for reasons in self.reasons], bool)
