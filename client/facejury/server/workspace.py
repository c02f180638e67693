"""The launcher's private directory, which is the working directory of every Triton process that it starts."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from facejury.release import Release


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def active_repository(self) -> Path:
        return self.root / "models"

    @property
    def candidate_repository(self) -> Path:
        """Where a new release is validated before it is activated."""
        return self.root / "candidate"

    @property
    def _releases_directory(self) -> Path:
        """Outside the repositories, in which any change would make Triton reload a model."""
        return self.root / "releases"

    def add_release(self, release: Release) -> Path:
        """Copy `release` into the workspace unless it is already there, and return its directory."""
        directory = self._releases_directory / release.manifest.name
        if not directory.exists():
            release.publish(directory)
        return directory

    def prune_releases(self, retained_names: Collection[str]) -> None:
        for directory in self._releases_directory.iterdir():
            if directory.name not in retained_names:
                shutil.rmtree(directory)

    def remove_model(self, model_directory: Path) -> None:
        """Remove a model from its repository atomically, so that Triton never polls a partial one."""
        shutil.rmtree(model_directory.rename(self.root / "removed"))
