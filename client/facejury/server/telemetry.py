"""The workers' metrics, decision log and heartbeats. None of them contains pixels.

They are files in Triton's working directory, which take microseconds to write and survive a restart.
"""

import json
import os
from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from facejury.errors import InvalidInput
from facejury.limits import MAX_REQUEST_ID_LENGTH
from facejury.release import Manifest
from facejury.server.decision_log import DecisionLog
from facejury.server.probe import HEALTH_REQUEST_ID, compute_probe_hashes
from facejury.verdict import Decision, Reason, Verdict

LOAD_ERROR_PREFIX = "facejury can't start: "  # marks a message in Triton's log that the launcher shows to the operator
METRICS_DIRECTORY = "metrics"
_HEARTBEAT_DIRECTORY = "heartbeats"
_PROBE_ID_VARIABLE = "FACEJURY_PROBE_ID"
_SCORE_BUCKETS = (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 0.99)
_BUCKET_MIDPOINTS = [(lower + upper) / 2 for lower, upper in pairwise((0, *_SCORE_BUCKETS, 1))]
_LATENCY_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.03, 0.06, 0.12, 0.25, 0.5, 1, 2, 5)


def prepare_telemetry(working_directory: Path, probe_id: str, decision_log: Path | None) -> dict[str, str]:
    """Create the telemetry directories, and return the environment variables that enable recording in the workers."""
    for name in (METRICS_DIRECTORY, _HEARTBEAT_DIRECTORY):
        (working_directory / name).mkdir()
    if decision_log:
        log = DecisionLog(working_directory)
        log.enable(decision_log)
        try:
            log.verify_writable()
        except OSError as error:
            raise InvalidInput(f"Can't write the decision log {decision_log}: {error.strerror}.") from error
    return {"PROMETHEUS_MULTIPROC_DIR": METRICS_DIRECTORY, _PROBE_ID_VARIABLE: probe_id}


def read_heartbeat_time(working_directory: Path, model_name: str) -> float:
    """Return the Unix time at which the model last completed an input, or 0 if it never has."""
    with suppress(FileNotFoundError):
        return (working_directory / _HEARTBEAT_DIRECTORY / model_name).stat().st_mtime
    return 0


class TelemetryRecorder:
    """Records the telemetry of one model, inside its worker. Probes are not counted or logged."""

    def __init__(self, model_name: str, manifest: Manifest) -> None:
        from prometheus_client import Counter, Histogram  # the import reads PROMETHEUS_MULTIPROC_DIR

        self._probe_id = os.environ.get(_PROBE_ID_VARIABLE)
        self._heartbeat_path = Path(_HEARTBEAT_DIRECTORY, model_name)
        self._probe_hashes = compute_probe_hashes(manifest.face_size)
        self._log = DecisionLog(Path())
        self._is_log_enabled = self._log.is_enabled
        self._request_id = ""
        self._decisions = Counter("facejury_decisions", "Verdicts returned.", ["release", "decision"])
        self._reasons = Counter("facejury_reasons", "Reason codes in verdicts.", ["reason", "release"])
        self._errors = Counter("facejury_errors", "Requests that failed in a model.")
        self._scores = Histogram("facejury_score", "Final scores.", ["release"], buckets=_SCORE_BUCKETS)
        self._detector_scores = Histogram(
            "facejury_detector_score", "Scores by detector.", ["release", "detector"], buckets=_SCORE_BUCKETS
        )
        self._stage_seconds = Histogram(
            "facejury_stage_seconds", "Latency by stage.", ["input", "stage"], buckets=_LATENCY_BUCKETS
        )
        for decision in Decision:  # rate() would miss the first event of a series that did not start at 0
            self._decisions.labels(manifest.name, decision)
        for reason in Reason:
            self._reasons.labels(reason, "")

    def start_request(self, request_id: str) -> None:
        self._request_id = request_id

    def record_heartbeat(self) -> None:
        if self._probe_id:  # unset when another launcher started Triton
            self._heartbeat_path.touch()

    def record_stage(self, input_name: str, stage: str, seconds: float) -> None:
        if self._request_id not in (self._probe_id, HEALTH_REQUEST_ID):
            self._stage_seconds.labels(input_name, stage).observe(seconds)

    def record_error(self) -> None:
        self._errors.inc()

    def record_verdict(self, verdict: Verdict) -> None:
        """Log and count `verdict`. Raises if the log can't be written, so that no decision is returned unlogged."""
        is_health_probe = self._request_id == HEALTH_REQUEST_ID and verdict.sha256 in self._probe_hashes
        if is_health_probe or self._request_id == self._probe_id:
            return
        if self._is_log_enabled:
            timestamp = datetime.now(UTC).isoformat(timespec="milliseconds")
            record = {"time": timestamp, "request_id": self._request_id[:MAX_REQUEST_ID_LENGTH], **verdict.to_dict()}
            self._log.append_record(json.dumps(record).encode())
        self._decisions.labels(verdict.release, verdict.decision).inc()
        for reason in verdict.reasons:  # the release label makes ScoreMetricsFilter delay the count
            self._reasons.labels(reason, "" if verdict.score is None else verdict.release).inc()
        if verdict.score is not None:
            self._scores.labels(verdict.release).observe(_quantize_score(verdict.score))
            for detector, score in verdict.detectors.items():
                self._detector_scores.labels(verdict.release, detector).observe(_quantize_score(score))


def _quantize_score(score: float) -> float:
    """Return the midpoint of the bucket of `score`, so that a histogram's sum reveals no more than its buckets."""
    return _BUCKET_MIDPOINTS[bisect_left(_SCORE_BUCKETS, score)]
