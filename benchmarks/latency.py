"""Time facejury against its baselines, by stage and through every interface. Run it on an idle machine."""

import argparse
import asyncio
import io
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import torch
from PIL import Image
from rich.console import Console
from torch.utils.flop_counter import FlopCounterMode

import workload
from baselines import create_onnxruntime_baseline, create_paper_baseline
from facejury import AsyncClient, Client
from facejury._utils.console import create_table
from facejury._utils.parallel import get_cpu_count
from facejury.inference.ensemble import DetectorEnsemble
from facejury.inference.face_detection import FaceDetector
from facejury.inference.image import EncodedImage
from facejury.inference.postprocessing import Forest, create_verdict
from facejury.inference.preprocessing import preprocess_crop, preprocess_image
from facejury.release import FOREST_FILE, Release
from facejury.server.launcher import Server, serve
from facejury.server.settings import Settings
from facejury_build.jurors import load_detector
from resilience import measure_memory_mb
from timer import Candidates, benchmark_interleaved, print_timings, time_call

CHECKOUT = Path(__file__).resolve().parents[1]
FACEJURY = str(Path(sys.executable).with_name("facejury"))

_CLIENT_TIMEOUT_SECONDS = 60
_PHOTO_COUNT = 1000
_LOAD_THREAD_COUNT = 8


class TargetResult(NamedTuple):
    metric: str
    measured: str
    target: str
    is_met: bool


@dataclass(frozen=True)
class BenchmarkContext:
    release: Release
    server: Server
    local_client: Client
    remote_client: Client
    crop: np.ndarray
    seconds_per_candidate: float
    temporary_directory: Path

    def time_candidates(self, title: str, candidates: Candidates, duration_scale: float = 1.0) -> dict[str, float]:
        """Print the latency percentiles of each candidate, and return the medians in milliseconds."""
        latencies = benchmark_interleaved(candidates, duration_scale * self.seconds_per_candidate)
        print_timings(title, latencies)
        return {name: float(np.median(values)) for name, values in latencies.items()}


def benchmark_crops(context: BenchmarkContext) -> list[TargetResult]:
    release, crop = context.release, context.crop
    candidates: Candidates = {
        "in process": partial(context.local_client.check_face, crop),
        "over gRPC": partial(context.remote_client.check_face, crop),
        "paper baseline": create_paper_baseline(crop),
        "ONNX Runtime, source graphs": create_onnxruntime_baseline(release, crop, quantized=False),
        "ONNX Runtime, int8 graphs": create_onnxruntime_baseline(release, crop, quantized=True),
    }
    local_ms, remote_ms, paper_ms, *onnxruntime_ms = context.time_candidates("Crop to verdict", candidates).values()
    return [
        _check_speedup("In process, against the paper baseline", paper_ms / local_ms, 50),
        _check_speedup("Over gRPC, against the paper baseline", paper_ms / remote_ms, 40),
        _check_speedup("In process, against ONNX Runtime", min(onnxruntime_ms) / local_ms, 2),
    ]


def benchmark_large_photo(context: BenchmarkContext) -> list[TargetResult]:
    photo = workload.create_selfie(3000, 4000)
    candidates: Candidates = {
        "check": partial(context.local_client.check, photo),
        "Pillow": lambda: Image.open(io.BytesIO(photo)).load(),
    }
    medians = context.time_candidates(f"A 12 MP JPEG of {len(photo) / 1e6:.1f} MB", candidates)
    return [_check_speedup("12 MP JPEG, against Pillow's decode", medians["Pillow"] / medians["check"], 2)]


def benchmark_stages(context: BenchmarkContext) -> list[TargetResult]:
    release, manifest, crop = context.release, context.release.manifest, context.crop
    photo, face_size = workload.create_selfie(720, 960), manifest.face_size
    graphs = {name: release.files[spec.cpu_graph] for name, spec in manifest.detectors.items()}
    ensemble = DetectorEnsemble(graphs.values(), face_size)
    detector_scores = ensemble(crop)
    stages: Candidates = {
        "preprocessing a 720x960 JPEG": partial(preprocess_image, photo, FaceDetector(), face_size),
        "  of which decoding": partial(EncodedImage, photo),
        "preprocessing a crop": partial(preprocess_crop, crop),
        "detectors": partial(ensemble, crop),
        **{f"  {name} alone": partial(DetectorEnsemble([graph], face_size), crop) for name, graph in graphs.items()},
        "forest": partial(Forest(release.files[FOREST_FILE]), detector_scores[None]),
        "postprocessing": partial(create_verdict, manifest, preprocess_crop(crop), detector_scores.tolist(), 0.5),
    }
    medians = context.time_candidates("Stage", stages, duration_scale=0.25)

    operation_count = _count_operations(release, crop)
    gops, matmul_gops = operation_count / medians["detectors"] / 1e6, _measure_matmul_gops()
    print(f"The detectors run {operation_count / 1e9:.2f} G operations per face, at {gops:,.0f} GOPS. That is:")
    for data_type, peak_gops in matmul_gops.items():
        print(f"  {gops / peak_gops:.0%} of this processor's {data_type} matrix multiply ({peak_gops:,.0f} GOPS)")
    print()
    return []


