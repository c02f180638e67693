"""Estimate a T4's median latency from crop to verdict, without a GPU.

TensorRT-RTX compiles the engines for the T4's architecture, which gives their layer counts. The other costs are
measured on this machine's Triton, with Python models that return constants in place of the engines and of FIL.
"""

import argparse
import copy
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from rich.console import Console
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.grpc.model_config_pb2 import ModelInstanceGroup

import workload
from facejury import Client, protocol
from facejury._utils.console import create_table
from facejury.cli import run_command
from facejury.inference import openvino_backend
from facejury.model_config.engines import GRAPH_FILE, EngineBuilder, EnginePlatform
from facejury.model_config.generator import get_detector_step_name, get_step_name
from facejury.model_config.repository import Repository, write_models
from facejury.release import Manifest, Release, generate_probes
from facejury.server import launcher
from facejury.server.ensemble_check import create_triton_client
from facejury_build.pipeline.targets import compile_tensorrt
from timer import time_call

# Assumptions about a T4, whose peak rates are 65 TFLOPS in FP16 and 320 GB/s.
_LAUNCH_MS = 0.005  # for each layer of every engine, as if the driver serialized all launches
_KERNEL_MS = 0.008  # for each layer of one engine, whose kernels run in sequence
_FLOPS_PER_MS, _BYTES_PER_MS = 20e9, 240e6
_REQUEST_COUNT = 400
_CONSTANT_MODEL = """
import numpy
import triton_python_backend_utils as triton

class TritonPythonModel:
    def execute(self, requests):
        output = numpy.full({shape}, 0.5, numpy.float32)
        return [triton.InferenceResponse([triton.Tensor({name!r}, output)]) for _ in requests]
"""


def estimate_engines(repository: Repository) -> float:
    """Print each detector's engine, and return the estimated milliseconds of running them concurrently."""
    manifest, layer_counts = repository.manifest, EngineBuilder(EnginePlatform.create_rtx()).install_engines(repository)
    headers = ("Layers", "GFLOP", "MB of weights")
    table, counts, arithmetic_ms = create_table("Engine", *headers, numeric_columns=headers), [], 0.0
    for name in manifest.detectors:
        step = get_detector_step_name(manifest, name)
        graph = (repository.root / step / "1" / GRAPH_FILE).read_bytes()
        model = openvino_backend.read_model(graph, [1, manifest.face_size, manifest.face_size, 3])
        flops = 2 * openvino_backend.estimate_cost(model)
        arithmetic_ms += max(flops / _FLOPS_PER_MS, len(graph) / _BYTES_PER_MS)
        counts.append(layer_counts[step])
        table.add_row(name, str(counts[-1]), f"{flops / 1e9:.2f}", f"{len(graph) / 1e6:.1f}")
    Console().print(table, "")
    return max(sum(counts) * _LAUNCH_MS, max(counts) * _KERNEL_MS) + arithmetic_ms


def replace_gpu_backends(repository: Repository) -> Repository:
    for config in copy.deepcopy(list(repository.configs.values())):
        if config.backend in ("tensorrt", "fil"):
            config.backend = "python"
            config.instance_group[0].CopyFrom(ModelInstanceGroup(kind=ModelInstanceGroup.KIND_CPU, count=1))
            config.ClearField("model_warmup")
            write_models([config], repository.root)
            source = _CONSTANT_MODEL.format(shape=[1, *config.output[0].dims], name=config.output[0].name)
            (repository.root / config.name / "1/model.py").write_text(source)
    return Repository.open(repository.root)


def measure_steps(client: Client, triton_client: InferenceServerClient, manifest: Manifest) -> dict[str, float]:
    """Return the median milliseconds of each part of a request, including its queues and copies.

    The request is a probe, which skips the face check: on a small machine, that would delay the other steps.
    """
    probe, samples = generate_probes(manifest.face_size)[0], defaultdict(list)
    totals: dict[str, Any] = {}
    for _ in range(_REQUEST_COUNT):
        client_ms = time_call(partial(client.check_face, probe))
        models = triton_client.get_inference_statistics().model_stats
        previous, totals = totals, {model.name: model.inference_stats.success for model in models}
        counts = {name: totals[name].count - total.count for name, total in previous.items()}
        if counts.get(protocol.FACE_MODEL) == counts.get(get_step_name(manifest, "policy")) == 1:  # no health probe ran
            model_ms = {name: (totals[name].ns - total.ns) / 1e6 for name, total in previous.items()}
            parts = {step: model_ms[get_step_name(manifest, step)] for step in ("gather", "forest", "policy")}
            parts["fan-out and scheduling"] = model_ms[protocol.FACE_MODEL] - sum(parts.values())
            parts["gRPC and the client"] = client_ms - model_ms[protocol.FACE_MODEL]
            for name, milliseconds in parts.items():
                samples[name].append(milliseconds)
    return {name: statistics.median(values) for name, values in samples.items()}


def measure_face_check(triton_client: InferenceServerClient, manifest: Manifest) -> float:
    """Return the median milliseconds that `admit` takes for a face, beyond its time for a probe."""

    def time_step(crop: np.ndarray) -> float:
        tensor = InferInput(protocol.FACE, [1, *crop.shape], "UINT8").set_data_from_numpy(crop[None])
        return time_call(partial(triton_client.infer, get_step_name(manifest, "admit"), [tensor], client_timeout=10))

    [face], probe = workload.create_crops(manifest.face_size, 1), generate_probes(manifest.face_size)[0]
    return statistics.median(time_step(face) - time_step(probe) for _ in range(_REQUEST_COUNT))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", metavar="DIR", help="the release to estimate (default: packaged)")
    with tempfile.TemporaryDirectory() as directory:
        compile_tensorrt(Release.open(parser.parse_args().release), root := Path(directory))
        engines_ms = estimate_engines(Repository.open(root))
        repository = replace_gpu_backends(Repository.open(root))
        with (
            patch.object(launcher, "validate_repository"),  # the constant scores would fail it
            launcher.serve(repository) as server,
            Client(server.address, timeout=10) as client,
            create_triton_client(server.address) as triton_client,
        ):
            step_ms = measure_steps(client, triton_client, repository.manifest)
            face_check_ms = measure_face_check(triton_client, repository.manifest)
    table = create_table("Part", "ms", "Basis", numeric_columns=["ms"])
    table.add_row("the engines", f"{engines_ms:.2f}", "estimated")
    table.add_row("the face check, concurrent with them", f"{face_check_ms:.2f}", "measured")
    for name, milliseconds in step_ms.items():
        table.add_row(name, f"{milliseconds:.2f}", "measured")
    Console().print(table, "")
    total_ms = sum(step_ms.values()) + max(engines_ms, face_check_ms)
    print(f"The estimated median on a T4 is {total_ms:.2f} ms.")
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
