"""End-to-end tests of `build_all.py`."""

import contextlib
import itertools
import os
import shutil
import sys
from pathlib import Path

import filelock
import onnx
import pytest
import torch
from onnx import numpy_helper

from facejury import Client
from facejury.audit.dataset import read_dataset
from facejury.model_config.repository import Repository
from facejury.release import Release
from facejury_build.data import splits
from facejury_build.data.faces import find_faces
from facejury_build.data.splits import Split, SplitName
from facejury_build.detectors.registry import NETWORKS
from facejury_build.jurors import load_detector
from facejury_build.pipeline import targets, validation
from facejury_build.pipeline.store import ReleaseStore
from facejury_build.pipeline.synthetic import SyntheticSplit
from facejury_build.recipe import TrainingConfig
from facejury_build.training import loop, trainer
from facejury_build.training.objectives import Objective
from facejury_build.training.sampler import TrainingSet
from support.helpers import CHECKOUT, run_process
from support.synthetic_dataset import IMPORT_RECIPE, REAL_ONLY_RECIPE, run_build

FORMAT_1_RELEASE = CHECKOUT / "tests/data/release-format-1"
PAPER_ARGUMENTS = ("--recipe", "paper", "--data", "photos", "--checkpoints", ".")


class TrainingStarted(BaseException):
    """Raised instead of training, with the checkpoint path. `run_command` would catch an `Exception`."""


class Killed(BaseException):
    pass


def read_current_manifest(directory):
    """Return the current release's manifest, after checking that the repository has the same one."""
    manifest = Release.open(directory / "releases/current").manifest
    assert Repository.open(directory / "output").manifest == manifest
    return manifest


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def is_locked(lock_path):
    try:
        with filelock.FileLock(lock_path, blocking=False):
            return False
    except filelock.Timeout:
        return True


def write_manifest(directory, **overrides):
    """List the synthetic images in `directory/manifest.csv`. Each override maps a sample to that column's value."""
    columns = {"path": lambda sample: sample.path, "label": lambda sample: int(sample.is_fake), **overrides}
    rows = [[get_value(sample) for get_value in columns.values()] for sample in read_dataset(directory / "photos")]
    (directory / "manifest.csv").write_text("\n".join(",".join(map(str, row)) for row in [columns, *rows]))


@pytest.fixture(scope="module")
def built_with_import(built, tmp_path_factory):
    """A copy of `built` in which `mine.toml` has been built too."""
    directory = shutil.copytree(built, tmp_path_factory.mktemp("import") / "workspace", symlinks=True)
    assert run_build(directory, "--recipe", "mine.toml").exit_code == 0
    return directory


@pytest.fixture
def workspace(built, tmp_path):
    return shutil.copytree(built, tmp_path / "workspace", symlinks=True)


@pytest.fixture
def import_workspace(built_with_import, tmp_path):
    return shutil.copytree(built_with_import, tmp_path / "workspace", symlinks=True)


@pytest.fixture
def training_disabled(monkeypatch):
    def raise_training_started(objectives, training_set, config, checkpoint_path, distinct_batch_count):
        raise TrainingStarted(checkpoint_path)

    monkeypatch.setattr(trainer, "train", raise_training_started)


def test_release_records_terms(built):
    assert read_current_manifest(built).format_terms() == ["dct, meso, forest: Toy terms."]


def test_release_meets_operating_points_on_dev(built):
    dev_metrics = read_current_manifest(built).figures["dev"]
    assert dev_metrics["genuine_stopped"] <= 20
    assert dev_metrics["genuine_rejected"] <= 10


def test_release_separates_real_from_fake(built):
    with Client.local(built / "releases/current") as client:
        assert client.face_size == 64
        assert client.check(built / "photos/Real/0.png").score < 0.5 < client.check(built / "photos/fake/a/0.png").score


def test_real_only_dataset_builds_release(workspace):
    (workspace / "real.toml").write_text(REAL_ONLY_RECIPE)
    assert run_build(workspace, "--recipe", "real.toml", "--data", "photos/Real").exit_code == 0
    dev_metrics = read_current_manifest(workspace).figures["dev"]
    assert dev_metrics["genuine"] == dev_metrics["forged"] > 0
    assert dev_metrics["auc"] > 50


