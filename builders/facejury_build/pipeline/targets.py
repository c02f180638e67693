"""Compiles a release into a Triton repository. This needs neither data nor PyTorch."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from facejury._utils.console import track_progress
from facejury.inference.pipeline import InferencePipeline
from facejury.model_config import generator
from facejury.model_config.engines import GRAPH_FILE
from facejury.model_config.repository import write_cpu_repository, write_models
from facejury.release import FOREST_FILE, Release, Target, generate_probes
from facejury_build.graphs.fp16 import convert_to_fp16, emulate_fp16
from facejury_build.graphs.reference import compute_reference_scores
from facejury_build.pipeline import validation

_FIL_FILE = "checkpoint.tl"
_GATHER_OPSET = 18


def compile_cpu(release: Release, root: Path) -> None:
    InferencePipeline(release)  # verifies the probe scores
    write_cpu_repository(release, root)


def compile_tensorrt(release: Release, root: Path) -> None:
    """Write the ensemble with FP16 graphs. `EngineBuilder` adds the engines."""
    manifest = release.manifest
    write_models(generator.create_tensorrt_configs(manifest), root)
    release.write(root / generator.get_release_directory(manifest, Target.TENSORRT))  # for clips and explanations

    probes = generate_probes(manifest.face_size)
    detectors = track_progress(manifest.detectors.items(), "Converting to FP16", len(manifest.detectors))
    for index, (name, spec) in enumerate(detectors):
        fp16_graph = convert_to_fp16(release.files[spec.graph])
        validation.check_tensorrt_support(name, fp16_graph)
        fp16_scores = compute_reference_scores(emulate_fp16(fp16_graph), probes)
        source_scores, tolerance = np.array(manifest.expected.tensorrt)[:, index], manifest.expected.tolerance[index]
        validation.check_agreement(f"{name} in FP16", fp16_scores, source_scores, tolerance)  # as the server will
        (root / generator.get_detector_step_name(manifest, name) / "1" / GRAPH_FILE).write_bytes(fp16_graph)

    gather_graph = _create_gather_graph(len(manifest.detectors))
    (root / generator.get_step_name(manifest, "gather") / "1" / GRAPH_FILE).write_bytes(gather_graph)
    (root / generator.get_step_name(manifest, "forest") / "1" / _FIL_FILE).write_bytes(release.files[FOREST_FILE])


def _create_gather_graph(detector_count: int) -> bytes:
    """Create a graph that concatenates the scores: FIL takes one tensor, and an ensemble cannot concatenate."""
    input_names = generator.get_score_tensor_names(detector_count)
    inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 1]) for name in input_names]
    output = helper.make_tensor_value_info(generator.SCORES, onnx.TensorProto.FLOAT, ["batch", detector_count])
    node = helper.make_node("Concat", input_names, [generator.SCORES], axis=1)
    graph = helper.make_graph([node], "gather", inputs, [output])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", _GATHER_OPSET)])
    return model.SerializeToString()
