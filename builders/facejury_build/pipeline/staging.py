"""Updates a Triton repository in place, so that a running server always finds a complete release."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from facejury.model_config.repository import CONFIG_FILE, GENERATED_HEADER, REQUIRED_MODELS, add_models, switch_configs
from facejury_build.errors import BuildError
from facejury_build.files import hold_lock

_STAGING_PREFIX = ".facejury-staging-"
_LOCK_FILE = ".facejury.lock"


@contextmanager
def stage_repository(output_directory: Path) -> Iterator[Path]:
    """Yield an empty directory to write a repository in. If the block succeeds, move it into `output_directory`."""
    for model_directory in (output_directory / name for name in REQUIRED_MODELS):
        if model_directory.exists() and not _is_generated_model(model_directory):
            raise BuildError(
                f"{model_directory} exists, and is not a model that facejury wrote. Choose another --output."
            )
    with hold_lock(output_directory / _LOCK_FILE):
        for directory in output_directory.glob(f"{_STAGING_PREFIX}*"):
            shutil.rmtree(directory)  # left by a killed build, since this one holds the lock
        with tempfile.TemporaryDirectory(dir=output_directory, prefix=_STAGING_PREFIX) as temporary_directory:
            staging_directory, trash_directory = Path(temporary_directory, "new"), Path(temporary_directory, "trash")
            staging_directory.mkdir()
            trash_directory.mkdir()
            yield staging_directory
            staged_paths = {path.relative_to(staging_directory) for path in staging_directory.rglob("*")}
            add_models(staging_directory, output_directory)
            switch_configs(staging_directory, output_directory)
            _remove_stale_paths(output_directory, staged_paths, trash_directory)


def _remove_stale_paths(output_directory: Path, staged_paths: set[Path], trash_directory: Path) -> None:
    """Remove the generated paths that are not in `staged_paths`. Renaming removes a whole directory atomically."""
    for model_directory in filter(_is_generated_model, list(output_directory.iterdir())):
        for index, path in enumerate([model_directory, *sorted(model_directory.rglob("*"))]):
            if path.relative_to(output_directory) not in staged_paths and path.exists():
                path.rename(trash_directory / f"{model_directory.name}-{index}")


def _is_generated_model(model_directory: Path) -> bool:
    config_path = model_directory / CONFIG_FILE
    return (
        model_directory.name.startswith("facejury")
        and config_path.is_file()
        and config_path.read_bytes().startswith(GENERATED_HEADER.encode())
    )
