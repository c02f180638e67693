"""Reads, writes and updates a Triton model repository on disk."""

import filecmp
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from facejury import protocol
from facejury.errors import InvalidRelease
from facejury.model_config.generator import CLASS_PARAMETER, RELEASE_PARAMETER, create_cpu_config, get_release_directory
from facejury.release import MANIFEST_FILE, Manifest, Release, Target

REQUIRED_ENDPOINTS: tuple[protocol.Endpoint[Any, Any], ...] = (protocol.CHECK, protocol.CHECK_FACE)
REQUIRED_MODELS = tuple(endpoint.model for endpoint in REQUIRED_ENDPOINTS)
CONFIG_FILE = "config.pbtxt"
GENERATED_HEADER = "# Generated from a release by facejury.\n"


@dataclass(frozen=True)
class Repository:
    """The endpoint models in a directory, and the ensemble steps that they use."""

    root: Path
    configs: dict[str, ModelConfig]
    release_directory: Path
    manifest: Manifest

    @classmethod
    def open(cls, root: Path) -> Self:
        configs = {
            endpoint.model: _read_config(root, endpoint.model)
            for endpoint in protocol.ENDPOINTS
            if endpoint in REQUIRED_ENDPOINTS or (root / endpoint.model).exists()
        }
        step_names = {step.model_name for config in configs.values() for step in config.ensemble_scheduling.step}
        configs |= {name: _read_config(root, name) for name in sorted(step_names)}
        release_directory = root / configs[protocol.PHOTO_MODEL].parameters[RELEASE_PARAMETER].string_value
        return cls(root, configs, release_directory, Manifest.read(release_directory))

    @property
    def target(self) -> Target:
        return Target.TENSORRT if self.configs[protocol.PHOTO_MODEL].platform == "ensemble" else Target.CPU

    @property
    def endpoints(self) -> list[protocol.Endpoint[Any, Any]]:
        return [endpoint for endpoint in protocol.ENDPOINTS if endpoint.model in self.configs]

    def list_python_models(self, endpoint: protocol.Endpoint[Any, Any]) -> list[str]:
        """Return the names of facejury's Python models that a request to `endpoint` passes through, in order."""
        names = [step.model_name for step in self.configs[endpoint.model].ensemble_scheduling.step] or [endpoint.model]
        return [name for name in names if CLASS_PARAMETER in self.configs[name].parameters]

    def copy_models(self, destination: Path, *, include_release: bool = True) -> None:
        """Copy the models, which become writable even if the source is read-only."""
        excluded_files = [] if include_release else [MANIFEST_FILE, *self.manifest.files]

        def list_excluded_files(directory: str, _: list[str]) -> list[str]:
            return excluded_files if Path(directory) == self.release_directory else []

        for name in self.configs:
            model_directory = destination / name
            shutil.copytree(
                self.root / name, model_directory, ignore=list_excluded_files, copy_function=shutil.copyfile
            )
            for directory in (model_directory, model_directory / "1"):
                directory.chmod(0o755)


def write_models(configs: Iterable[ModelConfig], root: Path) -> None:
    """Write each model's directory, config and `model.py`, but not its weights."""
    for config in configs:
        version_directory = root / config.name / "1"
        version_directory.mkdir(parents=True, exist_ok=True)
        text = text_format.MessageToString(config, use_short_repeated_primitives=True)
        (root / config.name / CONFIG_FILE).write_text(GENERATED_HEADER + text, encoding="ascii")
        if CLASS_PARAMETER in config.parameters:
            class_name = config.parameters[CLASS_PARAMETER].string_value
            source = f"from facejury.server.models import {class_name} as TritonPythonModel  # noqa: F401\n"
            (version_directory / "model.py").write_text(source, encoding="ascii")
        elif config.platform == "ensemble":
            (version_directory / ".keep").touch()  # Triton requires the directory, and git doesn't track an empty one


def write_cpu_repository(release: Release, root: Path) -> None:
    write_models((create_cpu_config(release.manifest, endpoint) for endpoint in REQUIRED_ENDPOINTS), root)
    release.write(root / get_release_directory(release.manifest, Target.CPU))


def add_models(source: Path, destination: Path) -> None:
    """Move a repository's files into another, except the configs of models that `destination` already has.

    The names of steps and of weight directories include the release, so the active release is unaffected.
    """
    for model_directory in sorted(source.iterdir(), key=lambda path: path.name in REQUIRED_MODELS):  # steps first
        if not (destination / model_directory.name).exists():
            model_directory.rename(destination / model_directory.name)
            continue
        for path in list(model_directory.rglob("*")):
            if path.is_file() and path != model_directory / CONFIG_FILE:
                _replace_if_different(path, destination / path.relative_to(source))


def switch_configs(source: Path, destination: Path) -> None:
    """Move the configs that `add_models` left in `source`, which activates the new release."""
    for path in sorted(source.glob(f"*/{CONFIG_FILE}")):
        path.touch()  # Triton reloads a model only if its modification time is later
        path.replace(destination / path.relative_to(source))


def _replace_if_different(source: Path, destination: Path) -> None:
    """Leave an identical file in place, because Triton reloads a model whose files were touched."""
    if not (destination.exists() and filecmp.cmp(source, destination, shallow=False)):
        destination.parent.mkdir(parents=True, exist_ok=True)
        source.replace(destination)


def _read_config(root: Path, model_name: str) -> ModelConfig:
    path = root / model_name / CONFIG_FILE
    try:
        return text_format.Parse(path.read_text(encoding="utf-8"), ModelConfig())
    except OSError as error:
        raise InvalidRelease(f"{root} is not a facejury repository: can't read {model_name}/{CONFIG_FILE}.") from error
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise InvalidRelease(f"{path} is not a Triton config: {error}") from error