def test_synthetic_split_preprocesses_each_image_once(built, monkeypatch):
    real_samples = [sample for sample in read_dataset(built / "photos") if not sample.is_fake][:3]
    preprocessed_samples, preprocess_samples = [], splits.preprocess_samples

    def record_samples(samples, *arguments):
        preprocessed_samples.extend(samples)
        return preprocess_samples(samples, *arguments)

    monkeypatch.setattr(splits, "preprocess_samples", record_samples)
    crops = SyntheticSplit(Split(SplitName.DEV, real_samples, 64), with_reconstructions=False).load_crops()
    assert len({crop.tobytes() for crop in crops}) == 6
    assert preprocessed_samples == real_samples


def test_unseen_split_is_measured(workspace, training_disabled):
    write_manifest(workspace, split=lambda sample: "unseen" if int(sample.path.stem) < 5 else "dev")
    assert run_build(workspace, "--recipe", "toy.toml", "--data", "manifest.csv").exit_code == 0
    unseen_metrics = read_current_manifest(workspace).figures["unseen"]
    assert (unseen_metrics["genuine"], unseen_metrics["forged"]) == (5, 10)
    assert unseen_metrics["auc"] > 90


def test_weights_are_reused_from_previous_release(workspace, training_disabled):
    original_manifest = read_current_manifest(workspace)
    shutil.rmtree(workspace / "cache")
    assert run_build(workspace, "--recipe", "toy.toml").exit_code == 0
    assert read_current_manifest(workspace) == original_manifest


def test_weights_are_reused_from_format_1_release(workspace, training_disabled):
    old_release = Release.open(FORMAT_1_RELEASE)
    ReleaseStore(workspace / "releases").publish(old_release)
    assert run_build(workspace, "--recipe", "toy.toml").exit_code == 0
    manifest = read_current_manifest(workspace)
    assert manifest.recipe_sha256 == old_release.manifest.recipe_sha256
    for name in ("dct.onnx", "meso.onnx", "meso.int8.onnx"):
        assert manifest.files[name] == old_release.manifest.files[name]


def test_fine_tuning_starts_from_the_weights_of_an_earlier_release(workspace, monkeypatch):
    def report_initial_weights(objectives, *arguments):
        raise TrainingStarted(objectives[0].detector.state_dict())

    monkeypatch.setattr(trainer, "train", report_initial_weights)
    (workspace / "tuned.toml").write_text('extends = "toy.toml"\ndetectors.meso.fine_tuning.steps = 2')
    with pytest.raises(TrainingStarted) as exception_info:
        run_build(workspace, "--recipe", "tuned.toml")
    expected = load_detector(Release.open(workspace / "releases/current"), "meso").state_dict()
    torch.testing.assert_close(exception_info.value.args[0], expected)


def test_train_flag_disables_weight_reuse(workspace, training_disabled):
    shutil.rmtree(workspace / "cache")
    with pytest.raises(TrainingStarted):
        run_build(workspace, "--recipe", "toy.toml", "--train")


def test_train_flag_reuses_cached_run_on_unchanged_data(workspace, training_disabled):
    write_manifest(workspace, source=lambda sample: sample.source)
    assert run_build(workspace, "--recipe", "toy.toml", "--data", "manifest.csv", "--train").exit_code == 0


def test_changed_family_starts_new_training_run(workspace, training_disabled):
    write_manifest(workspace, source=lambda sample: sample.source, family=lambda sample: "gan")
    with pytest.raises(TrainingStarted) as exception_info:
        run_build(workspace, "--recipe", "toy.toml", "--data", "manifest.csv", "--train")
    [checkpoint_path] = exception_info.value.args
    assert not checkpoint_path.exists()


def test_training_data_of_every_detector_is_validated_before_training(workspace, training_disabled):
    write_manifest(workspace, split=lambda sample: "dev" if sample.is_fake else "train")
    (workspace / "blended.toml").write_text('extends = "toy.toml"\ndetectors.dct.training.forgeries.blended = 1.0')
    result = run_build(workspace, "--recipe", "blended.toml", "--data", "manifest.csv", "--train")
    assert result.exit_code == 2
    assert "train split" in result.stderr


