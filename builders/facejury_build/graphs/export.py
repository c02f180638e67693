"""Converts between PyTorch and ONNX. Graphs keep their parameter names, so a release needs no other copy of weights."""

import logging
import warnings

import numpy as np
import onnx
import onnx_ir
import onnxscript.optimizer
import torch
from onnx import helper, numpy_helper

from facejury import protocol
from facejury.model_config.generator import SCORE
from facejury_build.detectors.base import Detector

OPSET = 18
_FP16_SUFFIX = ".stored"  # marks an initializer that is stored in FP16; part of the release format
_MAX_FP32_WEIGHT_SIZE = 1024  # elements; storing a smaller tensor in FP16 is not worth a Cast node


def export_module(module: torch.nn.Module, example_batch: torch.Tensor) -> onnx.ModelProto:
    """Export a graph from `face` to `score` with a dynamic batch size. `example_batch` needs at least two rows."""
    weight_names = module.state_dict().keys()

    def should_fold(node: onnx_ir.Node) -> bool | None:
        """Never fold a weight, since it would lose its name. `None` selects the optimizer's default."""
        return False if any(value is not None and value.name in weight_names for value in node.inputs) else None

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            module.eval(),
            (example_batch,),
            input_names=[protocol.FACE],
            output_names=[SCORE],
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    onnxscript.optimizer.fold_constants(program.model, should_fold=should_fold, onnx_shape_inference=True)
    onnxscript.optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    graph = model.graph
    graph.ClearField("value_info")
    for element in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        element.ClearField("metadata_props")  # stack traces, which contain local paths
    return model


def export_detector(detector: Detector, face_size: int) -> bytes:
    """Export `detector`, storing each large weight in FP16 if that is lossless."""
    model = export_module(detector, torch.zeros(2, face_size, face_size, 3, dtype=torch.uint8))
    for tensor in model.graph.initializer:
        weight = numpy_helper.to_array(tensor)
        is_large_fp32 = weight.dtype == np.float32 and weight.size > _MAX_FP32_WEIGHT_SIZE
        if is_large_fp32 and np.array_equal(weight, fp16_weight := weight.astype(np.float16)):
            fp16_name = tensor.name + _FP16_SUFFIX
            model.graph.node.insert(0, helper.make_node("Cast", [fp16_name], [tensor.name], to=onnx.TensorProto.FLOAT))
            tensor.CopyFrom(numpy_helper.from_array(fp16_weight, fp16_name))
    return model.SerializeToString()


def round_weights_to_fp16(detector: Detector) -> None:
    """Round the weight matrices to FP16 values, which halves the exported file. The graph still computes in FP32."""
    for parameter in detector.parameters():
        if parameter.ndim > 1:
            parameter.data = parameter.data.half().float()


def load_weights(detector: Detector, graph: bytes) -> Detector:
    """Load the weights of a graph from `export_detector` into `detector`, and return it in evaluation mode."""
    initializers = onnx.load_from_string(graph).graph.initializer
    tensors = {detector.resolve_weight_name(tensor.name.removesuffix(_FP16_SUFFIX)): tensor for tensor in initializers}
    state = detector.state_dict()
    for name in state:
        if not name.endswith("num_batches_tracked"):
            state[name] = torch.tensor(numpy_helper.to_array(tensors[name]))
    detector.load_state_dict(state)
    return detector.eval()
