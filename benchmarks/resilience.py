"""Measure a server under short deadlines, overload, a long run and worker faults. Starts its own, on loopback."""

import argparse
import asyncio
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import psutil

import workload
from facejury import AsyncClient, Client, FacejuryError, Verdict, protocol
from facejury.release import Release, Target
from facejury.server.launcher import Server, serve

_GPU_SCORE_TOLERANCE = 0.02  # FP16 kernels differ between batch sizes
_MAX_RECOVERY_SECONDS = 15
_MAX_MEMORY_GROWTH_MB = 20


class Result(NamedTuple):
    description: str
    meets_target: bool


def list_workers(server: Server) -> list[psutil.Process]:
    return psutil.Process(server.supervisor.process.pid).children()


def find_photo_worker(server: Server) -> psutil.Process:
    """Return the worker that receives photos first, under either target."""
    model_name = server.supervisor.repository.list_python_models(protocol.CHECK)[0]
    return next(worker for worker in list_workers(server) if f"/{model_name}/" in " ".join(worker.cmdline()))


def measure_memory_mb(server: Server) -> float:
    """Return the proportional set size of Triton and its workers."""
    total_bytes = 0
    for process in (psutil.Process(server.supervisor.process.pid), *list_workers(server)):
        with suppress(psutil.NoSuchProcess):  # a worker that has just been replaced
            total_bytes += process.memory_full_info().pss
    return total_bytes / 1e6


def is_same_verdict(actual: Verdict, expected: Verdict, tolerance: float) -> bool:
    """Compare the verdicts exactly or, given a `tolerance`, by their input, face and detector scores."""
    if not tolerance or actual.score is None or expected.score is None:
        return actual == expected
    errors = (abs(actual.detectors[name] - score) for name, score in expected.detectors.items())
    return (actual.sha256, actual.face) == (expected.sha256, expected.face) and max(errors) <= tolerance


def run_deadline_scenario(
    address: str, photos: Sequence[bytes], requests_per_client: int, max_pause_seconds: float, tolerance: float = 0
) -> Counter[str]:
    """Send `photos` from 20 clients with deadlines of 5 to 50 ms. Count `correct`, `incorrect` and each error type."""
    with Client(address, timeout=60) as client:
        expected = [client.check(photo) for photo in photos]

    def run_client(seed: int, timeout: float) -> Counter[str]:
        rng, outcomes = np.random.default_rng(seed), Counter[str]()
        with Client(address, timeout) as client:
            for index in rng.integers(len(photos), size=requests_per_client):
                time.sleep(rng.uniform(0, max_pause_seconds))
                try:
                    is_correct = is_same_verdict(client.check(photos[index]), expected[index], tolerance)
                    outcomes["correct" if is_correct else "incorrect"] += 1
                except FacejuryError as error:
                    outcomes[type(error).__name__] += 1
        return outcomes

    timeouts = np.linspace(0.005, 0.05, 20).tolist()
    with ThreadPoolExecutor(len(timeouts)) as executor:
        return sum(executor.map(run_client, range(len(timeouts)), timeouts), Counter[str]())


def benchmark_deadlines(server: Server) -> Iterator[Result]:
    photos = [workload.create_selfie(480, 640 + 8 * index) for index in range(8)] + workload.create_bad_photos()[:2]
    tolerance = _GPU_SCORE_TOLERANCE if server.supervisor.repository.target == Target.TENSORRT else 0
    outcomes = run_deadline_scenario(server.address, photos, 150, max_pause_seconds=0.3, tolerance=tolerance)
    restart_count = server.supervisor.restart_count
    description = f"Deadlines of 5 to 50 ms: {dict(outcomes)}, {restart_count} restarts"
    yield Result(description, not (outcomes["incorrect"] or restart_count))


