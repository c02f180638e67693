from dataclasses import replace

import pytest

from facejury.audit.dataset import Sample
from facejury_build.data import splits
from facejury_build.data.splits import Split, SplitName


def compute_fingerprint(sample, face_size=64):
    return Split(SplitName.TRAIN, [sample], face_size).fingerprint


@pytest.fixture
def sample(tmp_path):
    (tmp_path / "image.png").write_bytes(b"image")
    return Sample(tmp_path / "image.png", is_fake=True)


@pytest.mark.parametrize(
    "change", [{"is_fake": False}, {"family": "gan"}, {"group": "b"}, {"source": "webcam"}], ids=str
)
def test_fingerprint_depends_on_labels(sample, change):
    assert compute_fingerprint(replace(sample, **change)) != compute_fingerprint(sample)


def test_fingerprint_depends_on_image_content(sample):
    original = compute_fingerprint(sample)
    sample.path.write_bytes(b"other image")
    assert compute_fingerprint(sample) != original


def test_fingerprint_depends_on_face_size(sample):
    assert compute_fingerprint(sample, 64) != compute_fingerprint(sample, 128)


def test_fingerprint_depends_on_preprocessing(sample, monkeypatch):
    original = compute_fingerprint(sample)
    monkeypatch.setattr(splits, "get_preprocessing_version", lambda: "edited")
    assert compute_fingerprint(sample) != original


def test_fingerprint_ignores_image_path(sample, tmp_path):
    original = compute_fingerprint(sample)
    assert compute_fingerprint(replace(sample, path=sample.path.rename(tmp_path / "moved.png"))) == original
