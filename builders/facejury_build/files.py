"""File operations that are safe against concurrent and killed builds."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock


@contextmanager
def hold_lock(lock_path: Path) -> Iterator[None]:
    """Hold an exclusive, non-reentrant lock, which the operating system releases if the process dies."""
    lock = filelock.FileLock(lock_path)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        print(f"Waiting for another build to release {lock_path}", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock_path.unlink(missing_ok=True)  # safe before the release: a waiter that locks an unlinked file retries
        lock.release()


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a unique temporary path, and rename it to `path` if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        yield temporary_path
        temporary_path.replace(path)


def write_atomically(path: Path, content: bytes) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
