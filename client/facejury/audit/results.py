"""The schema of an audit report. Field names are the keys of `figures.json`.

Metrics are percentages, and None where the data can't measure them. In these keys, `genuine` means real, `forged`
means fake, and `stopped` means any decision other than `accept`.
"""

import dataclasses
import json
from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True)
class ConfidenceInterval:
    """A point estimate with its 95% bounds, which are None if there are too few groups to resample."""

    value: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, kw_only=True)
class SubsetRate(ConfidenceInterval):
    """An error rate within one source, generator or demographic group."""

    photos: int


@dataclass(frozen=True)
class LabelCounts:
    photos: int
    unscorable: int
    reasons: dict[str, int]
    """The number of unscorable photos by reason code, in descending order."""


@dataclass(frozen=True)
class DatasetCounts:
    genuine: LabelCounts
    forged: LabelCounts
    groups: int


@dataclass(frozen=True)
class ErrorRates:
    bpcer: ConfidenceInterval
    """Bona fide presentation classification error rate: real photos that are not accepted."""
    genuine_rejected: ConfidenceInterval
    genuine_retake: ConfidenceInterval
    """Real photos that get a `retake` code. They count in `bpcer` too."""
    apcer: ConfidenceInterval
    """Attack presentation classification error rate: fake photos that are accepted."""
    apcer_at_bpcer_10: ConfidenceInterval
    apcer_at_bpcer_1: ConfidenceInterval
    eer: ConfidenceInterval
    auc: ConfidenceInterval
    bpcer_by_source: dict[str, SubsetRate]
    apcer_by_generator: dict[str, SubsetRate]
    worst_generator: str | None


@dataclass(frozen=True)
class AttackProjection:
    """Expected counts in one million logins, of which the fraction `attack_rate` are attacks."""

    attack_rate: float
    attacks: float
    forgeries_accepted: float
    genuine_stopped: float
    forged_among_stopped: float


@dataclass(frozen=True)
class ReliabilityBin:
    """One score bin of a reliability diagram, weighted so that the classes are balanced."""

    score: float
    """The mean score."""
    forged: float
    """The percentage of photos that are fake."""
    weight: float
    """The bin's fraction of the total weight."""


@dataclass(frozen=True)
class CalibrationResult:
    error: float
    """The expected calibration error."""
    bands: list[ReliabilityBin]


class FairnessFinding(StrEnum):
    OVER_LIMIT = "over the limit"
    WITHIN_LIMIT = "within the limit"
    INCONCLUSIVE = "too few to tell"


@dataclass(frozen=True, kw_only=True)
class DemographicRate(SubsetRate):
    finding: FairnessFinding


@dataclass(frozen=True)
class TraitFairness:
    overall: float
    """BPCER over the real photos that have a value for this trait."""
    limit: float
    groups: dict[str, DemographicRate]


@dataclass(frozen=True)
class ClassificationMetrics:
    accuracy: float | None
    precision: float | None
    recall: float | None
    auc: float | None


@dataclass(frozen=True)
class RobustnessResult:
    photos: int
    unscorable: int
    auc: float | None
    bpcer: float | None
    apcer: float | None
    genuine_rejected: float | None
    genuine_retake: float | None


@dataclass(frozen=True)
class MetricDifferences:
    """The compared release's metrics minus the audited release's."""

    bpcer: ConfidenceInterval
    apcer: ConfidenceInterval
    auc: ConfidenceInterval


@dataclass(frozen=True)
class Comparison:
    release: str
    errors: ErrorRates
    change: MetricDifferences


@dataclass(frozen=True)
class AuditReport:
    release: str
    thresholds: dict[str, float]
    splits: list[str]
    counts: DatasetCounts
    errors: ErrorRates
    under_attack: AttackProjection | None
    calibration: CalibrationResult | None
    fairness: dict[str, TraitFairness | None]
    """By trait. None for a trait with too many distinct values."""
    by_source: dict[str, dict[str, ClassificationMetrics]]
    """By source, then by detector."""
    combinations: dict[str, ClassificationMetrics]
    """By subset of detectors."""
    robustness: dict[str, RobustnessResult]
    """By perturbation."""
    apcer_any_edit: float | None
    """The fakes that are accepted unchanged or after at least one perturbation, so an attacker tries each."""
    comparison: Comparison | None
    broken_floors: list[str]
    """One message for each violated limit."""

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2, allow_nan=False)
