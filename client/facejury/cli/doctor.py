"""Report which features work on this machine, and how to install the rest. Downloads nothing."""

import argparse
import importlib.util
import platform
from collections.abc import Callable
from importlib.metadata import version

from rich.console import Console

from facejury._utils.console import create_table, escape_text
from facejury._utils.extras import create_missing_extra_error, require_extra
from facejury._utils.parallel import get_cpu_count
from facejury.errors import FacejuryError, MissingDependency

_RELEASE_ADVICE = (
    "On a CPU, use the packaged default release. On a GPU, use the accurate one, which has one more detector: "
    "python builders/build_all.py --recipe accurate"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--release", metavar="DIR", help="the release to check (default: packaged)")


def run(options: argparse.Namespace) -> int:
    # Each check returns the details to show, or raises an error that names the fix.
    checks: dict[str, Callable[[], str]] = {
        "Call a server": lambda: f"gRPC {version('grpcio')}",
        "Score faces": lambda: _check_scoring(options.release),
        "Detect faces in photos": _check_face_detection,
        "Read clips": lambda: _check_modules("local", "av"),
        "Serve on the CPU": _check_cpu_serving,
        "Serve on a GPU": _check_gpu_serving,
        "Audit": lambda: _check_modules("audit", "sklearn", "matplotlib", "jinja2"),
        "Build and train": lambda: _check_modules("build", "torch", "timm", "onnx", "nncf", "diffusers"),
        "Load test": lambda: _check_modules("load", "locust"),
    }
    table = create_table("Feature", "", "")
    for feature, check in checks.items():
        try:
            table.add_row(feature, "[green]yes", escape_text(check()))
        except FacejuryError as error:
            table.add_row(feature, "[red]no", escape_text(str(error)))
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {get_cpu_count()} cores"
    Console(highlight=False).print(f"facejury {version('facejury')} on {system}\n", table, f"\n{_RELEASE_ADVICE}")
    return 0


def _check_modules(extra: str, *module_names: str) -> str:
    if missing_names := [name for name in module_names if not importlib.util.find_spec(name)]:
        raise create_missing_extra_error(", ".join(missing_names), extra)
    return ""


def _check_scoring(release_directory: str | None) -> str:
    with require_extra("local"):
        from facejury.inference.pipeline import InferencePipeline
        from facejury.release import Release

    pipeline = InferencePipeline(Release.open(release_directory))
    return f"Release {pipeline.manifest.name} reproduces its reference scores"


def _check_face_detection() -> str:
    with require_extra("local"):
        from facejury.inference.face_detection import FaceDetector, get_model_path

    FaceDetector()
    return f"YuNet, from {get_model_path()}"


def _check_cpu_serving() -> str:
    with require_extra("server"):
        from facejury.server.installation import find_worker_environment
        from facejury.server.shared_memory import find_capacity_problem

    environment = find_worker_environment()
    if problem := find_capacity_problem():
        raise MissingDependency(problem)
    if environment is None:
        return "Triton, from NVIDIA's container"
    if environment.is_installed:
        return f"Triton, from the worker environment in {environment.prefix}"
    _check_modules("server", "rattler", "uv")
    return "The worker environment is not installed yet. The first start downloads it, or run: facejury serve --prepare"


def _check_gpu_serving() -> str:
    with require_extra("local"):
        from facejury.model_config.engines import EnginePlatform

    engine_platform = EnginePlatform.detect()
    return f"{engine_platform.gpus}, with TensorRT {engine_platform.version}"
