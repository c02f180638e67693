"""Wraps a third-party ONNX model so that it takes a face crop and returns the probability of fake."""

from functools import reduce
from typing import override

import numpy as np
import onnx
import torch
from onnx import compose, version_converter
from torch import Tensor, nn

from facejury import protocol
from facejury.model_config.generator import SCORE
from facejury_build.detectors.base import resize
from facejury_build.errors import BuildError
from facejury_build.graphs.export import OPSET, export_module
from facejury_build.graphs.reference import create_session
from facejury_build.recipe import OnnxConfig


def import_onnx(config: OnnxConfig, face_size: int, recipe_key: str) -> bytes:
    """Return the model of `config` between its input and output adapters. Errors name `recipe_key`."""
    model = _load_model(config, recipe_key)
    example_faces = torch.zeros(2, face_size, face_size, 3, dtype=torch.uint8)
    input_adapter = InputAdapter(config)
    example_output = _run_and_validate(model, input_adapter(example_faces).numpy(), config, recipe_key)
    chained_model = _chain_models(
        {
            "input/": export_module(input_adapter, example_faces),
            "model/": model,
            "output/": export_module(OutputAdapter(config), torch.from_numpy(example_output)),
        }
    )
    graph = chained_model.graph
    _rename_tensors(graph, {graph.input[0].name: protocol.FACE, graph.output[0].name: SCORE})
    return chained_model.SerializeToString()


class InputAdapter(nn.Module):
    """Converts uint8 RGB crops to the model's size, channel order, normalization and layout."""

    def __init__(self, config: OnnxConfig) -> None:
        super().__init__()
        self.config = config
        self.mean = torch.tensor(config.mean).view(1, 3, 1, 1)
        self.deviation = torch.tensor(config.deviation).view(1, 3, 1, 1)

    @override
    def forward(self, face: Tensor) -> Tensor:
        pixels = resize(face.float().permute(0, 3, 1, 2), self.config.size)
        if self.config.channels == "bgr":
            pixels = torch.cat([pixels[:, 2:], pixels[:, 1:2], pixels[:, :1]], dim=1)
        pixels = (pixels / self.config.scale - self.mean) / self.deviation
        return pixels.permute(0, 2, 3, 1) if self.config.layout == "nhwc" else pixels


class OutputAdapter(nn.Module):
    """Converts the model's output to the probability of fake, `[batch, 1]`."""

    def __init__(self, config: OnnxConfig) -> None:
        super().__init__()
        self.config = config

    @override
    def forward(self, output: Tensor) -> Tensor:
        values = output.reshape(output.shape[0], -1).float()
        if self.config.activation != "none":
            values = values.softmax(dim=1) if self.config.activation == "softmax" else values.sigmoid()
        probability = values[:, self.config.index : self.config.index + 1]
        return 1 - probability if self.config.means == "real" else probability


def _load_model(config: OnnxConfig, recipe_key: str) -> onnx.ModelProto:
    """Load the model, keeping its single input and the selected output, and make its batch size dynamic."""
    try:
        model = onnx.load(config.onnx, format="protobuf")
        onnx.checker.check_model(model)
    except Exception as error:
        raise BuildError(f"{recipe_key}.onnx: expected an ONNX model, but {config.onnx} is not one.") from error
    graph = model.graph
    weight_names = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weight_names]
    if len(inputs) != 1:
        raise BuildError(f"{recipe_key}.onnx: expected a model with one input (got {len(inputs)}).")
    outputs = [value for value in graph.output if config.output in (None, value.name)]
    if len(outputs) != 1:
        raise BuildError(f"{recipe_key}.output: expected one of {', '.join(value.name for value in graph.output)}.")
    for field, values in (("input", inputs), ("output", outputs), ("value_info", [])):
        graph.ClearField(field)
        getattr(graph, field).extend(values)
    for value in (*graph.input, *graph.output):
        if dimensions := value.type.tensor_type.shape.dim:
            dimensions[0].dim_param = "batch"
    model.ir_version = max(model.ir_version, 4)  # before IR version 4, every initializer had to be an input too
    return model


def _run_and_validate(model: onnx.ModelProto, pixels: np.ndarray, config: OnnxConfig, recipe_key: str) -> np.ndarray:
    """Return the model's output for `pixels`, or raise an error that names the recipe key that contradicts it."""
    [model_input] = model.graph.input
    expected_shape = [dimension.dim_value or None for dimension in model_input.type.tensor_type.shape.dim]
    if len(expected_shape) != pixels.ndim or any(
        expected not in (None, actual) for expected, actual in zip(expected_shape, pixels.shape, strict=True)
    ):
        raise BuildError(
            f"{recipe_key}: size and layout give {list(pixels.shape[1:])}, but the model expects {expected_shape[1:]}."
        )
    try:
        [output] = create_session(model.SerializeToString()).run(None, {model_input.name: pixels})
    except Exception as error:  # ONNX Runtime's exceptions have no common base class
        raise BuildError(
            f"{recipe_key}.onnx: expected a model that takes a float32 batch of any size. {error}"
        ) from error
    if output.shape[:1] != (len(pixels),):
        raise BuildError(f"{recipe_key}.onnx: expected one output row for each face. Export with a dynamic batch size.")
    output_size = output[0].size
    if config.index >= output_size:
        raise BuildError(f"{recipe_key}.index: expected less than {output_size}, the size of the model's output.")
    if config.activation == "softmax" and output_size == 1:
        raise BuildError(f"{recipe_key}.activation: expected sigmoid or none, since the softmax of one value is 1.")
    return output


def _chain_models(models_by_prefix: dict[str, onnx.ModelProto]) -> onnx.ModelProto:
    """Connect single-input, single-output models in order, at their highest opset and IR version."""
    models = models_by_prefix.values()
    opset_version = max(OPSET, *(opset.version for model in models for opset in model.opset_import if not opset.domain))
    ir_version = max(model.ir_version for model in models)
    prefixed_models = []
    for prefix, model in models_by_prefix.items():
        prefixed_model = compose.add_prefix(version_converter.convert_version(model, opset_version), prefix)
        prefixed_model.ir_version = ir_version
        prefixed_models.append(prefixed_model)
    chained_model = reduce(_connect_models, prefixed_models)
    unique_opsets = {opset.domain: opset for opset in chained_model.opset_import}
    chained_model.ClearField("opset_import")
    chained_model.opset_import.extend(unique_opsets.values())
    return chained_model


def _connect_models(first: onnx.ModelProto, second: onnx.ModelProto) -> onnx.ModelProto:
    return compose.merge_models(first, second, [(first.graph.output[0].name, second.graph.input[0].name)])


def _rename_tensors(graph: onnx.GraphProto, new_names: dict[str, str]) -> None:
    for value in (*graph.input, *graph.output, *graph.value_info):
        value.name = new_names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [new_names.get(name, name) for name in node.input]
        node.output[:] = [new_names.get(name, name) for name in node.output]
