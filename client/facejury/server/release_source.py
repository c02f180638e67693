"""Detects changes to the release or repository at a path."""

from collections.abc import Callable
from pathlib import Path

from facejury.model_config.repository import Repository
from facejury.release import Release

type _Snapshot = dict[Path, tuple[int, int]]


class ReleaseSource:
    """A path from which `open_models` reads a release or a repository."""

    def __init__(self, path: Path, open_models: Callable[[Path], Release | Repository]) -> None:
        self._path, self._open_models = path, open_models
        self._snapshot_at_read: _Snapshot | None = None
        self._snapshot_at_poll: _Snapshot | None = None

    def read_models(self) -> Release | Repository:
        self._snapshot_at_read = _snapshot_mtimes(self._path)  # first, so that a concurrent change is detected later
        return self._open_models(self._path)

    def poll_for_change(self) -> bool:
        """Return whether the files have changed since `read_models`, and have been stable since the last poll."""
        previous, current = self._snapshot_at_poll, _snapshot_mtimes(self._path)
        self._snapshot_at_poll = current
        return current == previous and current != self._snapshot_at_read


def _snapshot_mtimes(path: Path) -> _Snapshot:
    """Return the modification time and size of every file under `path`, by resolved path."""
    try:
        stats = {file: file.stat() for file in path.resolve().rglob("*")}
    except (OSError, RuntimeError):  # the path is being replaced, or is a symlink loop
        return {}
    return {file: (stat.st_mtime_ns, stat.st_size) for file, stat in stats.items()}