def benchmark_overload(server: Server) -> Iterator[Result]:
    photo = workload.create_selfie(720, 960)
    with Client(server.address, timeout=60) as client, ThreadPoolExecutor(8) as executor:
        start_time = time.perf_counter()
        peak_rate = len(list(executor.map(client.check, [photo] * 400))) / (time.perf_counter() - start_time)

    async def time_request(client: AsyncClient, delay_seconds: float) -> tuple[str, float]:
        await asyncio.sleep(delay_seconds)
        start_time = time.perf_counter()
        try:
            outcome = type(await client.check(photo)).__name__
        except FacejuryError as error:
            outcome = type(error).__name__
        return outcome, 1000 * (time.perf_counter() - start_time)

    async def send_at_twice_peak_rate(seconds: float) -> list[tuple[str, float]]:
        async with AsyncClient(server.address) as client:
            delays = np.arange(0, seconds, 1 / (2 * peak_rate))
            return await asyncio.gather(*(time_request(client, delay) for delay in delays))

    asyncio.run(send_at_twice_peak_rate(5))  # warm-up
    before_mb = measure_memory_mb(server)
    timings = asyncio.run(send_at_twice_peak_rate(20))
    after_mb = measure_memory_mb(server)
    for outcome in sorted({outcome for outcome, _ in timings}):
        latencies_ms = [latency_ms for other_outcome, latency_ms in timings if other_outcome == outcome]
        p50, p99 = np.percentile(latencies_ms, [50, 99])
        summary = f"{len(latencies_ms):,} {outcome}, p50 {p50:.0f} ms, p99 {p99:.0f} ms"
        description = f"Twice the peak of {peak_rate:.0f} photos a second: {summary}"
        yield Result(description, outcome in ("Verdict", "Overloaded"))
    description = f"Memory over those 20 s: {before_mb:.0f} MB to {after_mb:.0f} MB"
    yield Result(description, after_mb < before_mb + _MAX_MEMORY_GROWTH_MB)


def benchmark_soak(server: Server, request_count: int) -> Iterator[Result]:
    with Client(server.address, timeout=10) as client, ThreadPoolExecutor(4) as executor:
        crops = workload.create_crops(client.face_size)
        photos = [workload.create_selfie(480, 640), *workload.create_bad_photos()[:2]]

        def send_request(index: int) -> bool:
            """Send a crop, or a photo for every twentieth `index`. Return whether the request succeeded."""
            with suppress(FacejuryError):
                if index % 20:
                    client.check_face(crops[index % len(crops)])
                else:
                    client.check(photos[index % len(photos)])
                return True
            return False

        list(executor.map(send_request, range(3000)))  # warm-up
        before_mb = measure_memory_mb(server)
        error_count = request_count - sum(executor.map(send_request, range(request_count)))
        after_mb = measure_memory_mb(server)
    description = f"{request_count:,} requests: {error_count} errors, and {before_mb:.0f} MB to {after_mb:.0f} MB"
    yield Result(description, not error_count and after_mb < before_mb + _MAX_MEMORY_GROWTH_MB)


def benchmark_faults(server: Server) -> Iterator[Result]:
    photo = workload.create_selfie(480, 640)
    with Client(server.address, timeout=0.5) as client:
        for fault, signal_number in (("killed", signal.SIGKILL), ("stopped", signal.SIGSTOP)):
            time.sleep(2)
            find_photo_worker(server).send_signal(signal_number)
            start_time = time.perf_counter()
            while (seconds := time.perf_counter() - start_time) < 4 * _MAX_RECOVERY_SECONDS:
                try:
                    client.check(photo)
                    break
                except FacejuryError:
                    time.sleep(0.05)
            yield Result(f"A {fault} worker: serving again in {seconds:.1f} s", seconds < _MAX_RECOVERY_SECONDS)


def main() -> int:
    benchmarks: dict[str, Callable[[Server], Iterator[Result]]] = {
        "deadlines": benchmark_deadlines,
        "overload": benchmark_overload,
        "soak": lambda server: benchmark_soak(server, options.requests),
        "faults": benchmark_faults,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(benchmarks), default=list(benchmarks))
    parser.add_argument("--requests", type=int, default=100_000, help="the request count of the soak test")
    options = parser.parse_args()
    exit_status = 0
    with serve(Release.open()) as server:
        for name in options.only:
            for result in benchmarks[name](server):
                print(f"{'met' if result.meets_target else 'MISSED':8}{result.description}", flush=True)
                exit_status |= not result.meets_target
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
