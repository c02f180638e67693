"""The `tensorrt` target. Only the last test needs a GPU."""

import json
import os
import re
import shutil
import sys
from concurrent.futures import wait
from dataclasses import replace
from itertools import groupby

import numpy as np
import onnx
import pytest
import treelite
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

import resilience
from facejury import Client, FacejuryError, InvalidRelease, MissingDependency
from facejury.inference.face_detection import FaceDetector
from facejury.inference.postprocessing import Forest
from facejury.inference.preprocessing import preprocess_image
from facejury.model_config.compiler import RTX_LIBRARY
from facejury.model_config.engines import CACHE_VARIABLE, EngineBuilder, EnginePlatform, can_build_engines
from facejury.model_config.generator import PREPROCESSOR_COUNT_VARIABLE
from facejury.model_config.repository import Repository
from facejury.release import FOREST_FILE, Release, generate_probes
from facejury.server import validation
from facejury.server.installation import is_nvidia_container
from facejury.server.launcher import serve
from facejury.server.settings import Settings
from facejury_build.graphs.reference import compute_reference_scores
from facejury_build.pipeline.targets import compile_tensorrt
from facejury_build.pipeline.validation import FP16_TOLERANCE
from support.helpers import CHECKOUT, create_face_crop, infer_batch, run_process, wait_until

WEIGHT_SUFFIXES = (".onnx", ".tl", ".plan")
MAX_LAYER_COUNT = 130  # each layer is a kernel launch, and the latency estimate assumes at most this many
FAKE_BACKEND_CLASSES = {"tensorrt": "FakeTensorRt", "fil": "FakeFil"}


@pytest.fixture(scope="module")
def build_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tensorrt")


@pytest.fixture(scope="module")
def build_import_log(build_directory):
    """Build the default release's repository as the GPU image does, and return the log of `-X importtime`."""
    command = [sys.executable, "-X", "importtime", CHECKOUT / "builders/build_all.py", "--target", "tensorrt"]
    directories = ["--output", build_directory / "models", "--releases", build_directory / "releases"]
    result = run_process(*command, "--no-engines", *directories)
    assert result.returncode == 0, result.stderr[-1000:]
    return result.stderr


@pytest.fixture(scope="module")
def repository(build_directory, build_import_log):
    return Repository.open(build_directory / "models")


@pytest.fixture(scope="class")
def allow_old_triton():
    """Sequential requests that miss no deadline are safe on a Triton without the fan-out fixes."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(validation, "MIN_ENSEMBLE_TRITON_VERSION", (2, 0))
        monkeypatch.setenv(PREPROCESSOR_COUNT_VARIABLE, "1")
        yield


def replace_gpu_backends(repository, root):
    """Copy `repository` to `root` with fake backends, keeping its connections, names, shapes and warm-up."""
    repository.copy_models(root)
    source = (CHECKOUT / "tests/support/fake_backends.py").read_text()
    for name, config in Repository.open(root).configs.items():
        if class_name := FAKE_BACKEND_CLASSES.get(config.backend):
            config.backend = "python"
            config.instance_group[0].kind = ModelInstanceGroup.KIND_CPU
            config.instance_group[0].ClearField("profile")
            (root / name / "config.pbtxt").write_text(text_format.MessageToString(config))
            (root / name / "1/model.py").write_text(f"{source}\nTritonPythonModel = {class_name}\n")
    return Repository.open(root)


def compile_with_fake_backends(release, directory):
    compile_tensorrt(release, directory / "tensorrt")
    return replace_gpu_backends(Repository.open(directory / "tensorrt"), directory / "fake")


def assert_matches_cpu_target(server, local, photos):
    """Compare verdicts with the `cpu` target's, and detector scores with the source graphs, which int8 approximates."""
    release, face_detector = Release.open(), FaceDetector()
    crops = np.stack([create_face_crop(), np.zeros_like(create_face_crop()), *generate_probes(128)])
    with Client(server.address, timeout=60) as client:
        assert client.face_size == local.face_size
        served = [*map(client.check, photos), *infer_batch(server.address, photos), *infer_batch(server.address, crops)]
    cpu_verdicts = [*map(local.check, photos * 2), *map(local.check_face, crops)]
    detector_inputs = np.stack([*(preprocess_image(photo, face_detector, 128)[1] for photo in photos * 2), *crops])
    source_scores = {
        name: compute_reference_scores(release.files[detector.graph], detector_inputs)
        for name, detector in release.manifest.detectors.items()
    }
    for index, (actual, expected) in enumerate(zip(served, cpu_verdicts, strict=True)):
        assert (actual.sha256, actual.release, actual.face) == (expected.sha256, expected.release, expected.face)
        if expected.score is None:
            assert actual == expected
        else:
            assert actual.score == pytest.approx(expected.score, abs=release.manifest.target_gap["largest"])
            expected_scores = {name: scores[index] for name, scores in source_scores.items()}
            assert actual.detectors == pytest.approx(expected_scores, abs=FP16_TOLERANCE)


