"""Generates the Triton config of every model, as Triton's own protobuf message."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tritonclient.grpc.model_config_pb2 import ModelConfig

from facejury import protocol
from facejury._utils.parallel import get_cpu_count
from facejury.errors import InvalidInput
from facejury.model_config.compiler import OPTIMAL_BATCH_SIZES
from facejury.release import Manifest, Target

RELEASE_PARAMETER = "release"  # the release's directory, relative to the repository's root
CLASS_PARAMETER = "class"  # the class in facejury.server.models that a Python model runs
PREPROCESS_RESULT, SCORE, SCORES, RAW_SCORE = "case", "score", "scores", "vote"  # tensors inside the ensemble
_FIL_INPUT, _FIL_OUTPUT = "input__0", "output__0"
PREPROCESSOR_COUNT_VARIABLE = "FACEJURY_PREPROCESSORS"
_MAX_DEFAULT_PREPROCESSOR_COUNT = 8  # each is a process, and a container may see many more cores than it can use
_PREPROCESSOR_CLASSES = ("PhotoIntake", "FaceIntake")
# The maximum request count in a Python model's batch, by its first input. The model rejects a backlog of more than
# two such batches. Triton's max_queue_size would reject sooner, but it stalls 2.51's scheduler for 500 ms at a time.
_PYTHON_BATCH_SIZES = {protocol.PHOTO: 20, protocol.CLIP: 4}
_ENDPOINT_CLASSES = {
    protocol.PHOTO_MODEL: "PhotoEntry",
    protocol.FACE_MODEL: "FaceEntry",
    protocol.CLIP_MODEL: "ClipEntry",
    protocol.EXPLAIN_MODEL: "ExplainEntry",
}


class _TensorType(NamedTuple):
    data_type: str
    dims: Sequence[int]


type _Tensors = dict[str, _TensorType]

_STRING = _TensorType("TYPE_STRING", [1])
_FLOAT = _TensorType("TYPE_FP32", [1])


def get_step_name(manifest: Manifest, step: str) -> str:
    """Return an ensemble step's model name. It includes the release, as all versions of a model share one config."""
    return f"facejury_{manifest.name}_{step}"


def get_detector_step_name(manifest: Manifest, detector: str) -> str:
    return get_step_name(manifest, f"detector_{detector}")


def get_score_tensor_names(detector_count: int) -> list[str]:
    """Return the names of the gather step's inputs, one for each detector."""
    return [f"{SCORE}_{index}" for index in range(detector_count)]


def get_release_directory(manifest: Manifest, target: Target) -> str:
    """Return the directory of the release's files, relative to the repository's root."""
    if target == Target.CPU:
        return f"{protocol.PHOTO_MODEL}/1/{manifest.name}"
    return f"{get_step_name(manifest, 'policy')}/1"


def create_cpu_config(manifest: Manifest, endpoint: protocol.Endpoint[Any, Any]) -> ModelConfig:
    """Return the config of a Python model that runs every stage of `endpoint`."""
    config = _create_python_config(
        endpoint.model,
        _ENDPOINT_CLASSES[endpoint.model],
        get_release_directory(manifest, Target.CPU),
        _get_inputs(manifest, endpoint),
        {endpoint.output: _STRING},
    )
    config.input[0].allow_ragged_batch = endpoint == protocol.CHECK_CLIP  # bursts differ in length
    return config


