"""Keeps Triton serving. Triton never restarts a dead or hung worker by itself."""

import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime

from facejury import protocol
from facejury.errors import Unavailable
from facejury.model_config.repository import Repository
from facejury.server.context import ServerContext
from facejury.server.decision_log import DecisionLog
from facejury.server.health import HANG_TIMEOUT_SECONDS, PROBE_TIMEOUT_SECONDS, HealthChecker
from facejury.server.instances import find_instance_fault
from facejury.server.listener import GrpcListenerConfig
from facejury.server.process import TritonProcess
from facejury.transports.grpc import GrpcTransport

_CHECK_INTERVAL_SECONDS = 1.0
_RELOAD_WAIT_SECONDS = 2.0  # Triton polls its repository once a second
_EXPIRY_GRACE_SECONDS = 30.0  # for load balancers and Prometheus to see the failing health check
_MAX_START_ATTEMPTS = 3
_MAX_SHARED_MEMORY_BYTES = 192 * 2**20

logger = logging.getLogger(__name__)


class Supervisor:
    """Restarts Triton on the same port after a process exit, hang timeout or repeated probe failure.

    During a restart, requests get errors and never a verdict. `start` sets `process` and `health_checker`.
    """

    process: TritonProcess
    health_checker: HealthChecker

    def __init__(self, context: ServerContext, repository: Repository, listener: GrpcListenerConfig) -> None:
        self._context, self._listener = context, listener
        self.repository = repository
        self.restart_count = 0
        self._decision_log = DecisionLog(context.workspace.root)
        self._decision_log_problem: str | None = None
        self.update_lock = threading.Lock()
        """Held while Triton or its models are being replaced."""

    @property
    def is_healthy(self) -> bool:
        return self.find_problem() is None

    def find_problem(self) -> str | None:
        """Describe why a login would get no verdict now."""
        if problem := self._find_expiry_problem() or self._decision_log_problem:
            return problem
        is_serving = self.process.is_running and self.health_checker.is_healthy(self.repository)
        return None if is_serving else "No inference has succeeded recently."

    def start(self) -> None:
        """Start Triton, and return when every model is ready."""
        context, listener = self._context, self._listener
        process = TritonProcess(context.triton, self.repository.root, listener, context.shutdown)
        process.start()
        transport = GrpcTransport(listener.local_address, PROBE_TIMEOUT_SECONDS, listener.launcher_tls)
        self.health_checker = HealthChecker(transport, context.workspace, context.probe_id)
        self.process = process

    def stop(self, drain: bool = True) -> None:
        """Stop Triton. Requests in flight may complete if `drain` is set and no worker is failing."""
        self.health_checker.close()
        self.process.stop(drain=drain and not self.health_checker.has_failures)

    def run(self) -> None:
        """Supervise until shutdown. Raises `Unavailable` if Triton can't be restarted, or if TLS has expired."""
        while not self._context.shutdown.wait(_CHECK_INTERVAL_SECONDS):
            if problem := self._find_expiry_problem():
                logger.error("%s Exiting in %.0f s.", problem, _EXPIRY_GRACE_SECONDS)
                self._context.shutdown.wait(_EXPIRY_GRACE_SECONDS)
                raise Unavailable(f"{problem} Start the server again with renewed files.")
            if self._decision_log.is_enabled:
                self._check_decision_log()
            if fault := self._find_fault():
                logger.warning("%s Restarting Triton.", fault)
                with self.update_lock:
                    self._restart_server()
            elif self.process.get_shared_memory_bytes() > _MAX_SHARED_MEMORY_BYTES and not self.update_lock.locked():
                self._reload_input_models()

    def _find_fault(self) -> str | None:
        if not self.process.is_running:
            return "Triton has exited."
        instance_fault = find_instance_fault(self._context.workspace.root, self.process.pid, HANG_TIMEOUT_SECONDS)
        return instance_fault or self.health_checker.find_fault(self.repository)

    def _find_expiry_problem(self) -> str | None:
        """Compare the times directly, because a probe on an open connection makes no handshake."""
        expiry_time = self._listener.expiry_time
        if expiry_time and datetime.now(UTC) > expiry_time:
            return f"A TLS certificate expired at {expiry_time:%F %T} UTC."
        return None

    def _check_decision_log(self) -> None:
        """Update the log's state. A restart would not repair it."""
        problem = None
        try:
            self._decision_log.verify_writable()
        except OSError as error:
            problem = f"Can't write the decision log: {error.strerror}."
        if problem != self._decision_log_problem:
            logger.warning(problem or "The decision log is writable again.")
        self._decision_log_problem = problem

    def _restart_server(self) -> None:
        self.restart_count += 1
        self.stop(drain=False)
        for _ in range(_MAX_START_ATTEMPTS - 1):
            with suppress(Unavailable):
                self.start()
                return
        self.start()

    def _reload_input_models(self) -> None:
        """Free the shared memory of an oversized request, whose size Triton can't limit. A reload fails no request."""
        for endpoint in self.repository.endpoints:
            if endpoint != protocol.CHECK_FACE:  # a crop has a fixed size
                first_model = self.repository.list_python_models(endpoint)[0]
                (self.repository.root / first_model / "1/model.py").touch()
        self._context.shutdown.wait(_RELOAD_WAIT_SECONDS)