def test_compiling_a_release_does_not_import_training_libraries(build_import_log):
    assert not re.search(r"\| +(torch|nncf)$", build_import_log, re.MULTILINE)


def test_committed_repository_matches_the_default_release(repository):
    def read_text_files(root):
        paths = (path for path in root.glob("*/**/*") if path.is_file() and path.suffix not in WEIGHT_SUFFIXES)
        return {path.relative_to(root): path.read_text() for path in paths}

    assert read_text_files(CHECKOUT / "model_repository") == read_text_files(repository.root)


def test_engine_configs_match_their_graphs(repository):
    configs = [text_format.Parse(path.read_text(), ModelConfig()) for path in repository.root.glob("*/config.pbtxt")]
    engine_configs = [config for config in configs if config.backend == "tensorrt"]
    assert len(engine_configs) == len(repository.manifest.detectors) + 1
    for config in engine_configs:
        graph = onnx.load(repository.root / config.name / "1/model.onnx").graph
        for tensor, value in zip([*config.input, *config.output], [*graph.input, *graph.output], strict=True):
            batch_dimension, *dimensions = value.type.tensor_type.shape.dim
            assert batch_dimension.dim_param
            assert (value.name, [dimension.dim_value for dimension in dimensions]) == (tensor.name, tensor.dims)
            expected_type = onnx.TensorProto.UINT8 if tensor.name == "face" else onnx.TensorProto.FLOAT
            assert value.type.tensor_type.elem_type == expected_type


def test_every_graph_compiles_for_the_t4(repository, tmp_path, monkeypatch):
    pytest.importorskip(RTX_LIBRARY, reason="TensorRT-RTX is installed only on Linux x86-64")
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    repository.copy_models(tmp_path / "models")
    layer_counts = EngineBuilder(EnginePlatform.create_rtx()).install_engines(Repository.open(tmp_path / "models"))
    assert (
        len(layer_counts) == len(list(tmp_path.glob("models/*/1/model.plan"))) == len(repository.manifest.detectors) + 1
    )
    assert all(0 < count <= MAX_LAYER_COUNT for count in layer_counts.values()), layer_counts


@pytest.mark.skipif(not os.environ.get("FACEJURY_TEST_ACCURATE"), reason="set FACEJURY_TEST_ACCURATE=1; downloads CLIP")
def test_every_graph_of_the_accurate_release_compiles_for_the_t4(tmp_path, monkeypatch):
    from facejury_build.pipeline.shipping import THIN_RELEASE, open_release

    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    compile_tensorrt(open_release(THIN_RELEASE), tmp_path / "models")  # also checks the FP16 scores
    layer_counts = EngineBuilder(EnginePlatform.create_rtx()).install_engines(Repository.open(tmp_path / "models"))
    assert all(0 < count <= MAX_LAYER_COUNT for count in layer_counts.values()), layer_counts


def test_forest_checkpoint_gives_the_same_scores_on_nvforest(repository, release):
    nvforest = pytest.importorskip("nvforest", reason="needs nvforest-cu13, FIL's engine, which takes 2.5 GB")
    [checkpoint] = repository.root.glob("*_forest/1/checkpoint.tl")
    forest = nvforest.load_from_treelite_model(treelite.Model.deserialize(checkpoint), device="cpu", precision="single")
    rows = np.random.default_rng(0).random((10_000, len(release.manifest.detectors)), np.float32)
    np.testing.assert_allclose(np.ravel(forest.predict(rows)), Forest(release.files[FOREST_FILE])(rows), atol=1e-6)


@pytest.mark.skipif(is_nvidia_container(), reason="needs the wheel's old Triton")
def test_triton_without_the_fan_out_fixes_is_refused(small_release, tmp_path):
    models = compile_with_fake_backends(small_release, tmp_path)
    with pytest.raises(MissingDependency, match=r"Triton 2\.51 crashes"), serve(models):
        pass


