"""Compile a release on this GPU, serve it, test its verdicts, faults and latency, and write one report.

`make acceptance-gpu` runs this inside the GPU image. Every request goes to the server that it starts, on loopback.
"""

import argparse
import io
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path

import gpu
import resilience
import workload
from facejury import Client, FacejuryError, Verdict
from facejury.cli import run_command
from facejury.model_config.engines import EngineBuilder, EnginePlatform
from facejury.model_config.repository import Repository
from facejury.release import Release
from facejury.server.launcher import Server, serve
from facejury_build.pipeline.targets import compile_tensorrt
from facejury_build.pipeline.validation import FP16_TOLERANCE

_MAX_RECOVERY_SECONDS = 60


class Report:
    """A Markdown file with each check's result and output. It is rewritten after every check."""

    def __init__(self, path: Path, title: str) -> None:
        self._path, self._title = path, title
        self._sections: list[str] = []
        self.has_failures = False

    def run_check(self, name: str, check: Callable[[], bool]) -> bool:
        """Record what `check` prints, and return whether it passed. An exception is a failure."""
        print(f"{name}...", flush=True)
        with redirect_stdout(output := io.StringIO()):
            try:
                has_passed = check()
            except Exception as error:
                print(f"{type(error).__name__}: {error}")
                has_passed = False
        self.has_failures |= not has_passed
        self._sections.append(f"## {name}: {_format_result(has_passed)}\n\n```\n{output.getvalue().strip()}\n```\n")
        self.write("INCOMPLETE")
        return has_passed

    def write(self, result: str) -> None:
        self._path.write_text("\n".join([f"# {self._title}: {result}\n", *self._sections]))


def compile_engines(release: Release, root: Path) -> bool:
    platform = EnginePlatform.detect()
    print(f"{platform.gpus}, with TensorRT {platform.version}")
    compile_tensorrt(release, root)
    for name, layer_count in EngineBuilder(platform).install_engines(Repository.open(root)).items():
        print(f"{name}: {layer_count or 'an unknown number of'} layers")
    return True


def compare_targets(server: Server, release_directory: str | None) -> bool:
    """Compare verdicts with the `cpu` target's. Scores may differ by as much as the release's build measured."""
    tolerance = max(server.supervisor.repository.manifest.target_gap["largest"], FP16_TOLERANCE)
    photos = [*workload.create_selfies(), *workload.create_photos_by_format().values(), *workload.create_bad_photos()]

    def check_inputs(client: Client) -> list[Verdict]:
        return [*map(client.check, photos), *map(client.check_face, workload.create_crops(client.face_size))]

    with Client(server.address, timeout=60) as remote, Client.local(release_directory) as local:
        pairs = list(zip(check_inputs(remote), check_inputs(local), strict=True))
    differences, mismatch_count = [], 0
    for actual, expected in pairs:
        if actual.score is None or expected.score is None:
            mismatch_count += (actual.decision, actual.reasons) != (expected.decision, expected.reasons)
        else:
            mismatch_count += (actual.sha256, actual.face) != (expected.sha256, expected.face)
            differences.append(abs(actual.score - expected.score))
    changed_count = sum(actual.decision != expected.decision for actual, expected in pairs)
    print(f"Of {len(pairs)} inputs, {mismatch_count} differ in preprocessing, and {changed_count} in their decision.")
    print(f"The {len(differences)} scores differ by at most {max(differences):.4f}, and the tolerance is {tolerance}.")
    return not mismatch_count and max(differences) <= tolerance


def check_latency(server: Server, load_arguments: list[str], release_directory: str | None) -> bool:
    gpu.time_server(server.address, server.supervisor.repository.manifest.face_size)
    command = [sys.executable, str(Path(__file__).with_name("acceptance.py")), "--host", server.address]
    command += [*(["--release", release_directory] if release_directory else []), *load_arguments]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(result.stdout)
    return not result.returncode


def check_deadlines_and_overload(server: Server) -> bool:
    results = [*resilience.benchmark_deadlines(server), *resilience.benchmark_overload(server)]
    for result in results:
        print(f"{_format_result(result.meets_target)}: {result.description}")
    return all(result.meets_target for result in results) and not server.supervisor.restart_count


def check_worker_faults(server: Server) -> bool:
    """Kill one preprocessing worker, and then stop one. Each fault must end in a restart and a healthy server."""
    supervisor = server.supervisor
    for signal_number in (signal.SIGKILL, signal.SIGSTOP):
        process, start_time = supervisor.process, time.monotonic()
        resilience.find_photo_worker(server).send_signal(signal_number)
        while supervisor.process is process or not supervisor.is_healthy:
            if time.monotonic() - start_time > _MAX_RECOVERY_SECONDS:
                raise FacejuryError(
                    f"The server did not recover from {signal_number.name} in {_MAX_RECOVERY_SECONDS} s."
                )
            time.sleep(0.1)
        with Client(server.address, timeout=10) as client:
            if client.check(workload.create_selfie(480, 640)).score is None:
                raise FacejuryError(f"A selfie gets no score after {signal_number.name}.")
        print(f"After {signal_number.name} to a worker, serving again in {time.monotonic() - start_time:.1f} s")
    return True


def run_server_checks(report: Report, root: Path, release_directory: str | None, load_arguments: list[str]) -> None:
    servers: list[Server] = []
    with ExitStack() as stack:

        def start_server() -> bool:
            servers.append(stack.enter_context(serve(Repository.open(root))))
            print("Triton {}.{} passes the startup checks.".format(*servers[0].supervisor.process.get_version()))
            return True

        if report.run_check("Startup", start_server):
            [server] = servers
            report.run_check("Verdicts against the cpu target", lambda: compare_targets(server, release_directory))
            report.run_check("Latency", lambda: check_latency(server, load_arguments, release_directory))
            report.run_check("Deadlines and overload", lambda: check_deadlines_and_overload(server))
            report.run_check("Worker faults", lambda: check_worker_faults(server))


def _format_result(has_passed: bool) -> str:
    return "PASSED" if has_passed else "FAILED"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed to Locust.")
    parser.add_argument("--report", type=Path, required=True, metavar="FILE", help="the Markdown file to write")
    parser.add_argument("--release", metavar="DIR", help="the release to test (default: packaged)")
    options, load_arguments = parser.parse_known_args()
    release = Release.open(options.release)
    report = Report(options.report, f"GPU acceptance of {release.manifest.name} on {datetime.now(UTC):%F}")
    with tempfile.TemporaryDirectory() as directory:
        if report.run_check("Engines", lambda: compile_engines(release, Path(directory))):
            run_server_checks(report, Path(directory), options.release, load_arguments)
    report.write(_format_result(not report.has_failures))
    print(options.report.read_text())
    return int(report.has_failures)


if __name__ == "__main__":
    sys.exit(run_command(main))
