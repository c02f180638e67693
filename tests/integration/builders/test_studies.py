"""Each study, on a release built from the synthetic dataset."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import study
from facejury.release import Release
from facejury_build.cache import Cache
from facejury_build.detectors.mobile import Mobile
from facejury_build.jurors import load_detector
from facejury_build.studies import adversarial, families, fusers, inverted, selection, shortcuts, sources
from facejury_build.studies.context import StudyContext
from facejury_build.training import trainer


@pytest.fixture(scope="module")
def context(built, tmp_path_factory):
    directory = tmp_path_factory.mktemp("studies")
    return StudyContext.load(Release.open(built / "releases/current"), built / "photos", Cache(directory), directory)


@pytest.fixture
def training_runs(monkeypatch):
    """Replace training with a stub, and return the list of each run's samples."""
    runs = []

    def record_samples(objectives, training_set, *arguments):
        runs.append([face.sample for face in (*training_set.fake_faces, *training_set.real_sampler.faces)])
        return []

    monkeypatch.setattr(trainer, "train", record_samples)
    monkeypatch.setattr(Mobile, "load_pretrained", lambda detector: None)
    return runs


def test_every_fuser_separates_the_synthetic_fakes(context):
    results = fusers.run_study(context)
    assert len(results) == 7
    for label, row in results.items():
        assert list(row) == ["dev", "a", "b"]
        assert min(row.values()) > 60, label


def test_refitted_forest_recovers_from_an_inverted_detector(context):
    results = inverted.run_study(context)
    assert results["meso"]["not refitted"] < results["meso"]["refitted"]
    assert results["meso"]["refitted"] == pytest.approx(results["(none)"]["refitted"], abs=2)


def test_selection_saves_a_plot(context):
    selection.run_study(context)
    assert (context.output_directory / selection.PLOT_FILE).exists()


def test_each_family_is_held_out_of_one_training_run(context, training_runs):
    assert list(families.run_study(context)) == ["with all", "without a", "without b"]
    trained_families = [{sample.family for sample in samples} for samples in training_runs]
    assert trained_families == [{"genuine", "a", "b"}, {"genuine", "b"}, {"genuine", "a"}]


def test_each_source_is_held_out_of_one_training_run(built, context, training_runs, tmp_path):
    paths = sorted((built / "photos").rglob("*.png"))
    rows = [
        f"{path},{'real' if 'Real' in path.parts else 'fake'},{'xy'[index % 2]}" for index, path in enumerate(paths)
    ]
    (tmp_path / "manifest.csv").write_text("\n".join(["path,label,source", *rows, *rows]))

    results = sources.run_study(StudyContext.load(context.release, tmp_path, Cache(tmp_path), tmp_path))

    assert list(results) == ["x", "y"]
    assert [{sample.source for sample in samples} for samples in training_runs] == [{"x", "y"}, {"y"}, {"x"}]


def test_shortcuts_detects_blur_that_correlates_with_the_label(context, monkeypatch):
    blurred_crops = ndimage.gaussian_filter(context.crops, (0, 1, 1, 0))
    crops = np.where(context.is_fake[:, None, None, None], blurred_crops, context.crops)
    monkeypatch.setattr(shortcuts, "_TRAINING_CROP_COUNT", 120)
    monkeypatch.setattr(context, "crops", np.tile(crops, (4, 1, 1, 1)))
    monkeypatch.setattr(context, "is_fake", np.tile(context.is_fake, 4))

    results = shortcuts.run_study(context)

    assert results["dev"]["sharpness"] > 95
    assert results["training batches of meso"]["sharpness"] < 80


def test_pgd_lowers_the_score_within_the_pixel_budget(context):
    detector = load_detector(context.release, "meso")
    crops = torch.from_numpy(context.crops[context.is_fake][:8])

    perturbed = adversarial.perturb_crops(crops, [detector], adversarial.ATTACKS["PGD"])

    assert np.abs(perturbed.astype(int) - crops.numpy()).max() == 2
    assert (detector(torch.from_numpy(perturbed)) < detector(crops)).all()


def test_command_prints_the_result_table(built, tmp_path, capsys):
    options = [f"--data={built / 'photos'}", f"--release={built / 'releases/current'}", f"--cache={tmp_path}"]
    assert study.main(["adversarial", *options]) == 0
    assert "PGD on all" in capsys.readouterr().out