@pytest.mark.usefixtures("allow_old_triton")
class TestEnsembleWithFakeBackends:
    @pytest.fixture(scope="class")
    @classmethod
    def log_path(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("log") / "decisions.jsonl"

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, repository, log_path, tmp_path_factory):
        """A server with two instances of each preprocessor, on a repository whose files are read-only."""
        models = replace_gpu_backends(repository, tmp_path_factory.mktemp("fake"))
        for path in models.root.glob("*/1/*"):
            path.chmod(0o444)
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setenv(PREPROCESSOR_COUNT_VARIABLE, "2")
            with serve(models, Settings(decision_log=log_path, explanations=True)) as server:
                yield server

    def test_verdicts_match_the_cpu_target(self, server, local, photos):
        assert_matches_cpu_target(server, local, photos)

    def test_explanations_match_the_cpu_target(self, server, local, selfie):
        with Client(server.address, timeout=60) as client:
            actual, expected = client.explain(selfie), local.explain(selfie)
        # NumPy 1 in the worker and NumPy 2 here round sums differently.
        assert (actual.vote, actual.shares) == (pytest.approx(expected.vote), pytest.approx(expected.shares))
        assert replace(actual, vote=expected.vote, shares=expected.shares) == expected

    def test_decisions_are_logged(self, server, log_path, selfie):
        with Client(server.address, timeout=60) as client:
            verdict = client.check(selfie, request_id="last")
        record = json.loads(log_path.read_text().splitlines()[-1])
        assert (record["request_id"], record["score"]) == ("last", verdict.score)

    def test_supervisor_reports_healthy(self, server):
        wait_until(lambda: server.supervisor.is_healthy)

    def test_release_is_not_copied_into_the_policy_step(self, server):
        assert not list(server.supervisor.repository.root.glob("*_policy/1/*.onnx"))

    def test_one_killed_preprocessor_restarts_triton(self, server):
        process = server.supervisor.process
        resilience.find_photo_worker(server).kill()
        wait_until(lambda: server.supervisor.process is not process and server.supervisor.is_healthy, timeout=120)


@pytest.mark.usefixtures("allow_old_triton")
def test_ensemble_switches_release_under_load(small_release, tmp_path, selfie):
    next_release = Release(
        small_release.manifest.model_copy(update={"recipe": "next"}).with_computed_name(), small_release.files
    )
    old_models = compile_with_fake_backends(small_release, tmp_path / "old")
    new_models = compile_with_fake_backends(next_release, tmp_path / "new")
    old_name, new_name = old_models.manifest.name, new_models.manifest.name
    with serve(old_models) as server:
        rollout, verdicts = server.executor.submit(server.rollout.switch_release, new_models), []
        while not wait([rollout], timeout=0.05).done:
            verdicts += infer_batch(server.address, [selfie])
        rollout.result()
        assert [name for name, _ in groupby(verdict.release for verdict in verdicts)] == [old_name, new_name]
        assert not list(server.supervisor.repository.root.glob(f"*{old_name}*"))


@pytest.mark.usefixtures("allow_old_triton")
def test_ensemble_with_wrong_scores_fails_startup(small_release, tmp_path):
    models = compile_with_fake_backends(small_release, tmp_path)
    names = list(small_release.manifest.detectors)
    first_graph, second_graph = (next(models.root.glob(f"*_{name}/1/model.onnx")) for name in names)
    shutil.copyfile(second_graph, first_graph)
    with pytest.raises(InvalidRelease, match=f"{names[0]} is off by"), serve(models):
        pass


@pytest.mark.usefixtures("allow_old_triton")
def test_fil_without_its_reshape_fails_startup(small_release, tmp_path):
    models = compile_with_fake_backends(small_release, tmp_path)
    [forest_config] = (config for name, config in models.configs.items() if name.endswith("_forest"))
    forest_config.output[0].ClearField("reshape")
    with pytest.raises(FacejuryError, match=r"unexpected shape for input 'vote'"), serve(models):
        pass


@pytest.mark.usefixtures("allow_old_triton")
def test_engine_that_returns_another_requests_output_fails_startup(small_release, tmp_path):
    models = compile_with_fake_backends(small_release, tmp_path)
    for path in models.root.glob("*_detector_*/1/model.py"):
        path.write_text(f"{path.read_text()}TritonPythonModel = FakeStaleTensorRt\n")
    with pytest.raises(InvalidRelease, match="wrong scores for concurrent crops"), serve(models):
        pass


@pytest.mark.skipif(not (can_build_engines() and is_nvidia_container()), reason="needs a GPU and NVIDIA's container")
def test_real_engines_and_fil_match_the_cpu_target(repository, local, photos):
    with serve(repository) as server:
        assert_matches_cpu_target(server, local, photos)
