"""Builds and caches the TensorRT engines of a repository."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple, Self

from facejury._utils.cache_key import compute_cache_key
from facejury._utils.files import get_cache_directory
from facejury.errors import InvalidRelease, MissingDependency
from facejury.model_config import compiler
from facejury.model_config.gpu import check_driver, list_gpus
from facejury.model_config.repository import Repository

GRAPH_FILE, ENGINE_FILE = "model.onnx", "model.plan"
CACHE_VARIABLE = "FACEJURY_ENGINE_CACHE"
_LAYER_COUNT_FILE, _TIMING_CACHE_FILE = "layer-count", "timing.cache"


def can_build_engines() -> bool:
    """Return whether TensorRT and a GPU are present. `EngineBuilder` also checks that they work."""
    return bool(_find_library() and list_gpus())


class EnginePlatform(NamedTuple):
    """What an engine is valid for, apart from its graph."""

    library: str
    version: str
    gpus: str

    @classmethod
    def detect(cls) -> Self:
        """Return this machine's platform, or raise `MissingDependency` with the cause in one line."""
        hint = "Run the GPU image with a GPU, or build with --no-engines and let that image compile them."
        if not (library := _find_library()):
            raise MissingDependency(f"Engines need TensorRT's Python package, which is not installed here. {hint}")
        if not (gpus := list_gpus()):
            raise MissingDependency(f"Engines need an NVIDIA GPU, and nvidia-smi shows none. {hint}")
        check_driver()
        return cls(library, _read_version(library), "; ".join(gpus))

    @classmethod
    def create_rtx(cls) -> Self:
        """Return TensorRT-RTX for the T4's architecture. It needs no GPU, but Triton can't load its engines."""
        return cls(compiler.RTX_LIBRARY, _read_version(compiler.RTX_LIBRARY), "SM75")


class EngineBuilder:
    """Builds engines for `platform` (default: this machine), and caches them by platform, graph and compiler source."""

    def __init__(self, platform: EnginePlatform | None = None) -> None:
        self._platform = platform or EnginePlatform.detect()
        cache_root = Path(os.environ.get(CACHE_VARIABLE) or get_cache_directory() / "engines")
        self._cache_directory = cache_root / re.sub(r"\W+", "-", " ".join(self._platform))

    def install_engines(self, repository: Repository) -> dict[str, int]:
        """Write an engine into every TensorRT model. Return each one's layer count, which is 0 if unknown."""
        layer_counts = {}
        for name, config in repository.configs.items():
            if config.backend == "tensorrt":
                graph_path = repository.root / name / "1" / GRAPH_FILE
                if not graph_path.exists():
                    raise InvalidRelease(f"{name} has no graph. Run build_all.py --target tensorrt --no-engines.")
                if not any(group.profile for group in config.instance_group):
                    raise InvalidRelease(
                        f"An older facejury generated {name}, and FIL can't load that repository. "
                        "Run build_all.py --release RELEASE --target tensorrt --no-engines --output REPOSITORY."
                    )
                key = compute_cache_key(self._platform, graph_path, modules=[compiler.__name__])
                if not (entry_directory := self._cache_directory / key).exists():
                    self._build_engine(name, graph_path, entry_directory)
                shutil.copyfile(entry_directory / ENGINE_FILE, graph_path.with_name(ENGINE_FILE))
                layer_counts[name] = int((entry_directory / _LAYER_COUNT_FILE).read_text())
        return layer_counts

    def _build_engine(self, model_name: str, graph_path: Path, entry_directory: Path) -> None:
        """Compile in a child process, so that the launcher survives a crash in TensorRT and holds no GPU memory."""
        print(f"Compiling {model_name} for {self._platform.gpus}", file=sys.stderr)
        self._cache_directory.mkdir(parents=True, exist_ok=True)
        shared_timings = self._cache_directory / _TIMING_CACHE_FILE
        with tempfile.TemporaryDirectory(dir=self._cache_directory) as temporary_directory:
            (output_directory := Path(temporary_directory, "entry")).mkdir()
            timings = output_directory / _TIMING_CACHE_FILE
            timings.write_bytes(shared_timings.read_bytes() if shared_timings.exists() else b"")
            paths = graph_path, output_directory / ENGINE_FILE, timings
            result = _run_python("-m", compiler.__name__, self._platform.library, *map(str, paths))
            if result.returncode:
                raise compiler.CompilationError(f"TensorRT can't compile {model_name}: {_describe_failure(result)}")
            layer_count = result.stdout.split()[-1]
            (output_directory / _LAYER_COUNT_FILE).write_text(layer_count)
            timings.replace(shared_timings)
            try:
                output_directory.rename(entry_directory)
            except OSError:
                if not entry_directory.exists():  # otherwise, a server that shares the cache finished first
                    raise
        print(f"Compiled {model_name}: {int(layer_count) or 'an unknown number of'} layers", file=sys.stderr)


def _find_library() -> str | None:
    return next(filter(importlib.util.find_spec, compiler.TENSORRT_LIBRARIES), None)


def _read_version(library: str) -> str:
    result = _run_python("-c", f"import {library}; print({library}.__version__)")
    if result.returncode:
        raise MissingDependency(f"Can't import {library}: {_describe_failure(result)}")
    return result.stdout.strip()


def _run_python(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-P", *arguments], capture_output=True, text=True, errors="replace")


def _describe_failure(result: subprocess.CompletedProcess[str]) -> str:
    return result.stderr.strip().rpartition("\n")[2] or f"the process exited with status {result.returncode}"
