"""Runs ONNX graphs on OpenVINO."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from facejury.inference import fork_safety

# Importing OpenVINO sends telemetry to Intel, unless its telemetry package fails to import.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402
from openvino import opset13  # noqa: E402

# By default OpenVINO selects bf16 on some processors, which changes the scores.
_COMPILE_CONFIG = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
_EXPENSIVE_OPERATIONS = ("Convolution", "GroupConvolution", "MatMul")


class Session:
    """A compiled model with one input. Thread-safe."""

    def __init__(self, model: ov.Model, thread_count: int = 0) -> None:
        self._request = compile_model(model, thread_count)
        self._lock = fork_safety.create_lock()

    def __call__(self, array: np.ndarray) -> Any:
        """Return the outputs, which can be indexed by name or by position."""
        with self._lock:
            return self._request.infer(array)


def read_model(graph: bytes, input_shape: list[int]) -> ov.Model:
    """Parse an ONNX `graph` and set its `input_shape`, in which -1 marks a dynamic dimension."""
    model = ov.Core().read_model(graph)
    model.reshape(input_shape)
    return model


def compile_model(model: ov.Model, thread_count: int = 0) -> ov.InferRequest:
    """Compile `model` for the CPU. A `thread_count` of 0 uses every core."""
    config = _COMPILE_CONFIG | {"INFERENCE_NUM_THREADS": thread_count}
    if fork_safety.has_inherited_pools():
        config["NUM_STREAMS"] = 0  # selects no pool; otherwise OpenVINO could reuse an idle one that has no threads
    request = ov.Core().compile_model(model, "CPU", config).create_infer_request()
    fork_safety.register_request(request)
    return request


def infer_concurrently(requests: Sequence[ov.InferRequest]) -> None:
    """Run `requests` on the inputs in their tensors, the first on the calling thread. A forked child runs all there."""
    sync_count = len(requests) if fork_safety.has_inherited_pools() else 1
    for request in requests[sync_count:]:
        request.start_async()
    try:
        for request in requests[:sync_count]:
            request.infer(share_outputs=True)
    finally:
        for request in requests[sync_count:]:
            request.wait()


def estimate_cost(model: ov.Model) -> int:
    """Estimate run time as the multiply-adds of the convolutions and matrix products. The result is at least 1."""
    return 1 + sum(
        _count_multiply_adds(node) for node in model.get_ops() if node.get_type_name() in _EXPENSIVE_OPERATIONS
    )


def _count_multiply_adds(node: ov.Node) -> int:
    output_shape, weight_shape = node.get_output_partial_shape(0), node.get_input_partial_shape(1)
    if not (output_shape.is_static and weight_shape.is_static):
        return 0
    outputs, weights = list(output_shape.to_shape()), list(weight_shape.to_shape())
    if node.get_type_name() == "MatMul":
        is_transposed = len(weights) == 1 or node.get_attributes()["transpose_b"]
        return math.prod(outputs) * weights[-1 if is_transposed else -2]
    return math.prod(outputs) * math.prod(weights) // outputs[1]


def is_quantized(model: ov.Model) -> bool:
    return any(node.get_type_name() == "FakeQuantize" for node in model.get_ops())


def merge_models(models: Sequence[ov.Model]) -> ov.Model:
    """Return one model that has the input of each of `models`, and concatenates their outputs into one row."""
    row = opset13.concat([model.get_result().input_value(0) for model in models], 1)
    return ov.Model([row], [model.get_parameters()[0] for model in models])


def build_cam_model(graph: bytes, input_shape: list[int]) -> ov.Model | None:
    """Return a model that outputs a detector's class activation map (Zhou et al. 2016).

    It applies the detector's head to each position of the last feature map, which gives one logit per position.
    Return None unless `graph` ends in global average pooling, a linear layer and a sigmoid.
    """
    model = read_model(graph, input_shape)
    nodes = model.get_ordered_ops()
    pools = [node for node in nodes if node.get_type_name() == "ReduceMean" and len(node.input_value(0).shape) == 4]
    if not pools:
        return None
    pool = pools[-1]
    feature_map = pool.input_value(0)
    _, channel_count, *grid_shape = feature_map.shape
    sigmoid = next((node for node in nodes[nodes.index(pool) :] if node.get_type_name() == "Sigmoid"), None)
    if list(pool.output(0).shape) != [1, channel_count] or sigmoid is None:
        return None
    feature_rows = opset13.transpose(opset13.reshape(feature_map, [channel_count, -1], False), [1, 0])
    for consumer in pool.output(0).get_target_inputs():
        consumer.replace_source_output(feature_rows.output(0))
    try:
        ov.Model([sigmoid.input_value(0)], model.get_parameters()).validate_nodes_and_infer_types()
        return ov.Model([opset13.reshape(sigmoid.input_value(0), grid_shape, False)], model.get_parameters())
    except RuntimeError:  # the head has a fixed batch size of 1
        return None
