"""Detects one failed instance of a model that has several. Probes can't, because the other instances answer them."""

import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_DIRECTORY = "instances"
_START_TIME = struct.Struct("d")  # of the current input, on the system-wide monotonic clock; 0 while idle
_FAILED_STATES = "TXZ"  # stopped, dead and zombie, in /proc/PID/stat


class InstanceStatus:
    """Publishes the calling worker's status as a file in Triton's working directory."""

    def __init__(self) -> None:
        self._path = Path(_DIRECTORY, str(os.getppid()), str(os.getpid()))
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)

    @contextmanager
    def track_input(self) -> Iterator[None]:
        os.pwrite(self._descriptor, _START_TIME.pack(time.monotonic()), 0)
        try:
            yield
        finally:
            os.pwrite(self._descriptor, _START_TIME.pack(0), 0)

    def close(self) -> None:
        self._path.unlink()
        os.close(self._descriptor)


def find_instance_fault(working_directory: Path, triton_pid: int, hang_timeout_seconds: float) -> str | None:
    """Describe the first instance of Triton process `triton_pid` that has exited, is stopped or hangs."""
    for path in (working_directory / _DIRECTORY / str(triton_pid)).glob("*"):
        has_failed = _read_process_state(path.name) in _FAILED_STATES
        with suppress(FileNotFoundError):  # read second, because an unloaded instance removes it before it exits
            [start_time] = _START_TIME.unpack(path.read_bytes().ljust(_START_TIME.size, b"\0"))
            if has_failed:
                return f"The preprocessing worker {path.name} has exited or is stopped."
            if start_time and (elapsed_seconds := time.monotonic() - start_time) > hang_timeout_seconds:
                return f"The preprocessing worker {path.name} has spent {elapsed_seconds:.0f} s on one input."
    return None


def _read_process_state(pid: str) -> str:
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[0]
    return "X"
