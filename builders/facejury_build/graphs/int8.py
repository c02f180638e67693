"""Quantizes a graph to int8 for the `cpu` target."""

import logging
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import onnx

import facejury.inference.openvino_backend  # noqa: F401 (disables the telemetry that NNCF shares with OpenVINO)

# isort: split
import nncf
from nncf.quantization.advanced_parameters import AdvancedQuantizationParameters, OverflowFix
from nncf.quantization.range_estimator import RangeEstimatorParametersSet

from facejury import protocol
from facejury_build.graphs.reference import simplify_graph

_MIN_POINTWISE_CHANNELS = 40  # for both input and output
_TRUNK_OPS = ("Add", "BatchNormalization", "MaxPool", "Relu")


def convert_to_int8(graph: bytes, calibration_crops: np.ndarray) -> bytes:
    """Quantize the layers that tolerate it, with activation ranges measured on `calibration_crops`."""
    model = simplify_graph(graph)
    selected_names = _select_wide_pointwise_nodes(model) or _select_trunk_nodes(model)
    if not selected_names:
        return graph
    ignored_names = [node.name for node in model.graph.node if node.name not in selected_names]
    advanced_parameters = AdvancedQuantizationParameters(
        overflow_fix=OverflowFix.ENABLE,  # without VNNI, sums of full 8-bit weights saturate
        activations_range_estimator_params=RangeEstimatorParametersSet.MEAN_MINMAX,
    )
    nncf.set_log_level(logging.ERROR)
    with redirect_stdout(StringIO()):  # hides NNCF's progress bars
        quantized_model = nncf.quantize(
            model,
            nncf.Dataset([{protocol.FACE: crop[None]} for crop in calibration_crops]),
            subset_size=len(calibration_crops),
            preset=nncf.QuantizationPreset.MIXED,
            target_device=nncf.TargetDevice.CPU,
            ignored_scope=nncf.Scope(names=ignored_names, validate=False),
            advanced_parameters=advanced_parameters,
        )
    return quantized_model.SerializeToString()


def _select_wide_pointwise_nodes(model: onnx.ModelProto) -> set[str]:
    """Select the wide 1x1 convolutions of a depthwise network. Its other layers lose too much accuracy in int8."""
    weight_shapes = {weight.name: weight.dims for weight in model.graph.initializer}
    kernel_shapes = {
        node.name: weight_shapes.get(node.input[1], [0] * 4) for node in model.graph.node if node.op_type == "Conv"
    }
    if not any(shape[1] == 1 for shape in kernel_shapes.values()):
        return set()
    return {
        name for name, shape in kernel_shapes.items() if shape[2] == 1 and min(shape[:2]) >= _MIN_POINTWISE_CHANNELS
    }


def _select_trunk_nodes(model: onnx.ModelProto) -> set[str]:
    """Select the trunk after the first convolution. Requantizing pixels would erase the texture that detectors use."""
    first_convolution = next((node for node in model.graph.node if node.op_type == "Conv"), None)
    quantized_tensors: set[str] = set()
    node_names = set()
    for node in model.graph.node:
        has_quantized_input = node.op_type in _TRUNK_OPS and quantized_tensors.intersection(node.input)
        if (node.op_type == "Conv" and node != first_convolution) or has_quantized_input:
            quantized_tensors.update(node.output)
            node_names.add(node.name)
    return node_names
