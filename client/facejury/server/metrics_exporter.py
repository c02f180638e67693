"""The metrics port: `/metrics` for Prometheus, and `/health` for a container's probes."""

import http.client
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from facejury._utils.http_server import Handler
from facejury.server.rollout import Rollout
from facejury.server.score_metrics import ScoreMetricsFilter
from facejury.server.supervisor import Supervisor

_TRITON_TIMEOUT_SECONDS = 2


class MetricsExporter:
    """Merges the metrics of the launcher, the workers and Triton. It also responds while Triton is down."""

    def __init__(self, worker_metrics_directory: Path) -> None:
        self._worker_collector = MultiProcessCollector(None, str(worker_metrics_directory))
        self._score_filter = ScoreMetricsFilter()
        self._supervisor: Supervisor | None = None
        self._rollout: Rollout | None = None

    @contextmanager
    def attach(self, supervisor: Supervisor, rollout: Rollout) -> Iterator[None]:
        """Report on a started server. Outside this context, `/health` returns 503."""
        self._supervisor, self._rollout = supervisor, rollout
        try:
            yield
        finally:
            self._supervisor = self._rollout = None

    def find_problem(self) -> str | None:
        supervisor = self._supervisor
        return supervisor.find_problem() if supervisor else "The server is starting or stopping."

    def create_handler(self) -> type[Handler]:
        exporter = self

        class MetricsHandler(Handler):
            def do_GET(self) -> None:
                if self.path == "/health":
                    if problem := exporter.find_problem():
                        self.send_content(503, f"not serving\n{problem}\n".encode())
                    else:
                        self.send_content(200, b"serving\n")
                elif self.path.partition("?")[0] == "/metrics":
                    content = generate_latest(exporter) + exporter.fetch_triton_metrics()
                    self.send_content(200, content, CONTENT_TYPE_PLAIN_0_0_4)
                else:
                    self.send_content(404, b"The available paths are /metrics and /health.\n")

        return MetricsHandler

    def collect(self) -> Iterator[Metric]:
        """Implement prometheus_client's collector interface."""
        yield GaugeMetricFamily("facejury_healthy", "Whether /health returns 200.", int(not self.find_problem()))
        if supervisor := self._supervisor:
            yield CounterMetricFamily("facejury_restarts", "Restarts of Triton.", supervisor.restart_count)
        if rollout := self._rollout:
            release = GaugeMetricFamily("facejury_release", "The active release.", labels=["release", "target"])
            release.add_metric([rollout.confirmed_repository.manifest.name, rollout.confirmed_repository.target], 1)
            yield release
            rollouts = CounterMetricFamily("facejury_rollouts", "Release changes, by outcome.", labels=["outcome"])
            for outcome, count in rollout.outcome_counts.items():
                rollouts.add_metric([outcome], count)
            yield rollouts
        yield from self._score_filter.filter_metrics(self._worker_collector.collect)

    def fetch_triton_metrics(self) -> bytes:
        """Return Triton's own metrics as text, or nothing while it is down."""
        if supervisor := self._supervisor:
            connection = http.client.HTTPConnection(supervisor.process.metrics_address, timeout=_TRITON_TIMEOUT_SECONDS)
            with suppress(OSError, http.client.HTTPException), closing(connection):
                connection.request("GET", "/metrics")
                return connection.getresponse().read()
        return b""
