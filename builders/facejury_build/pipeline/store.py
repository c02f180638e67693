"""The directory of published releases. Releases are immutable; only the `current` link and the history change."""

from contextlib import AbstractContextManager
from pathlib import Path

from facejury.release import MANIFEST_FILE, Release
from facejury_build.errors import BuildError
from facejury_build.files import hold_lock, replace_atomically, write_atomically


class ReleaseStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.current = directory / "current"
        self._history_path = directory / "history.txt"

    def lock(self) -> AbstractContextManager[None]:
        """Exclude other builds. Hold this around `publish`, and from `open_previous` through `roll_back`."""
        return hold_lock(self.directory / ".lock")

    def list_releases(self) -> list[Path]:
        """Return the directories of the current release and its predecessors, newest first, skipping deleted ones."""
        directories = (self.directory / name for name in reversed(self._read_history()))
        return [directory for directory in directories if (directory / MANIFEST_FILE).exists()]

    def open_previous(self) -> Release:
        return Release.open(self._find_previous())

    def publish(self, release: Release) -> None:
        """Add `release` unless it is already stored, and make it current."""
        name = release.manifest.name
        if not (self.directory / name).exists():
            release.publish(self.directory / name)
        Release.open(self.directory / name)  # verifies the hashes: an existing copy may have been corrupted
        history = [*(other_name for other_name in self._read_history() if other_name != name), name]
        write_atomically(self._history_path, "".join(f"{line}\n" for line in history).encode())
        self._set_current(name)

    def roll_back(self) -> None:
        self._set_current(self._find_previous().name)

    def _find_previous(self) -> Path:
        """A deleted predecessor is an error: skipping it would deploy an older release than the user expects."""
        history = self._read_history()
        if len(history) < 2:
            raise BuildError(f"{self.directory} has no earlier release to roll back to.")
        directory = self.directory / history[-2]
        if not (directory / MANIFEST_FILE).exists():
            raise BuildError(
                f"Can't roll back to {history[-2]}: it was deleted from {self.directory}. "
                "Select another release with --release DIR."
            )
        return directory

    def _read_history(self) -> list[str]:
        """Return the release names from the oldest to the current one, excluding those that were rolled back."""
        if not self.current.is_symlink():
            return []
        current_name = self.current.readlink().name
        names = self._history_path.read_text(encoding="ascii").split() if self._history_path.exists() else []
        return names[: names.index(current_name) + 1] if current_name in names else [current_name]

    def _set_current(self, name: str) -> None:
        with replace_atomically(self.current) as link:
            link.symlink_to(name)
