import pytest
from tritonclient.grpc.model_config_pb2 import ModelInstanceGroup

from facejury import InvalidInput
from facejury.model_config import generator


@pytest.fixture
def configs(release):
    """The ensemble's configs, by step."""
    prefix = generator.get_step_name(release.manifest, "")
    return {config.name.removeprefix(prefix): config for config in generator.create_tensorrt_configs(release.manifest)}


def test_no_model_uses_cuda_graphs(configs):
    assert not any(config.optimization.cuda.graphs for config in configs.values())


def test_detectors_batch_and_warm_up_both_optimization_profiles(configs, release):
    for name in release.manifest.detectors:
        config = configs[f"detector_{name}"]
        assert config.HasField("dynamic_batching")
        assert config.instance_group[0].profile == ["0", "1"]
        assert [warmup.batch_size for warmup in config.model_warmup] == [1, 32]


def test_forest_runs_on_the_cpu(configs):
    assert configs["forest"].instance_group[0].kind == ModelInstanceGroup.KIND_CPU


@pytest.mark.parametrize(("cpu_count", "variable", "expected"), [(4, "", 4), (64, "", 8), (64, "12", 12)])
def test_only_preprocessors_get_an_instance_for_each_core(configs, monkeypatch, cpu_count, variable, expected):
    monkeypatch.setattr(generator, "get_cpu_count", lambda: cpu_count)
    monkeypatch.setenv(generator.PREPROCESSOR_COUNT_VARIABLE, variable)
    for config in configs.values():
        generator.apply_overrides(config, "release", None)
    counts = {name: group.count for name, config in configs.items() for group in config.instance_group}
    assert {name: count for name, count in counts.items() if count != 1} == {"intake": expected, "admit": expected}


@pytest.mark.parametrize("value", ["0", "-1", "500m"])
def test_invalid_preprocessor_count_is_refused(monkeypatch, value):
    monkeypatch.setenv(generator.PREPROCESSOR_COUNT_VARIABLE, value)
    with pytest.raises(InvalidInput, match="FACEJURY_PREPROCESSORS must be a positive integer"):
        generator.get_preprocessor_count()
