"""The engine cache on the real TensorRT-RTX, and the checks of a machine's platform."""

import os

import pytest
from onnx import TensorProto, helper

from facejury import InvalidRelease, MissingDependency
from facejury.model_config import engines, gpu
from facejury.model_config.compiler import RTX_LIBRARY, CompilationError
from facejury.model_config.engines import CACHE_VARIABLE, ENGINE_FILE, GRAPH_FILE, EngineBuilder, EnginePlatform
from facejury.model_config.generator import create_tensorrt_configs
from facejury.model_config.repository import Repository, write_models

PLATFORM = EnginePlatform(RTX_LIBRARY, "1.0", "SM75")


def write_graph(repository, op_type):
    tensors = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 1])] for name in ("x", "y")]
    graph = helper.make_graph([helper.make_node(op_type, ["x"], ["y"], "only_node")], "graph", *tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    (next(repository.root.glob("*/1")) / GRAPH_FILE).write_bytes(model.SerializeToString())


@pytest.fixture
def repository(release, tmp_path):
    """A repository with one engine."""
    config = next(config for config in create_tensorrt_configs(release.manifest) if config.backend == "tensorrt")
    write_models([config], tmp_path / "models")
    repository = Repository(tmp_path / "models", {config.name: config}, tmp_path, release.manifest)
    write_graph(repository, "Relu")
    return repository


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    pytest.importorskip(RTX_LIBRARY, reason="TensorRT-RTX is installed only on Linux x86-64")
    return tmp_path_factory.mktemp("engines")


@pytest.fixture
def count_compilations(repository, cache_directory, monkeypatch, capsys):
    """Fill the cache, and return a function that fills `repository` again and returns the number of compilations."""
    monkeypatch.setenv(CACHE_VARIABLE, str(cache_directory))

    def count_compilations(platform=PLATFORM):
        EngineBuilder(platform).install_engines(repository)
        assert next(repository.root.glob(f"*/1/{ENGINE_FILE}")).stat().st_size
        return capsys.readouterr().err.count("Compiling")

    count_compilations()
    return count_compilations


@pytest.fixture
def old_driver(tmp_path, monkeypatch):
    """A machine with TensorRT, a T4 and driver 550."""
    program = tmp_path / "nvidia-smi"
    program.write_text('#!/bin/sh\ncase "$1" in *driver_version) echo 550.90.07;; *) echo "Tesla T4, 7.5";; esac\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(engines.compiler, "TENSORRT_LIBRARIES", ["json"])
    monkeypatch.setattr(engines, "_read_version", lambda library: "11.5")


def test_cached_engine_is_reused(count_compilations):
    assert count_compilations() == 0


@pytest.mark.parametrize("change", [{"gpus": "L4"}, {"version": "2.0"}])
def test_another_platform_rebuilds_the_engine(count_compilations, change):
    assert count_compilations(PLATFORM._replace(**change)) == 1


def test_changed_graph_rebuilds_its_engine(count_compilations, repository):
    write_graph(repository, "Sigmoid")
    assert count_compilations() == 1


def test_unsupported_operator_is_reported_by_name(count_compilations, repository):
    write_graph(repository, "Det")
    with pytest.raises(CompilationError, match=r"can't compile facejury_\S+: Det \(node only_node\): .*not supported"):
        count_compilations()


def test_repository_from_an_older_facejury_is_refused_with_the_upgrade_step(repository):
    next(iter(repository.configs.values())).instance_group[0].ClearField("profile")
    with pytest.raises(InvalidRelease, match=r"Run build_all\.py --release"):
        EngineBuilder(PLATFORM).install_engines(repository)


@pytest.mark.usefixtures("old_driver")
def test_old_driver_is_reported_in_one_line(monkeypatch):
    monkeypatch.setattr(gpu, "read_cuda_version", lambda: 12_040)
    with pytest.raises(MissingDependency, match=r"\A.*550\.90\.07.*Install driver 580 or later on the host\.\Z"):
        EnginePlatform.detect()


@pytest.mark.usefixtures("old_driver")
def test_old_driver_is_accepted_with_forward_compatibility(monkeypatch):
    monkeypatch.setattr(gpu, "read_cuda_version", lambda: 13_050)
    assert EnginePlatform.detect().gpus == "Tesla T4, 7.5"
