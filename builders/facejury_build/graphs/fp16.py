"""Converts a graph to FP16. TensorRT 11 takes each layer's precision from the graph, and has no FP16 option."""

import math
from typing import Any

import numpy as np
import onnx
import onnx_ir
import onnx_ir.passes.common
from onnx import TensorProto, helper, numpy_helper

from facejury_build.graphs.reference import simplify_graph  # isort: skip (disables ONNX Runtime's telemetry)
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16

# Their results or internal sums can exceed FP16's range. Softmax's can't, and in FP16 it fuses into attention.
_FP32_OPS = ["Exp", "LayerNormalization", "Log", "LogSoftmax", "Pow", "ReduceMean", "ReduceSum", "Sqrt"]
_MAX_LOWERED_WEIGHT_SIZE = 2**14  # elements; a larger matrix product is faster as a GEMM


def convert_to_fp16(graph: bytes) -> bytes:
    """Convert the trunk to FP16: the convolutions, the matrix products and their ancestors.

    The head stays in FP32, except for a layer that is too large to lower. So do `_FP32_OPS` and the ancestors of a Log,
    which magnifies errors near zero.
    """
    model = simplify_graph(graph)
    log_ancestors = _find_ancestors(model, "Log")
    fp16_names = _find_ancestors(model, "Conv", "MatMul") - log_ancestors
    _lower_matrix_products(model, excluded_names=fp16_names)
    fp16_names |= {node.name for node in model.graph.node if node.op_type == "Gemm"} - log_ancestors
    if fp16_names:
        model = convert_float_to_float16(
            model,
            min_positive_val=np.finfo(np.float16).smallest_subnormal,
            max_finite_val=np.finfo(np.float16).max,
            keep_io_types=True,
            op_block_list=DEFAULT_OP_BLOCK_LIST + _FP32_OPS,
            node_block_list=[node.name for node in model.graph.node if node.name not in fp16_names],
        )
        _bypass_cast_round_trips(model)
    ir_model = onnx_ir.from_proto(model)
    ir_model.graph.sort()  # new nodes are appended out of topological order
    onnx_ir.passes.common.IdentityEliminationPass()(ir_model)
    onnx_ir.passes.common.RemoveUnusedNodesPass()(ir_model)
    return onnx_ir.to_proto(ir_model).SerializeToString()


def emulate_fp16(graph: bytes) -> bytes:
    """Return an FP32 graph that rounds to FP16 after every FP16 node of `graph`, with FP16's overflow and underflow.

    On a CPU, ONNX Runtime runs FP16 nodes in FP32 and omits the rounding between them, which hides those errors.
    """
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph))
    values = model.graph.value_info
    fp16_names = {value.name for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT16}
    attribute_tensors = (attribute.t for node in model.graph.node for attribute in node.attribute)
    for tensor in (*model.graph.initializer, *attribute_tensors):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        if _is_cast_to(node, TensorProto.FLOAT16):
            next(attribute for attribute in node.attribute if attribute.name == "to").i = TensorProto.FLOAT
        for index, name in enumerate(node.output):
            if name in fp16_names:
                node.output[index] = f"{name}/unrounded"
                nodes.append(helper.make_node("Cast", [node.output[index]], [f"{name}/fp16"], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [f"{name}/fp16"], [name], to=TensorProto.FLOAT))
    source = model.graph
    model.graph.CopyFrom(helper.make_graph(nodes, source.name, source.input, source.output, source.initializer))
    return model.SerializeToString()


def _find_ancestors(model: onnx.ModelProto, *op_types: str) -> set[str]:
    """Return the names of the nodes of `op_types`, and of every node that they depend on."""
    required_tensors: set[str] = set()
    node_names = set()
    for node in reversed(model.graph.node):
        if node.op_type in op_types or required_tensors.intersection(node.output):
            required_tensors.update(node.input)
            node_names.add(node.name)
    return node_names


def _lower_matrix_products(model: onnx.ModelProto, excluded_names: set[str]) -> None:
    """Rewrite each product with a small weight matrix as Mul and ReduceSum, which fuse with adjacent FP32 nodes.

    TensorRT-RTX has no FP32 GEMM for the T4's architecture.
    """
    graph = model.graph
    weight_sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.initializer if len(tensor.dims) == 2}
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in inferred} | dict.fromkeys(weight_sizes, 2)

    def append_node(op_type: str, inputs: list[str], output: str, axis: int | None = None, **attributes: Any) -> str:
        if axis is not None:
            graph.initializer.append(numpy_helper.from_array(np.array([axis], np.int64), f"{output}/axes"))
            inputs = [*inputs, f"{output}/axes"]
        graph.node.append(helper.make_node(op_type, inputs, [output], f"{output}/{op_type}", **attributes))
        return output

    for node in [node for node in graph.node if node.op_type in ("Gemm", "MatMul") and node.name not in excluded_names]:
        left, right, *bias = filter(None, node.input)
        options = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        weight_size = weight_sizes.get(right) or weight_sizes.get(left, math.inf)
        is_plain = not options.get("transA") and options.get("alpha", 1) == options.get("beta", 1) == 1
        if weight_size > _MAX_LOWERED_WEIGHT_SIZE or not is_plain or min(ranks.get(left, 0), ranks.get(right, 0)) < 2:
            continue
        [output], sum_axis = node.output, -1 if options.get("transB") else -2
        left = append_node("Unsqueeze", [left], f"{output}/left", -2 if options.get("transB") else -1)
        right = append_node("Unsqueeze", [right], f"{output}/right", -3)
        products = append_node("Mul", [left, right], f"{output}/products")
        sums = append_node("ReduceSum", [products], f"{output}/sums" if bias else output, sum_axis, keepdims=0)
        if bias:
            append_node("Add", [sums, *bias], output)
        graph.node.remove(node)


def _bypass_cast_round_trips(model: onnx.ModelProto) -> None:
    """Bypass the casts to FP16 and back that the converter inserts between two FP32 nodes."""
    producers = {output: node for node in model.graph.node for output in node.output}
    for node in model.graph.node:
        if _is_inserted_cast(node, TensorProto.FLOAT):
            producer = producers.get(node.input[0])
            if producer is not None and _is_inserted_cast(producer, TensorProto.FLOAT16):
                node.op_type, node.input[0] = "Identity", producer.input[0]
                node.ClearField("attribute")


def _is_cast_to(node: onnx.NodeProto, element_type: int) -> bool:
    return node.op_type == "Cast" and helper.get_node_attr_value(node, "to") == element_type


def _is_inserted_cast(node: onnx.NodeProto, element_type: int) -> bool:
    return "_cast" in node.name and _is_cast_to(node, element_type)