def benchmark_interfaces(context: BenchmarkContext) -> list[TargetResult]:
    photos = workload.create_photos_by_format()
    with asyncio.Runner() as runner:
        async_client, loop = AsyncClient(context.server.address, _CLIENT_TIMEOUT_SECONDS), runner.get_loop()
        candidates: dict[str, Callable[[], object]] = {
            "async check_face, gRPC": lambda: loop.run_until_complete(async_client.check_face(context.crop))
        }
        for name, photo in photos.items():
            candidates[f"check, {name}, in process"] = partial(context.local_client.check, photo)
            candidates[f"check, {name}, gRPC"] = partial(context.remote_client.check, photo)
        context.time_candidates("Interface", candidates, duration_scale=0.25)
        runner.run(async_client.close())

    directory = context.temporary_directory
    (photo_path := directory / "selfie.jpg").write_bytes(photos["VGA JPEG"])
    check_command = [FACEJURY, "check", photo_path]
    build_command = [sys.executable, CHECKOUT / "builders/build_all.py"]
    build_command += ["--releases", directory / "releases", "--output", directory / "models"]
    commands = {
        "import facejury": partial(_run_process, sys.executable, "-c", "import facejury"),
        "facejury check, one photo": partial(_run_process, *check_command),
        "facejury check --server, one photo": partial(_run_process, *check_command, "--server", context.server.address),
        "build_all.py --target cpu": partial(_run_process, *build_command, "--target", "cpu"),
        "build_all.py --no-engines": partial(_run_process, *build_command, "--no-engines"),
    }
    latencies = benchmark_interleaved(commands, seconds=0, round_count=1)
    print_timings("Command, including startup", latencies)
    import_seconds = float(np.median(latencies["import facejury"])) / 1000
    return [TargetResult("import facejury", f"{import_seconds:.2f} s", "under 0.3 s", import_seconds < 0.3)]


def benchmark_clips_and_explanations(context: BenchmarkContext) -> list[TargetResult]:
    clip, photo = workload.create_clip(720, 1280, seconds=5), workload.create_selfie(720, 960)
    burst = tuple(workload.create_burst(720, 960, count=8))

    def decode_clip(thread_type: str) -> None:
        with av.open(io.BytesIO(clip), "r") as container:
            container.streams.video[0].cctx.thread_type = thread_type
            deque(container.decode(video=0), maxlen=0)

    decoders: dict[str, Callable[[], object]] = {
        "decoding the clip, PyAV's defaults": partial(decode_clip, "SLICE"),
        "decoding the clip, frame threading": partial(decode_clip, "AUTO"),
    }
    candidates = decoders.copy()
    with (
        serve(context.release, Settings(clips=True, explanations=True)) as server,
        Client(server.address, _CLIENT_TIMEOUT_SECONDS) as remote_client,
    ):
        for transport, client in (("in process", context.local_client), ("gRPC", remote_client)):
            candidates[f"check_clip, {transport}"] = partial(client.check_clip, clip)
            candidates[f"check_clip, a burst of 8, {transport}"] = partial(client.check_clip, burst)
            candidates[f"explain, {transport}"] = partial(client.explain, photo)
        title = f"5 s of 720p in {len(clip) / 1e6:.1f} MB, and a 720x960 JPEG"
        medians = context.time_candidates(title, candidates, duration_scale=0.4)
    ratio = medians["check_clip, in process"] / min(medians[name] for name in decoders)
    return [TargetResult("A 5 s clip, against decoding it", f"{ratio:.2f} times as long", "1.5 or less", ratio <= 1.5)]


def benchmark_directory(context: BenchmarkContext) -> list[TargetResult]:
    directory, selfies = context.temporary_directory, workload.create_selfies()
    dataset_directory = directory / "photos"
    paths = [dataset_directory / ("real", "fake")[index % 2] / f"{index}.jpg" for index in range(_PHOTO_COUNT)]
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(selfies[index % len(selfies)] + str(index).encode())  # a unique suffix prevents cache hits

    loop_seconds = time_call(lambda: [context.local_client.check(path) for path in paths]) / 1000
    check_seconds = time_call(partial(_run_process, FACEJURY, "check", dataset_directory, "--json")) / 1000
    print(f"{_PHOTO_COUNT:,} photos: {check_seconds:.1f} s for facejury check, {loop_seconds:.1f} s for a loop.")
    command = [FACEJURY, "evaluate", dataset_directory, "--output", directory, "--cache", directory, "--robustness", 0]
    cold_seconds, warm_seconds = (time_call(partial(_run_process, *command)) / 1000 for _ in range(2))
    print(f"facejury evaluate --robustness 0: {cold_seconds:.1f} s, and {warm_seconds:.1f} s from its cache.\n")
    return [_check_speedup(f"check on {_PHOTO_COUNT:,} photos, against a loop", loop_seconds / check_seconds, 1)]


