"""The releases that ship with facejury: `default`, whole, and `accurate`, as a thin release.

A thin release omits what is stored elsewhere: files that the default release also has, and CLIP's tensors, each of
which is replaced by its hash. Restoring it copies bytes and computes nothing, so the manifest's hashes hold.
"""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import onnx

from facejury.errors import InvalidRelease
from facejury.release import DEFAULT_RELEASE, Manifest, Release
from facejury_build.backbones import load_clip_weights

THIN_RELEASE = Path(__file__).parents[1] / "accurate_release"
_THIN_RECIPE = "accurate"


def ship_release(release: Release) -> None:
    is_thin = release.manifest.recipe == _THIN_RECIPE
    shipped, directory = (strip_release(release), THIN_RELEASE) if is_thin else (release, DEFAULT_RELEASE)
    shutil.rmtree(directory, ignore_errors=True)
    shipped.write(directory)


def open_release(directory: Path) -> Release:
    """Open a release, restoring it first if it is the thin one."""
    return restore_release(directory) if directory == THIN_RELEASE else Release.open(directory)


def strip_release(release: Release) -> Release:
    default_hashes, clip_tensors = Manifest.read(DEFAULT_RELEASE).files, _index_clip_tensors()
    files = {
        name: content
        for name, content in release.files.items()
        if release.manifest.files[name] != default_hashes.get(name)
    }
    for name in files.keys() & _list_graphs(release.manifest):
        model = onnx.load_from_string(files[name])
        for tensor in model.graph.initializer:
            if (digest := _compute_sha256(tensor.raw_data)) in clip_tensors:
                tensor.ClearField("raw_data")
                tensor.external_data.add(key="sha256", value=digest)
        files[name] = model.SerializeToString()
    return Release(release.manifest, files)


def restore_release(directory: Path) -> Release:
    """Invert `strip_release` for the thin release in `directory`, and verify every hash."""
    manifest, files, clip_tensors = Manifest.read(directory), {}, _index_clip_tensors()
    for name, expected_sha256 in manifest.files.items():
        path = directory / name if (directory / name).exists() else DEFAULT_RELEASE / name
        files[name] = path.read_bytes() if path.exists() else b""
        if name in _list_graphs(manifest):
            model = onnx.load_from_string(files[name])
            for tensor in model.graph.initializer:
                if tensor.external_data:
                    tensor.raw_data = clip_tensors.get(tensor.external_data.pop().value, b"")
            files[name] = model.SerializeToString()
        if _compute_sha256(files[name]) != expected_sha256:
            raise InvalidRelease(f"{path} is not the file that release {manifest.name} needs. Reinstall facejury.")
    return Release(manifest, files)


def _list_graphs(manifest: Manifest) -> set[str]:
    return {name for spec in manifest.detectors.values() for name in (spec.graph, spec.cpu_graph)}


def _index_clip_tensors() -> dict[str, bytes]:
    """Map hashes to CLIP's weight matrices in FP16, the form in which graphs store them."""
    tensors = (weight.astype(np.float16).tobytes() for weight in load_clip_weights().values() if weight.ndim > 1)
    return {_compute_sha256(tensor): tensor for tensor in tensors}


def _compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
