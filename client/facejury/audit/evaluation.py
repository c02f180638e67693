"""Evaluates a release on a dataset: scores the photos, computes every metric and checks the limits."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from facejury.audit import biometrics, paper
from facejury.audit.dataset import Sample
from facejury.audit.fairness import measure_fairness
from facejury.audit.results import AuditReport, Comparison, ErrorRates
from facejury.audit.robustness import measure_robustness
from facejury.audit.score_cache import Scorer
from facejury.audit.score_table import ScoreTable
from facejury.audit.thumbnails import Thumbnail, create_error_thumbnails
from facejury.release import Release

_LIMIT_TOLERANCE = 1e-9  # percentage points, for floating-point error


@dataclass(frozen=True, kw_only=True)
class MetricLimits:
    """Required metric values, as fractions. None means no limit."""

    min_auc: float | None = None
    max_bpcer: float | None = None
    max_apcer: float | None = None

    def find_violations(self, error_rates: ErrorRates) -> list[str]:
        """Return a message for each limit that is violated or that the data can't measure."""
        violations = []
        for flag, limit, actual, is_worse in (
            ("--min-auc", self.min_auc, error_rates.auc.value, operator.lt),
            ("--max-stopped", self.max_bpcer, error_rates.bpcer.value, operator.gt),
            ("--max-accepted", self.max_apcer, error_rates.apcer.value, operator.gt),
        ):
            if limit is None:
                continue
            prefix = f"Limit violated: {flag} is {100 * limit:g}%"
            if actual is None:
                violations.append(f"{prefix}, and this dataset can't measure it.")
            elif is_worse(actual, 100 * limit) and abs(actual - 100 * limit) > _LIMIT_TOLERANCE:
                violations.append(f"{prefix}, and the measured value is {actual:.2f}%.")
        return violations


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings:
    cache_directory: Path
    attack_rate: float
    """The assumed fraction of logins that are attacks."""
    robustness_sample_count: int
    thumbnail_count: int
    limits: MetricLimits


@dataclass(frozen=True)
class Evaluation:
    report: AuditReport
    tables: dict[str, ScoreTable]
    """By release name."""
    thumbnails: dict[str, list[Thumbnail]]


def evaluate_release(
    release: Release, samples: Sequence[Sample], settings: EvaluationSettings, compared_release: Release | None = None
) -> Evaluation:
    with Scorer(release, settings.cache_directory) as scorer:
        table = scorer.score_samples(samples)
        robustness, apcer_any_edit = measure_robustness(scorer, samples, settings.robustness_sample_count)
        thumbnails = {}
        if settings.thumbnail_count:
            thumbnails = create_error_thumbnails(table, scorer.pipeline.face_detector, settings.thumbnail_count)

    tables, comparison = {release.manifest.name: table}, None
    if compared_release:
        with Scorer(compared_release, settings.cache_directory) as scorer:
            compared_table = tables[compared_release.manifest.name] = scorer.score_samples(samples)
        comparison = Comparison(
            release=compared_release.manifest.name,
            errors=biometrics.compute_error_rates(compared_table),
            change=biometrics.compute_differences(table, compared_table),
        )

    error_rates = biometrics.compute_error_rates(table)
    report = AuditReport(
        release=release.manifest.name,
        thresholds=release.manifest.thresholds.model_dump(),
        splits=sorted({sample.split for sample in samples if sample.split}),
        counts=biometrics.count_photos(table),
        errors=error_rates,
        under_attack=biometrics.project_attack(error_rates.bpcer.value, error_rates.apcer.value, settings.attack_rate),
        calibration=biometrics.measure_calibration(table),
        fairness=measure_fairness(table),
        by_source=paper.evaluate_detectors(table),
        combinations=paper.evaluate_combinations(table),
        robustness=robustness,
        apcer_any_edit=apcer_any_edit,
        comparison=comparison,
        broken_floors=settings.limits.find_violations(error_rates),
    )
    return Evaluation(report, tables, thumbnails)
