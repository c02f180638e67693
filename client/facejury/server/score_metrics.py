"""Publishes the metrics of scored verdicts in aggregates, so that two scrapes don't reveal one login's score."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable

from prometheus_client import Metric
from prometheus_client.samples import Sample

from facejury.verdict import Decision

MIN_VERDICT_COUNT = 20
MIN_INTERVAL_SECONDS = 60.0  # limits the rate at which a sender of all the verdicts in an aggregate can learn from it

type _SeriesKey = tuple[str, frozenset[tuple[str, str]]]


class ScoreMetricsFilter:
    """Holds each release's series at their published values until the next aggregate is complete. Thread-safe."""

    def __init__(self) -> None:
        self._published_values: dict[_SeriesKey, float] = {}
        self._published_counts: dict[str, float] = {}
        self._publication_times: dict[str, float] = {}
        self._lock = threading.Lock()

    def filter_metrics(self, collect: Callable[[], Iterable[Metric]]) -> list[Metric]:
        """Return the metrics that `collect` reads from the workers, as they may be published."""
        with self._lock:
            metrics = list(collect())
            due_releases = self._start_publication(metrics)
            for metric in metrics:
                metric.samples = [self._filter_sample(sample, due_releases) for sample in metric.samples]
                if metric.name == "facejury_reasons":
                    metric.samples = _sum_by_reason(metric.samples)
            return metrics

    def _start_publication(self, metrics: list[Metric]) -> set[str]:
        """Return the releases whose aggregates are complete, and begin their next aggregates."""
        due_releases, now = set(), time.monotonic()
        for sample in (sample for metric in metrics for sample in metric.samples):
            if sample.name == "facejury_score_count":
                release = sample.labels["release"]
                new_count = sample.value - self._published_counts.get(release, 0)
                elapsed_seconds = now - self._publication_times.get(release, -float("inf"))
                if new_count >= MIN_VERDICT_COUNT and elapsed_seconds >= MIN_INTERVAL_SECONDS:
                    self._published_counts[release], self._publication_times[release] = sample.value, now
                    due_releases.add(release)
        return due_releases

    def _filter_sample(self, sample: Sample, due_releases: set[str]) -> Sample:
        release = sample.labels.get("release")
        if not release or sample.labels.get("decision") == Decision.UNSCORABLE:
            return sample
        key = sample.name, frozenset(sample.labels.items())
        if release in due_releases:
            self._published_values[key] = sample.value
        return sample._replace(value=self._published_values.get(key, 0.0))


def _sum_by_reason(samples: list[Sample]) -> list[Sample]:
    """Remove the `release` label, which the workers add only to assign a reason to an aggregate."""
    totals: Counter[str] = Counter()
    for sample in samples:
        if sample.name.endswith("_total"):
            totals[sample.labels["reason"]] += int(sample.value)
    return [Sample("facejury_reasons_total", {"reason": reason}, total) for reason, total in totals.items()]
