"""Turns a release or a repository into the private repository that Triton serves."""

import copy
import os
import shutil
from pathlib import Path

from tritonclient.grpc.model_config_pb2 import ModelConfig

from facejury import protocol
from facejury._utils.cache_key import compute_cache_key
from facejury.model_config.engines import EngineBuilder
from facejury.model_config.generator import apply_overrides, create_cpu_config
from facejury.model_config.repository import REQUIRED_ENDPOINTS, Repository, write_models
from facejury.release import Release, Target
from facejury.server.settings import Settings
from facejury.server.workspace import Workspace

_REVISION_PARAMETER = "revision"


def get_revision(config: ModelConfig) -> str:
    """Return the digest of the staged repository, which the config of each of its endpoints holds."""
    return config.parameters[_REVISION_PARAMETER].string_value


def stage_models(models: Release | Repository, root: Path, workspace: Workspace, settings: Settings) -> Repository:
    """Write `models` to `root` with `settings` applied. Later changes to the source don't affect the result."""
    shutil.rmtree(root, ignore_errors=True)
    release = models if isinstance(models, Release) else Release.open(models.release_directory)
    release_directory = workspace.add_release(release)

    if isinstance(models, Repository) and models.target == Target.TENSORRT:
        models.copy_models(root, include_release=False)
        configs = copy.deepcopy(list(models.configs.values()))
    elif isinstance(models, Repository):
        configs = [copy.deepcopy(models.configs[endpoint.model]) for endpoint in REQUIRED_ENDPOINTS]
    else:
        configs = [create_cpu_config(release.manifest, endpoint) for endpoint in REQUIRED_ENDPOINTS]
    # The optional endpoints run on the CPU under either target.
    if settings.clips:
        configs.append(create_cpu_config(release.manifest, protocol.CHECK_CLIP))
    if settings.explanations:
        configs.append(create_cpu_config(release.manifest, protocol.EXPLAIN))
    for config in configs:
        apply_overrides(config, os.path.relpath(release_directory, root), settings.max_queue)
    _set_revision(configs, root)
    write_models(configs, root)
    for version_directory in root.glob("*/1"):
        (version_directory / "__pycache__").touch()  # a file blocks the bytecode cache, which would trigger a reload

    repository = Repository.open(root)
    if any(config.backend == "tensorrt" for config in configs):
        EngineBuilder().install_engines(repository)
    return repository


def _set_revision(configs: list[ModelConfig], root: Path) -> None:
    """Store a digest of `configs`, and of the files already in `root`, in the endpoints' configs."""
    files = {str(path.relative_to(root)): path for path in root.glob("*/1/**/*") if path.is_file()}
    revision = compute_cache_key([config.SerializeToString(deterministic=True) for config in configs], files)
    for config in configs:
        if any(config.name == endpoint.model for endpoint in protocol.ENDPOINTS):
            config.parameters[_REVISION_PARAMETER].string_value = revision
