"""Appends records to the decision log, which all workers share. A failed write leaves no partial line."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

_LINK_NAME = "decisions"
_FAILURE_MARKER_NAME = "decisions-failed"
_TRIAL_RECORD = b" " * 4096  # longer than a real record


class DecisionLog:
    """The log that `working_directory` links to. It is reopened for each record, so rotation needs no signal."""

    def __init__(self, working_directory: Path) -> None:
        self._path = working_directory / _LINK_NAME
        self._failure_marker = working_directory / _FAILURE_MARKER_NAME

    @property
    def is_enabled(self) -> bool:
        return self._path.is_symlink()

    def enable(self, path: Path) -> None:
        self._path.symlink_to(path.absolute())

    def append_record(self, record: bytes) -> None:
        """Append `record` as one line, or raise `OSError`."""
        try:
            with self._open() as file:
                _append_line(file, record)
        except OSError:
            with suppress(OSError):
                self._failure_marker.touch()
            raise

    def verify_writable(self) -> None:
        """Raise `OSError` if a record could not be appended now."""
        with self._open(os.O_NONBLOCK) as file:
            file.write(b"")  # fails on a device that accepts no data
            if not self._path.is_file():
                return
            usage = os.fstatvfs(file.fileno())
            if usage.f_blocks and not (usage.f_bavail if os.geteuid() else usage.f_bfree):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if self._failure_marker.exists():  # only a write detects a quota; it is rare, as it disturbs `tail -f`
                size = _append_line(file, _TRIAL_RECORD)
                with suppress(PermissionError):  # an append-only file keeps the blank line
                    file.truncate(size)
                self._failure_marker.unlink()

    @contextmanager
    def _open(self, extra_flags: int = 0) -> Iterator[FileIO]:
        mode = "ab" if self._path.is_fifo() else "a+b"  # a pipe that its writer also reads would discard records
        with FileIO(self._path, mode, opener=lambda name, flags: os.open(name, flags | extra_flags, 0o600)) as file:
            yield file


def _append_line(file: FileIO, record: bytes) -> int:
    """Lock `file` until it is closed, append a complete line or nothing, and return the previous size."""
    fcntl.flock(file, fcntl.LOCK_EX)
    size = os.fstat(file.fileno()).st_size
    has_partial_line = size and os.pread(file.fileno(), 1, size - 1) != b"\n"  # from a crash during a write
    remaining = (b"\n" if has_partial_line else b"") + record + b"\n"
    try:
        while remaining:
            remaining = remaining[file.write(remaining) :]
    except OSError:
        with suppress(OSError):
            file.truncate(size)
        raise
    return size
