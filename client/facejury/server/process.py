"""Starts and stops one Triton process, under a watchdog."""

import re
import secrets
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc

from facejury._utils.http_server import LOOPBACK, find_free_port, format_address
from facejury.errors import Unavailable
from facejury.server import shared_memory, watchdog
from facejury.server.installation import TritonInstallation
from facejury.server.listener import GrpcListenerConfig
from facejury.server.telemetry import LOAD_ERROR_PREFIX
from facejury.transports.grpc import open_channel

_LOAD_TIMEOUT_SECONDS = 300
_RPC_TIMEOUT_SECONDS = 5
_RESTRICTED_PROTOCOLS = "model-repository,shared-memory,trace,logging"


class TritonProcess:
    """A Triton server that polls `repository_root` for changes. `start` sets `pid` and `metrics_address`."""

    pid: int
    metrics_address: str

    def __init__(
        self,
        installation: TritonInstallation,
        repository_root: Path,
        listener: GrpcListenerConfig,
        cancel_event: threading.Event,
    ) -> None:
        self._installation, self._repository_root = installation, repository_root
        self._listener, self._cancel_event = listener, cancel_event
        self._shared_memory_prefix = f"{shared_memory.REGION_PREFIX}{secrets.token_hex(6)}_"
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._is_ready = False
        self._startup_log: deque[str] = deque(maxlen=200)
        self._log_closed = threading.Event()

    @property
    def is_running(self) -> bool:
        return self._watchdog is not None and self._watchdog.poll() is None

    def start(self) -> None:
        """Start Triton and wait for its models. After a failure or cancellation, no process remains."""
        metrics_port = find_free_port(LOOPBACK)
        self.metrics_address = format_address(LOOPBACK, metrics_port)
        watchdog_command = [str(self._installation.python), "-I", "-S", watchdog.__file__, self._shared_memory_prefix]
        self._watchdog = subprocess.Popen(
            [*watchdog_command, *self._create_command(metrics_port)],
            bufsize=0,
            cwd=self._repository_root.parent,
            env=self._installation.environment_variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            assert self._watchdog.stdout
            self.pid = int(self._watchdog.stdout.readline())
            threading.Thread(target=self._forward_log, args=[self._watchdog.stdout], daemon=True).start()
            self.wait_for_models(path.name for path in self._repository_root.iterdir())
            self._is_ready = True
        except BaseException:
            self.stop(drain=False)
            raise

    def stop(self, drain: bool = True) -> None:
        """Stop Triton and its workers, and free their shared memory. With `drain`, requests in flight complete."""
        if self._watchdog and self._watchdog.stdin:
            with suppress(BrokenPipeError, ValueError), self._watchdog.stdin as control_pipe:  # if already stopped
                control_pipe.write(watchdog.DRAIN if drain else watchdog.KILL)
            self._watchdog.wait()

    def wait_for_models(self, model_names: Iterable[str]) -> None:
        """Wait until the models are ready. Raises `Unavailable` on exit, timeout or cancellation."""
        pending_models, start_time = list(model_names), time.monotonic()
        deadline = start_time + _LOAD_TIMEOUT_SECONDS
        while pending_models and self.is_running and time.monotonic() < deadline and not self._cancel_event.wait(0.05):
            with suppress(grpc.RpcError):
                pending_models = [name for name in pending_models if not self._is_model_ready(name)]
        if pending_models:
            raise Unavailable(self._describe_load_failure(pending_models, time.monotonic() - start_time))

    def get_version(self) -> tuple[int, ...]:
        """Return Triton's major and minor version."""
        version = self._call_rpc("ServerMetadata", service_pb2.ServerMetadataRequest()).version
        return tuple(map(int, re.findall(r"\d+", version)[:2]))

    def get_shared_memory_bytes(self) -> int:
        """Return the size of the regions that pass requests to the workers. They grow to fit, and never shrink."""
        return sum(region.st_size for region in shared_memory.stat_regions(self.pid).values())

    def get_model_config(self, model_name: str) -> Any:
        """Return the config of the version of `model_name` that receives requests. Raises `grpc.RpcError`."""
        return self._call_rpc("ModelConfig", service_pb2.ModelConfigRequest(name=model_name)).config

    def _create_command(self, metrics_port: int) -> list[str]:
        return [
            str(self._installation.binary),
            f"--model-repository={self._repository_root.name}",  # relative: the Python backend needs ASCII paths
            f"--backend-directory={self._installation.backend_directory}",
            f"--backend-config=python,shm-region-prefix-name={self._shared_memory_prefix}",
            "--model-control-mode=poll",  # in this mode, a client can't load a model
            "--repository-poll-secs=1",
            "--disable-auto-complete-config",
            "--allow-http=false",
            *self._listener.triton_arguments,
            f"--grpc-restricted-protocol={_RESTRICTED_PROTOCOLS}:key={secrets.token_hex(16)}",  # no client has the key
            "--grpc-infer-allocation-pool-size=0",  # a pooled request would retain its photo's memory
            f"--metrics-address={LOOPBACK}",
            f"--metrics-port={metrics_port}",
            f"--exit-timeout-secs={watchdog.DRAIN_TIMEOUT_SECONDS}",
            "--log-info=false",
        ]

    def _is_model_ready(self, model_name: str) -> bool:
        return self._call_rpc("ModelReady", service_pb2.ModelReadyRequest(name=model_name)).ready

    def _call_rpc(self, method_name: str, request: Any) -> Any:
        with open_channel(self._listener.local_address, self._listener.launcher_tls) as channel:
            method = getattr(service_pb2_grpc.GRPCInferenceServiceStub(channel), method_name)
            return method(request, timeout=_RPC_TIMEOUT_SECONDS)

    def _describe_load_failure(self, pending_models: list[str], elapsed_seconds: float) -> str:
        self._log_closed.wait(1)
        log = "".join(self._startup_log)
        for pattern in (rf'{LOAD_ERROR_PREFIX}(.*?)(?:\\n|"?$)', r"(failed to load .*)"):
            if cause := re.search(pattern, log, re.MULTILINE):
                return cause[1]
        return f"Triton models {pending_models} were not ready after {elapsed_seconds:.0f} s. Log tail:\n{log[-2000:]}"

    def _forward_log(self, stream: IO[bytes]) -> None:
        """Copy Triton's log to stderr. The startup log is only buffered: without a GPU it always has errors."""
        with stream:
            for line in stream:
                if not line.startswith(b"Signal ("):
                    write = sys.stderr.write if self._is_ready else self._startup_log.append
                    write(line.decode(errors="replace"))
        self._log_closed.set()