def test_checkpoint_is_locked_during_training(workspace, monkeypatch):
    def check_lock(objectives, training_set, config, checkpoint_path, distinct_batch_count):
        assert is_locked(checkpoint_path.parent.with_suffix(".lock"))
        raise TrainingStarted(checkpoint_path)

    monkeypatch.setattr(trainer, "train", check_lock)
    shutil.rmtree(workspace / "cache")
    with pytest.raises(TrainingStarted):
        run_build(workspace, "--recipe", "toy.toml", "--train")


def test_store_is_locked_during_compilation(tmp_path, monkeypatch):
    lock_states = []
    monkeypatch.setattr(
        targets, "InferencePipeline", lambda _: lock_states.append(is_locked(tmp_path / "releases/.lock"))
    )
    assert run_build(tmp_path, "--release", FORMAT_1_RELEASE).exit_code == 0
    assert lock_states == [True]


def test_resumed_training_matches_uninterrupted_training(built, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    training_set = TrainingSet(find_faces(read_dataset(built / "photos")[::10], 64), 64)

    def run_training(checkpoint_name, max_step_count=None):
        torch.manual_seed(0)
        detector = NETWORKS["mesonet"](size=32)
        progress = loop.train(
            [Objective(detector)], training_set, TrainingConfig(steps=6, batch=4), tmp_path / checkpoint_name
        )
        return [step for step, _ in itertools.islice(progress, max_step_count)], detector.state_dict()

    _, expected_weights = run_training("uninterrupted")
    assert run_training("interrupted", 4)[0] == [1, 2, 3, 4]
    resumed_steps, resumed_weights = run_training("interrupted")
    assert resumed_steps == [5, 6]
    torch.testing.assert_close(resumed_weights, expected_weights)


def test_imported_detector_joins_ensemble(built_with_import):
    manifest = read_current_manifest(built_with_import)
    assert list(manifest.detectors) == ["dct", "meso", "mine"]
    assert manifest.figures["dev"]["auc_by_detector"]["mine"] > 95
    assert "mine: My terms." in manifest.format_terms()


def test_only_new_detector_is_scored(workspace, training_disabled, monkeypatch):
    graph_counts, create_ensemble = [], splits.DetectorEnsemble

    def record_graph_count(graphs, face_size):
        graph_counts.append(len(graphs))
        return create_ensemble(graphs, face_size)

    monkeypatch.setattr(splits, "DetectorEnsemble", record_graph_count)
    assert run_build(workspace, "--recipe", "mine.toml").exit_code == 0
    assert graph_counts == [1]


def test_changed_external_weights_are_imported_again(workspace):
    model = onnx.load(workspace / "mine.onnx")
    [gain] = [tensor for tensor in model.graph.initializer if numpy_helper.to_array(tensor).tolist() == 10]
    onnx.save(
        model, workspace / "mine.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0
    )
    assert run_build(workspace, "--recipe", "mine.toml").exit_code == 0
    (workspace / gain.name).write_bytes(torch.tensor(-10.0).numpy().tobytes())
    assert "mine has inverted polarity" in run_build(workspace, "--recipe", "mine.toml").stderr


def test_rollback_restores_previous_release_and_repository(built, import_workspace):
    arguments = ("--release", "releases/current", "--target=tensorrt", "--no-engines")
    assert run_build(import_workspace, *arguments).exit_code == 0
    assert run_build(import_workspace, "--rollback").exit_code == 0
    assert read_current_manifest(import_workspace) == read_current_manifest(built)
    assert read_files(import_workspace / "output") == read_files(built / "output")
    assert "no earlier release" in run_build(import_workspace, "--rollback").stderr


def test_build_succeeds_after_old_release_is_deleted(built, import_workspace):
    shutil.rmtree(import_workspace / "releases" / read_current_manifest(built).name)
    assert run_build(import_workspace).exit_code == 0
    assert read_current_manifest(import_workspace) == Release.open().manifest


@pytest.mark.parametrize(
    ("replacement", "warning"),
    [
        (("index = 1", "index = 0"), "mine has inverted polarity"),
        (("mean = [0.5, 0.5, 0.5]", "scale = 1e30"), "mine is no better than chance"),
    ],
)
def test_weak_detector_produces_warning(workspace, replacement, warning):
    (workspace / "mine.toml").write_text(IMPORT_RECIPE.replace(*replacement))
    result = run_build(workspace, "--recipe", "mine.toml")
    assert result.exit_code == 0
    assert warning in result.stderr


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (('"softmax"', '"none"'), "detectors.mine.activation: expected scores from 0 to 1"),
        (("size = 32", "size = 48"), "detectors.mine: size and layout give [3, 48, 48]"),
        (("index = 1", "index = 2"), "detectors.mine.index: expected less than 2"),
        (("index = 1", 'index = 1\noutput = "odds"'), "detectors.mine.output: expected one of"),
        (('"mine.onnx"', '"toy.toml"'), "detectors.mine.onnx: expected an ONNX model"),
        (('"mine.onnx"', '"missing.onnx"'), "Can't read the ONNX file"),
        (("[detectors", "floors.gain_over_best_detector = 50\n[detectors"), "below floors.gain_over_best_detector"),
        (("[detectors", "data.family_weights.swop = 2\n[detectors"), "data.family_weights.swop: expected a family"),
        (("[detectors", "thresholds.reject_rate = 0.001\n[detectors"), "at least 1,000"),
    ],
)
def test_failed_build_reports_cause_and_publishes_nothing(built_with_import, import_workspace, replacement, message):
    (import_workspace / "mine.toml").write_text(IMPORT_RECIPE.replace(*replacement))
    result = run_build(import_workspace, "--recipe", "mine.toml")
    assert result.exit_code == 2
    assert message in result.stderr
    for name in ("output", "releases"):
        assert read_files(import_workspace / name) == read_files(built_with_import / name)


