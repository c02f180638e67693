"""Runs graphs on ONNX Runtime, the reference that every converted graph is validated against."""

import os
import tempfile
from pathlib import Path

import numpy as np
import onnx

from facejury import protocol

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import time

import onnxruntime

_LOG_SEVERITY_FATAL = 4
_BATCH_SIZE = 16


def create_session(graph: bytes) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(graph, _create_session_options(), providers=["CPUExecutionProvider"])


def compute_reference_scores(graph: bytes, crops: np.ndarray) -> np.ndarray:
    session = create_session(graph)
    batches = (crops[start : start + _BATCH_SIZE] for start in range(0, len(crops), _BATCH_SIZE))
    return np.concatenate([session.run(None, {protocol.FACE: batch})[0] for batch in batches])[:, 0]


def simplify_graph(graph: bytes) -> onnx.ModelProto:
    """Fold constants and batch norms into the weights, using standard operators only, and name every node uniquely."""
    options = _create_session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as temporary_directory:
        options.optimized_model_filepath = str(Path(temporary_directory, "simplified.onnx"))
        onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        model = onnx.load(options.optimized_model_filepath)
    standard_opsets = [opset for opset in model.opset_import if not opset.domain]
    model.ClearField("opset_import")
    model.opset_import.extend(standard_opsets)
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    return model


def _create_session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_SEVERITY_FATAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options
