"""Detects dead and hung workers, for which Triton itself still reports ready."""

import time
from collections import Counter
from typing import Any

from facejury import protocol
from facejury.client import Client
from facejury.errors import FacejuryError, InvalidInput, Overloaded, Timeout
from facejury.model_config.repository import REQUIRED_ENDPOINTS, Repository
from facejury.server.probe import PROBE_PHOTO, send_crop_probe, send_photo_probe
from facejury.server.telemetry import read_heartbeat_time
from facejury.server.workspace import Workspace
from facejury.transports import Request, Transport
from facejury.verdict import Verdict

PROBE_TIMEOUT_SECONDS = 1.5
HANG_TIMEOUT_SECONDS = 8.0  # the longest that a worker may take for one input
_CLIP_HANG_TIMEOUT_SECONDS = 60.0
_MAX_UNRESPONSIVE_SECONDS = 5.0
_MAX_CONSECUTIVE_FAILURES = 2


class HealthChecker:
    """Tracks the health of one Triton process, from probe responses and from its workers' heartbeats."""

    def __init__(self, transport: Transport, workspace: Workspace, probe_id: str) -> None:
        self._transport, self._workspace, self._probe_id = transport, workspace, probe_id
        self._response_times = dict.fromkeys(protocol.ENDPOINTS, time.time())
        self._failure_counts: Counter[protocol.Endpoint[Any, Any]] = Counter()
        self._unanswered_counts: Counter[protocol.Endpoint[Any, Any]] = Counter()

    @property
    def has_failures(self) -> bool:
        return any(self._failure_counts.values())

    def is_healthy(self, repository: Repository) -> bool:
        """Return whether the photo and face endpoints have both completed an inference recently."""
        return all(self._is_endpoint_healthy(repository, endpoint) for endpoint in REQUIRED_ENDPOINTS)

    def probe_endpoint(self, endpoint: protocol.Endpoint[Any, Any]) -> Verdict:
        """Send `endpoint` the probe crop or the probe photo."""
        client = Client(transport=self._transport)
        if endpoint == protocol.CHECK_FACE:
            verdict = send_crop_probe(client, self._probe_id)
        elif endpoint == protocol.CHECK:
            verdict = send_photo_probe(client, self._probe_id)
        elif endpoint == protocol.CHECK_CLIP:
            verdict = client.check_clip([PROBE_PHOTO], request_id=self._probe_id)
        else:
            verdict = self._transport.send_request(Request(protocol.EXPLAIN, PROBE_PHOTO, self._probe_id)).verdict
        self._response_times[endpoint] = time.time()
        return verdict

    def find_fault(self, repository: Repository) -> str | None:
        """Probe every endpoint, and describe the first fault that requires a restart."""
        for endpoint in repository.endpoints:
            try:
                self.probe_endpoint(endpoint)
                self._failure_counts[endpoint] = self._unanswered_counts[endpoint] = 0
            except (Overloaded, Timeout, InvalidInput):
                # The model is busy, hung or switching releases, which the heartbeat distinguishes.
                self._unanswered_counts[endpoint] += 1
            except FacejuryError as error:
                self._failure_counts[endpoint] += 1
                if self._failure_counts[endpoint] >= _MAX_CONSECUTIVE_FAILURES:
                    return f"The model {endpoint.model} failed {_MAX_CONSECUTIVE_FAILURES} consecutive probes: {error}"
            hang_timeout = _CLIP_HANG_TIMEOUT_SECONDS if endpoint == protocol.CHECK_CLIP else HANG_TIMEOUT_SECONDS
            if (idle_seconds := self._get_idle_seconds(repository, endpoint)) > hang_timeout:
                return f"The model {endpoint.model} has completed no inference for {idle_seconds:.0f} s."
        return None

    def close(self) -> None:
        self._transport.close()

    def _is_endpoint_healthy(self, repository: Repository, endpoint: protocol.Endpoint[Any, Any]) -> bool:
        """Allow for one slow probe, and for the slow probes of other endpoints, which delay this one's."""
        is_unresponsive = self._unanswered_counts[endpoint] > 1
        max_idle_seconds = _MAX_UNRESPONSIVE_SECONDS if is_unresponsive else HANG_TIMEOUT_SECONDS
        return not self._failure_counts[endpoint] and self._get_idle_seconds(repository, endpoint) < max_idle_seconds

    def _get_idle_seconds(self, repository: Repository, endpoint: protocol.Endpoint[Any, Any]) -> float:
        """Return the time since the last probe response, or since all of the endpoint's workers made progress."""
        model_names = repository.list_python_models(endpoint)
        oldest_heartbeat = min(read_heartbeat_time(self._workspace.root, name) for name in model_names)
        return time.time() - max(self._response_times[endpoint], oldest_heartbeat)
