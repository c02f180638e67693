"""Distillation, cross-fitting and the thin release. These download CLIP from Hugging Face."""

import csv
import shutil

import pytest

from facejury import InvalidRelease
from facejury.release import Release
from facejury_build.backbones import load_clip_weights
from facejury_build.errors import BuildError
from facejury_build.pipeline import shipping
from facejury_build.recipe import Recipe
from facejury_build.training import trainer
from support.synthetic_dataset import run_build

RECIPE = """
face_size = 64
fusion = { forest = "paper", source_folds = 2 }
thresholds = { review_rate = 0.2, reject_rate = 0.1 }
teacher = { network = "clip", options = { depth = 1, size = 32 }, training = { steps = 30, batch = 8 } }
detectors.clip = "teacher"
detectors.meso = { network = "mesonet", options.size = 32, teacher = true, training = { steps = 20, batch = 8 } }
"""
SOURCES = {"s0", "s1", "s2", "s3"}


@pytest.fixture(scope="module", autouse=True)
def require_clip():
    try:
        load_clip_weights()
    except BuildError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def build(built, tmp_path_factory):
    """The release built from `RECIPE` on four sources, and the sources that each training run saw."""
    directory, seen_sources, train = tmp_path_factory.mktemp("accurate"), [], trainer.train
    (directory / "recipe.toml").write_text(RECIPE)
    with (directory / "manifest.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "source", "split"])
        for index, path in enumerate(sorted((built / "photos").rglob("*.png"))):
            writer.writerow([path, int("fake" in path.parts), f"s{index % 4}", "train" if index % 5 else "dev"])

    def record_sources(objectives, training_set, *arguments):
        faces = (*training_set.fake_faces, *training_set.real_sampler.faces)
        seen_sources.append({face.sample.source for face in faces})
        return train(objectives, training_set, *arguments)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(trainer, "train", record_sources)
        result = run_build(directory, "--recipe", "recipe.toml", "--data", "manifest.csv")
    assert result.exit_code == 0, result.stderr
    return Release.open(directory / "releases/current"), seen_sources


def test_teacher_and_student_are_trained_once_with_all_sources_and_once_without_each_fold(build):
    _, seen_sources = build
    assert seen_sources[::2] == seen_sources[1::2]
    all_sources, first, second = seen_sources[::2]
    assert all_sources == first | second == SOURCES
    assert first.isdisjoint(second)


def test_forest_is_fitted_on_every_left_out_training_face(build):
    metrics = build[0].manifest.figures["left_out"]
    assert metrics["genuine"] + metrics["forged"] == 144
    assert metrics["auc_by_detector"]["clip"] > 80


def test_thin_release_omits_the_backbone_and_restores_exactly(build, tmp_path):
    release, _ = build
    (thin_release := shipping.strip_release(release)).write(tmp_path)
    assert len(thin_release.files["clip.onnx"]) < len(release.files["clip.onnx"]) / 10
    assert shipping.restore_release(tmp_path) == release


def test_shipped_release_restores_and_matches_its_recipe():
    manifest = shipping.open_release(shipping.THIN_RELEASE).manifest
    assert manifest.recipe_sha256 == Recipe.load("accurate").compute_digest()


def test_damaged_thin_release_is_refused(tmp_path):
    shutil.copytree(shipping.THIN_RELEASE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "forest.tl").write_bytes(b"damaged")
    with pytest.raises(InvalidRelease, match=r"forest\.tl is not the file"):
        shipping.restore_release(tmp_path)