def create_tensorrt_configs(manifest: Manifest) -> list[ModelConfig]:
    """Return the configs of the steps, followed by those of the two ensembles that connect them."""
    release_directory = get_release_directory(manifest, Target.TENSORRT)
    photo, face = _get_inputs(manifest, protocol.CHECK), _get_inputs(manifest, protocol.CHECK_FACE)
    preprocess_result = {PREPROCESS_RESULT: _STRING}
    score_names = get_score_tensor_names(len(manifest.detectors))
    score_row = _TensorType("TYPE_FP32", [len(score_names)])

    def create_python_step(step: str, class_name: str, inputs: _Tensors, outputs: _Tensors) -> ModelConfig:
        return _create_python_config(get_step_name(manifest, step), class_name, release_directory, inputs, outputs)

    photo_preprocessor = create_python_step("intake", "PhotoIntake", photo, face | preprocess_result)
    face_preprocessor = create_python_step("admit", "FaceIntake", face, preprocess_result)
    detectors = [
        _create_engine_config(get_detector_step_name(manifest, name), face, {SCORE: _FLOAT})
        for name in manifest.detectors
    ]
    gather = _create_engine_config(
        get_step_name(manifest, "gather"), dict.fromkeys(score_names, _FLOAT), {SCORES: score_row}
    )
    gather.ClearField("dynamic_batching")  # as for the forest
    forest = _create_fil_config(get_step_name(manifest, "forest"), score_row)
    postprocessor = create_python_step(
        "policy", "Policy", preprocess_result | {SCORES: score_row, RAW_SCORE: _FLOAT}, {protocol.VERDICT: _STRING}
    )
    scoring_steps = [
        *(_create_step(detector, {SCORE: name}) for detector, name in zip(detectors, score_names, strict=True)),
        _create_step(gather),
        _create_step(forest, {_FIL_INPUT: SCORES, _FIL_OUTPUT: RAW_SCORE}),
        _create_step(postprocessor),
    ]
    ensembles = [
        _create_ensemble_config(manifest, endpoint, [_create_step(preprocessor), *scoring_steps])
        for endpoint, preprocessor in ((protocol.CHECK, photo_preprocessor), (protocol.CHECK_FACE, face_preprocessor))
    ]
    return [photo_preprocessor, face_preprocessor, *detectors, gather, forest, postprocessor, *ensembles]


def apply_overrides(config: ModelConfig, release_directory: str, max_queue: int | None) -> None:
    """Adapt `config` to a server: its copy of the release, a Python model's batch size, and its preprocessor count."""
    if RELEASE_PARAMETER in config.parameters:
        config.parameters[RELEASE_PARAMETER].string_value = release_directory
    if max_queue and CLASS_PARAMETER in config.parameters:
        config.dynamic_batching.preferred_batch_size[:] = [max_queue]
    if (
        CLASS_PARAMETER in config.parameters
        and config.parameters[CLASS_PARAMETER].string_value in _PREPROCESSOR_CLASSES
    ):
        config.instance_group[0].count = get_preprocessor_count()


def get_preprocessor_count() -> int:
    """Return the number of single-threaded instances of each preprocessing step: by default, one for each core."""
    if not (value := os.environ.get(PREPROCESSOR_COUNT_VARIABLE)):
        return min(get_cpu_count(), _MAX_DEFAULT_PREPROCESSOR_COUNT)
    if not (value.isdecimal() and int(value)):
        raise InvalidInput(f"{PREPROCESSOR_COUNT_VARIABLE} must be a positive integer, but is {value!r}.")
    return int(value)


def _get_inputs(manifest: Manifest, endpoint: protocol.Endpoint[Any, Any]) -> _Tensors:
    tensor_types = {
        protocol.PHOTO: _STRING,
        protocol.FACE: _TensorType("TYPE_UINT8", [manifest.face_size, manifest.face_size, 3]),
        protocol.CLIP: _TensorType("TYPE_STRING", [-1]),
    }
    return {endpoint.input: tensor_types[endpoint.input]}


def _create_config(
    name: str, inputs: _Tensors, outputs: _Tensors, parameters: Mapping[str, str], **fields: Any
) -> ModelConfig:
    return ModelConfig(
        name=name,
        max_batch_size=protocol.MAX_BATCH,
        input=[{"name": tensor, **tensor_type._asdict()} for tensor, tensor_type in inputs.items()],
        output=[{"name": tensor, **tensor_type._asdict()} for tensor, tensor_type in outputs.items()],
        parameters={key: {"string_value": value} for key, value in parameters.items()},
        **fields,
    )


