"""Reading, verifying and writing release directories."""

import hashlib
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from facejury.errors import InvalidRelease
from facejury.release.manifest import MANIFEST_FILE, Manifest

DEFAULT_RELEASE = Path(__file__).parents[1] / "default_release"
FOREST_FILE = "forest.tl"


@dataclass(frozen=True)
class Release:
    """A manifest with the contents of its files."""

    manifest: Manifest
    files: dict[str, bytes]

    @classmethod
    def open(cls, directory: str | os.PathLike[str] | None = None) -> Self:
        """Read the release in `directory`, or the default release, and verify every hash."""
        root = DEFAULT_RELEASE if directory is None else Path(directory).resolve()
        manifest = Manifest.read(root)
        return cls(manifest, {name: _read_verified_file(root / name, sha) for name, sha in manifest.files.items()})

    def write(self, directory: Path) -> None:
        """Write the files and then the manifest, creating `directory` if necessary."""
        directory.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (directory / name).write_bytes(content)
        manifest_json = json.dumps(self.manifest.model_dump(mode="json"), indent=2)
        (directory / MANIFEST_FILE).write_text(manifest_json + "\n", encoding="ascii")

    def publish(self, directory: Path) -> None:
        """Write atomically to `directory`, which must be absent or empty."""
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".") as temporary_directory:
            staging_directory = Path(temporary_directory, "release")
            self.write(staging_directory)
            staging_directory.rename(directory)


def _read_verified_file(path: Path, expected_sha256: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InvalidRelease(f"The release in {path.parent} is missing {path.name}.") from error
    if hashlib.sha256(content).hexdigest() != expected_sha256:
        raise InvalidRelease(f"{path} is damaged: its hash is not the one in the manifest.")
    return content
