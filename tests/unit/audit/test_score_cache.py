"""Invalidation by a change of source code needs a new process, so it is in integration/test_audit.py."""

import ast
import importlib.metadata
import importlib.util
from pathlib import Path

import pytest

from facejury import Decision, Verdict
from facejury.audit import score_cache
from facejury.inference.face_detection import get_model_path
from facejury.release import Release
from support.helpers import CHECKOUT


@pytest.fixture
def is_cache_hit(release, tmp_path, monkeypatch):
    """Cache one verdict, and return a function that reports whether a new `Scorer` reuses it."""
    checked_photos = []

    class RecordingPipeline:
        def __init__(self, release):
            self.manifest = release.manifest

        def check(self, photo):
            checked_photos.append(photo)
            return Verdict(decision=Decision.UNSCORABLE, release=self.manifest.name, sha256=None)

    def look_up(release=release, photo=b"photo"):
        checked_photos.clear()
        with score_cache.Scorer(release, tmp_path / "cache") as scorer:
            scorer.get_verdict(photo)
        return not checked_photos

    monkeypatch.setattr(score_cache, "InferencePipeline", RecordingPipeline)
    assert not look_up()
    return look_up


def test_unchanged_inputs_hit_the_cache(is_cache_hit):
    assert is_cache_hit()


def test_another_photo_misses_the_cache(is_cache_hit):
    assert not is_cache_hit(photo=b"another photo")


def test_another_release_misses_the_cache(is_cache_hit):
    assert not is_cache_hit(Release.open(CHECKOUT / "tests/data/release-format-1"))


@pytest.mark.parametrize(("appended_bytes", "expected"), [(b"", True), (b"\0", False)])
def test_face_detector_file_is_keyed_by_content(is_cache_hit, tmp_path, monkeypatch, appended_bytes, expected):
    (tmp_path / get_model_path().name).write_bytes(get_model_path().read_bytes() + appended_bytes)
    monkeypatch.setenv("FACEJURY_YUNET", str(tmp_path))
    assert is_cache_hit() == expected


@pytest.mark.parametrize("library", ["numpy", "openvino", "pillow", "pillow-heif", "treelite"])
def test_library_upgrade_invalidates_the_cache(is_cache_hit, monkeypatch, library):
    get_version = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "9999" if name == library else get_version(name))
    assert not is_cache_hit()


@pytest.mark.parametrize("module", score_cache.PREPROCESSING_MODULES)
def test_preprocessing_key_covers_every_imported_inference_module(module):
    tree = ast.parse(Path(importlib.util.find_spec(module).origin).read_text())
    names = [
        f"{node.module}.{alias.name}"
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    ]
    imported_modules = {".".join(name.split(".")[:3]) for name in names if name.startswith("facejury.inference.")}
    assert imported_modules <= set(score_cache.PREPROCESSING_MODULES)