def _create_backend_fields(backend: str, instance_kind: str, **dynamic_batching: Any) -> dict[str, Any]:
    """Configure one instance with no queue delay, so that only requests that are already waiting form a batch."""
    instance_group = [{"kind": instance_kind, "count": 1}]
    return {"backend": backend, "instance_group": instance_group, "dynamic_batching": dynamic_batching}


def _create_warmup(inputs: _Tensors) -> list[dict[str, Any]]:
    zeros = {tensor: {**tensor_type._asdict(), "zero_data": True} for tensor, tensor_type in inputs.items()}
    return [{"name": f"batch_{size}", "batch_size": size, "inputs": zeros} for size in (1, protocol.MAX_BATCH)]


def _create_python_config(
    name: str, class_name: str, release_directory: str, inputs: _Tensors, outputs: _Tensors
) -> ModelConfig:
    """Configure a Python model. The order of `inputs` and `outputs` is that of its `run` method."""
    parameters = {CLASS_PARAMETER: class_name, RELEASE_PARAMETER: release_directory}
    batch_size = _PYTHON_BATCH_SIZES.get(next(iter(inputs)), protocol.MAX_BATCH)
    fields = _create_backend_fields("python", "KIND_CPU", preferred_batch_size=[batch_size])
    return _create_config(name, inputs, outputs, parameters, **fields)


def _create_engine_config(name: str, inputs: _Tensors, outputs: _Tensors) -> ModelConfig:
    """Configure an engine without CUDA graphs, under which Triton can return an earlier request's output.

    See https://github.com/triton-inference-server/server/issues/8550.
    """
    fields = _create_backend_fields("tensorrt", "KIND_GPU") | {"model_warmup": _create_warmup(inputs)}
    config = _create_config(name, inputs, outputs, {}, **fields)
    config.instance_group[0].profile.extend(map(str, range(len(OPTIMAL_BATCH_SIZES))))
    return config


def _create_fil_config(name: str, score_row: _TensorType) -> ModelConfig:
    """Configure FIL as a regressor on labels of 0 and 1, so that it returns the raw score with no threshold.

    It runs on the CPU, where a small forest takes less time than a transfer to the GPU and back.
    """
    inputs, parameters = {_FIL_INPUT: score_row}, {"model_type": "treelite_checkpoint", "is_classifier": "false"}
    fields = _create_backend_fields("fil", "KIND_CPU") | {"model_warmup": _create_warmup(inputs)}
    config = _create_config(name, inputs, {_FIL_OUTPUT: _FLOAT}, parameters, **fields)
    config.output[0].reshape.shape.append(1)  # FIL drops every dimension of 1; this makes Triton restore it
    config.ClearField("dynamic_batching")  # the batcher's thread would add latency to a step too short to queue
    return config


def _create_step(config: ModelConfig, ensemble_names: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Make a model an ensemble step. Its tensors keep their names, except those in `ensemble_names`."""
    input_map, output_map = (
        {tensor.name: (ensemble_names or {}).get(tensor.name, tensor.name) for tensor in tensors}
        for tensors in (config.input, config.output)
    )
    return {"model_name": config.name, "model_version": 1, "input_map": input_map, "output_map": output_map}


def _create_ensemble_config(
    manifest: Manifest, endpoint: protocol.Endpoint[Any, Any], steps: list[dict[str, Any]]
) -> ModelConfig:
    parameters = {RELEASE_PARAMETER: get_release_directory(manifest, Target.TENSORRT)}
    fields = {"platform": "ensemble", "ensemble_scheduling": {"step": steps}}
    inputs, outputs = _get_inputs(manifest, endpoint), {endpoint.output: _STRING}
    return _create_config(endpoint.model, inputs, outputs, parameters, **fields)