@pytest.mark.parametrize("tolerance_name", ["FP16_TOLERANCE", "INT8_TOLERANCE", "FP32_TOLERANCE"])
def test_graph_that_differs_from_its_source_is_not_published(import_workspace, monkeypatch, tolerance_name):
    original_manifest = read_current_manifest(import_workspace)
    monkeypatch.setattr(validation, tolerance_name, 1e-12)
    result = run_build(import_workspace, "--recipe", "toy.toml")
    assert result.exit_code == 2
    assert "differs from its source" in result.stderr
    assert read_current_manifest(import_workspace) == original_manifest


def test_build_killed_at_any_rename_leaves_complete_release(built, tmp_path, monkeypatch):
    def kill_at_limit(rename):
        def rename_or_kill(*arguments):
            if next(rename_counter) >= rename_limit:
                raise Killed
            return rename(*arguments)

        return rename_or_kill

    old_name, new_name = read_current_manifest(built).name, Release.open().manifest.name
    for method_name in ("rename", "replace"):
        monkeypatch.setattr(Path, method_name, kill_at_limit(getattr(Path, method_name)))
    monkeypatch.setattr(targets, "InferencePipeline", lambda release: None)
    for rename_limit in itertools.count():
        rename_counter, directory = itertools.count(), tmp_path / f"attempt-{rename_limit}"
        for name in ("output", "releases"):
            shutil.copytree(built / name, directory / name, symlinks=True)
        with contextlib.suppress(Killed):
            assert run_build(directory).exit_code == 0
            break
        served_name = Repository.open(directory / "output").manifest.name
        for release_directory in (directory / "releases/current", directory / "output/facejury/1" / served_name):
            assert Release.open(release_directory).manifest.name in (old_name, new_name)
    assert rename_limit > 5
    assert read_current_manifest(directory).name == new_name


def test_missing_checkpoint_error_names_download_location(workspace):
    expected = "blur_jpg_prob0.1.pth: get it from github.com/peterwang512/CNNDetection"
    assert expected in run_build(workspace, *PAPER_ARGUMENTS).stderr


def test_checkpoint_with_pickled_code_is_rejected_without_running_it(workspace):
    marker_directory = workspace / "executed"

    class PickledCode:
        def __reduce__(self):
            return os.mkdir, (str(marker_directory),)

    torch.save({"model": PickledCode()}, workspace / "blur_jpg_prob0.1.pth")
    assert "holds more than tensors" in run_build(workspace, *PAPER_ARGUMENTS).stderr
    assert not marker_directory.exists()


def test_missing_tensorrt_is_one_line_error_before_any_output(tmp_path):
    command = (sys.executable, CHECKOUT / "builders/build_all.py", "--target", "tensorrt", "--output", tmp_path / "out")
    result = run_process(*command, env=os.environ | {"PATH": str(tmp_path)})
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "--no-engines" in result.stderr
    assert not (tmp_path / "out").exists()