def benchmark_load(context: BenchmarkContext) -> list[TargetResult]:
    def count_responses(deadline: float) -> int:
        response_count = 0
        while True:
            context.remote_client.check_face(context.crop)
            if time.monotonic() >= deadline:
                return response_count
            response_count += 1

    seconds = context.seconds_per_candidate
    with ThreadPoolExecutor(_LOAD_THREAD_COUNT) as executor:
        peak_rate = sum(executor.map(count_responses, [time.monotonic() + seconds] * _LOAD_THREAD_COUNT)) / seconds
    command = [sys.executable, "-m", "locust", "-f", CHECKOUT / "benchmarks/locustfile.py", "--headless"]
    command += ["--host", context.server.address, "--rate", peak_rate / 2, "--mix", "1:0:0", "--run-time", "20s"]
    output = _run_process(*command, "--only-summary")
    [row] = re.findall(r"^crop +\S+ +(\S+) +\S+ +(\S+)", output, re.MULTILINE)
    p50, p99 = map(float, row)
    print(f"The peak is {peak_rate:,.0f} crops per second. At half of that, p50 is {p50} ms and p99 is {p99} ms.\n")
    return [TargetResult("Locust at half the peak, p99 / p50", f"{p99 / p50:.1f} times", "3 or less", p99 <= 3 * p50)]


def benchmark_memory(context: BenchmarkContext) -> list[TargetResult]:
    memory_mb = measure_memory_mb(context.server)
    return [TargetResult("Memory of Triton and its workers", f"{memory_mb:.0f} MB", "under 500 MB", memory_mb < 500)]


BENCHMARKS = {
    "crops": benchmark_crops,
    "large_photo": benchmark_large_photo,
    "stages": benchmark_stages,
    "interfaces": benchmark_interfaces,
    "clips_and_explanations": benchmark_clips_and_explanations,
    "folder": benchmark_directory,
    "load": benchmark_load,
    "memory": benchmark_memory,  # last, so that it includes any growth from the others
}


def _check_speedup(metric: str, speedup: float, min_speedup: float) -> TargetResult:
    return TargetResult(metric, f"{speedup:.1f} times", f"{min_speedup:g} or more", speedup >= min_speedup)


def _run_process(*command: object) -> str:
    """Return the standard output of `command`. Exit code 1 is allowed: it reports a verdict or an exceeded budget."""
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if process.returncode not in (0, 1) or "Traceback" in process.stderr:
        raise RuntimeError(f"{process.args} exited with code {process.returncode}:\n{process.stderr}")
    return process.stdout


def _count_operations(release: Release, crop: np.ndarray) -> int:
    detectors = [load_detector(release, name) for name in release.manifest.detectors]
    with FlopCounterMode(display=False) as counter:
        for detector in detectors:
            detector(torch.tensor(crop)[None])
    return counter.get_total_flops()


def _measure_matmul_gops(size: int = 2048) -> dict[str, float]:
    """Return the peak matrix multiply throughput of each data type, in billions of operations per second."""
    floats, integers = torch.rand(size, size), torch.randint(100, (size, size), dtype=torch.int8)
    candidates = {"float32": lambda: torch.mm(floats, floats)}
    if torch.cpu.get_capabilities().get("avx512_vnni"):  # without it, _int_mm is a scalar loop that takes minutes
        candidates["int8"] = lambda: torch._int_mm(integers, integers)
    latencies = benchmark_interleaved(candidates, seconds=1, round_count=1)
    return {data_type: 2 * size**3 / values.min() / 1e6 for data_type, values in latencies.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS, help="the benchmarks to run")
    parser.add_argument("--seconds", type=float, default=4, help="how long to time each candidate")
    parser.add_argument("--release", metavar="DIR", help="the release to time (default: packaged)")
    options = parser.parse_args()

    release, processor = Release.open(options.release), torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    instruction_set = torch.backends.cpu.get_cpu_capability()
    print(f"Release {release.manifest.name}; {processor}, {get_cpu_count()} cores, {instruction_set}\n")
    table = create_table("Metric", "Measured", "Target", "", numeric_columns=["Measured"])
    with (
        serve(release) as server,
        Client.local(options.release) as local_client,
        Client(server.address, _CLIENT_TIMEOUT_SECONDS) as remote_client,
        tempfile.TemporaryDirectory() as directory,
    ):
        crop = workload.create_crops(release.manifest.face_size)[0]
        context = BenchmarkContext(release, server, local_client, remote_client, crop, options.seconds, Path(directory))
        for name in options.only:
            for result in BENCHMARKS[name](context):
                status = "[green]met" if result.is_met else "[red]missed"
                table.add_row(result.metric, result.measured, result.target, status)
    Console().print(table)


if __name__ == "__main__":
    main()
