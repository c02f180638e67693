from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry, Counter, Histogram

from facejury.server import score_metrics
from facejury.server.score_metrics import MIN_INTERVAL_SECONDS, MIN_VERDICT_COUNT, ScoreMetricsFilter


class Worker:
    def __init__(self):
        self.registry, self.filter, self.now = CollectorRegistry(), ScoreMetricsFilter(), 0.0
        self.scores = Histogram("facejury_score", "", ["release"], registry=self.registry)
        self.reasons = Counter("facejury_reasons", "", ["reason", "release"], registry=self.registry)

    def reject(self, count, release="a"):
        for _ in range(count):
            self.scores.labels(release).observe(0.9)
            self.reasons.labels("high_score", release).inc()

    def scrape_counts(self):
        """Return the published counts of scores and of reasons."""
        samples = [sample for metric in self.filter.filter_metrics(self.registry.collect) for sample in metric.samples]
        names = ("facejury_score_count", "facejury_reasons_total")
        return [sum(sample.value for sample in samples if sample.name == name) for name in names]


@pytest.fixture
def worker(monkeypatch):
    worker = Worker()
    monkeypatch.setattr(score_metrics, "time", SimpleNamespace(monotonic=lambda: worker.now))
    return worker


def test_aggregate_needs_the_minimum_count(worker):
    worker.reject(MIN_VERDICT_COUNT - 1)
    worker.now += 100 * MIN_INTERVAL_SECONDS
    assert worker.scrape_counts() == [0, 0]
    worker.reject(1)
    assert worker.scrape_counts() == [MIN_VERDICT_COUNT] * 2


def test_aggregate_needs_the_minimum_interval(worker):
    for _ in range(2):
        worker.reject(MIN_VERDICT_COUNT)
        assert worker.scrape_counts() == [MIN_VERDICT_COUNT] * 2
    worker.now += MIN_INTERVAL_SECONDS
    assert worker.scrape_counts() == [2 * MIN_VERDICT_COUNT] * 2


def test_aggregate_of_one_release_does_not_publish_another(worker):
    worker.reject(MIN_VERDICT_COUNT)
    worker.reject(1, release="b")
    assert worker.scrape_counts() == [MIN_VERDICT_COUNT] * 2
