"""The build cache. It stores weights and scores, never images."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from facejury._utils.cache_key import compute_cache_key
from facejury_build.files import hold_lock, write_atomically


class EntryKind(StrEnum):
    """A kind of cache entry. The value is the name of its subdirectory."""

    CHECKPOINT = "runs"
    GRAPH = "graphs"
    INT8_GRAPH = "int8"
    SCORES = "scores"
    WEIGHTS = "weights"


class _Dependencies(NamedTuple):
    modules: list[str]
    libraries: list[str]


# The code that computes each kind of entry. Preprocessing code counts through `Split.fingerprint`.
_DEPENDENCIES = {
    EntryKind.CHECKPOINT: _Dependencies(modules=[], libraries=[]),  # keyed by the weights entries that it produces
    EntryKind.WEIGHTS: _Dependencies(
        modules=[
            "facejury_build.backbones",
            "facejury_build.data.faces",
            "facejury_build.detectors",
            "facejury_build.training",
        ],
        libraries=["diffusers", "numpy", "timm", "torch"],
    ),
    EntryKind.GRAPH: _Dependencies(
        modules=["facejury_build.detectors", "facejury_build.graphs", "facejury_build.pipeline.artifacts"],
        libraries=["onnx", "onnx-ir", "onnxscript", "timm", "torch"],
    ),
    EntryKind.INT8_GRAPH: _Dependencies(
        modules=["facejury_build.data.splits", "facejury_build.graphs"],
        libraries=["nncf", "numpy", "onnx", "onnxruntime"],
    ),
    EntryKind.SCORES: _Dependencies(
        modules=[
            "facejury.inference.ensemble",
            "facejury.inference.openvino_backend",
            "facejury_build.data.splits",
            "facejury_build.pipeline.cross_fitting",
        ],
        libraries=["openvino"],
    ),
}


class Cache:
    """A directory of entries, each keyed by its inputs and by the code that computes it."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def get_path(self, kind: EntryKind, *inputs: Any) -> Path:
        """Return the path of an entry, which may not exist yet. `inputs` are as for `compute_cache_key`."""
        modules, libraries = _DEPENDENCIES[kind]
        directory = self._directory / kind
        directory.mkdir(parents=True, exist_ok=True)
        return directory / compute_cache_key(*inputs, modules=modules, libraries=libraries)[:32]


def lock_entry(path: Path) -> AbstractContextManager[None]:
    """Exclude other builds from the cache entry at `path`."""
    return hold_lock(path.with_suffix(".lock"))


def read_or_create_entry(path: Path, create_content: Callable[[], bytes]) -> bytes:
    """Read the cache entry at `path`. If it is missing, one build creates it while the others wait."""
    with lock_entry(path):
        if not path.exists():
            write_atomically(path, create_content())
    return path.read_bytes()
