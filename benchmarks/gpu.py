"""Time crops on a GPU at batch sizes 1, 8 and 32, and compare one crop's p99 with the latency budget.

In Triton's container, this builds the engines, checks their scores and times the real ensemble from crop to verdict.
With only PyTorch, it times the release's networks in FP16 under CUDA graphs, with the copies to and from the GPU.
That is not the product: it has no TensorRT, preprocessing, forest or gRPC.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from facejury._utils.extras import require_extra
from facejury.cli import run_command
from facejury.errors import FacejuryError
from facejury.model_config.gpu import list_gpus
from facejury.release import Release, generate_probes
from timer import benchmark_interleaved, print_timings

BATCH_SIZES = (1, 8, 32)
_WARMUP_COUNT = 3


def time_batches(title: str, run_batch: Callable[[np.ndarray], object], crops: np.ndarray) -> float:
    """Print the latencies of every batch size, and return the p99 for one crop in milliseconds."""
    candidates = {f"batch of {size}": partial(run_batch, crops[:size]) for size in BATCH_SIZES}
    latencies = benchmark_interleaved(candidates, seconds=5)
    print(f"{title}, on {'; '.join(list_gpus())}.\n")
    print_timings("Crops", latencies)
    return float(np.percentile(latencies["batch of 1"], 99))


def time_server(address: str, face_size: int) -> float:
    import workload
    from facejury.server.ensemble_check import check_batch, create_triton_client

    crops = np.stack(workload.create_crops(face_size, max(BATCH_SIZES)))
    with create_triton_client(address) as client:
        return time_batches("The TensorRT ensemble over gRPC", partial(check_batch, client), crops)


def benchmark_tensorrt(release: Release) -> float:
    from facejury.model_config.repository import Repository
    from facejury.server.launcher import serve
    from facejury_build.pipeline.targets import compile_tensorrt

    with tempfile.TemporaryDirectory() as directory:
        compile_tensorrt(release, Path(directory))
        with serve(Repository.open(Path(directory))) as server:  # checks the scores
            return time_server(server.address, release.manifest.face_size)


def create_pytorch_scorer(release: Release) -> Callable[[np.ndarray], np.ndarray]:
    """Capture one CUDA graph of all detectors for each batch size."""
    with require_extra("build"):
        import torch

        from facejury_build.jurors import load_detector

    if not torch.cuda.is_available():
        raise FacejuryError("This requires a GPU, and Triton's container or a CUDA build of PyTorch.")
    manifest = release.manifest
    detectors = [load_detector(release, name).cuda().requires_grad_(False) for name in manifest.detectors]
    for module in [module for detector in detectors for module in detector.modules()]:
        for name in list(getattr(module, "parametrizations", ())):  # folds low-rank updates, as TensorRT does
            torch.nn.utils.parametrize.remove_parametrizations(module, name)

    def run_detectors(inputs: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.float16, cache_enabled=False):
            return torch.cat([detector(inputs).float() for detector in detectors], dim=1)

    captures = {}
    for batch_size in BATCH_SIZES:
        inputs = torch.zeros(batch_size, manifest.face_size, manifest.face_size, 3, dtype=torch.uint8, device="cuda")
        for _ in range(_WARMUP_COUNT):  # kernels are selected on first use, which can't happen during capture
            run_detectors(inputs)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            captures[batch_size] = graph, inputs, run_detectors(inputs)

    def score_batch(crops: np.ndarray) -> np.ndarray:
        graph, inputs, outputs = captures[len(crops)]
        inputs.copy_(torch.from_numpy(crops))
        graph.replay()
        return outputs.cpu().numpy()

    return score_batch


def benchmark_pytorch(release: Release) -> float:
    score_batch, reference = create_pytorch_scorer(release), release.manifest.expected
    probes = generate_probes(release.manifest.face_size)
    crops = np.resize(probes, (max(BATCH_SIZES), *probes.shape[1:]))
    errors = np.abs(score_batch(crops)[: len(probes)] - np.array(reference.tensorrt)[:, :-1]).max(axis=0)
    print(f"The detectors' scores are within {errors.max():.4f} of the reference scores.")
    if not np.all(errors <= reference.tolerance[:-1]):
        raise FacejuryError(f"The errors {errors.tolist()} exceed the tolerances {reference.tolerance[:-1]}.")
    return time_batches("The detectors alone, in PyTorch with FP16 and CUDA graphs", score_batch, crops)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", metavar="DIR", help="the release to time (default: packaged)")
    parser.add_argument("--budget", type=float, default=2.83, metavar="MS", help="p99 for one crop")
    options = parser.parse_args()
    benchmark = benchmark_tensorrt if Path("/opt/tritonserver").exists() else benchmark_pytorch
    p99 = benchmark(Release.open(options.release))
    print(f"The p99 for one crop is {p99:.2f} ms, and the budget is {options.budget:g} ms.")
    return int(p99 > options.budget)


if __name__ == "__main__":
    sys.exit(run_command(main))
