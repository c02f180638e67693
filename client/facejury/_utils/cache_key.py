"""The key function of every cache: build artifacts, audit scores and TensorRT engines."""

import dataclasses
import hashlib
import importlib.metadata
import importlib.util
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel


def compute_cache_key(*inputs: Any, modules: Iterable[str] = (), libraries: Iterable[str] = ()) -> str:
    """Return a SHA-256 hex digest of everything that determines a cached result.

    `inputs` are JSON values, dataclasses and pydantic models, in which `bytes` and `Path` values count by content.
    `modules` names the modules or packages that compute the result; they count by their source.
    `libraries` names installed distributions; they count by their version.
    """
    sources = {name: _hash_source(name) for name in modules}
    versions = {name: importlib.metadata.version(name) for name in libraries}
    return hashlib.sha256(json.dumps([inputs, sources, versions], sort_keys=True, default=_encode).encode()).hexdigest()


def _encode(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"sha256": hashlib.sha256(value).hexdigest()}
    if isinstance(value, Path):
        with value.open("rb") as file:
            return {"sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    if isinstance(value, BaseModel):
        return value.model_dump()
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


@cache
def _hash_source(module_name: str) -> str:
    spec = importlib.util.find_spec(module_name)
    if not (spec and spec.origin):
        raise ModuleNotFoundError(f"No module named {module_name!r}", name=module_name)
    path = Path(spec.origin)
    return compute_cache_key(sorted(path.parent.rglob("*.py")) if spec.submodule_search_locations else [path])
