"""Locates Triton: the one in NVIDIA's container, or the one in the worker environment."""

import os
import platform
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import facejury
from facejury.errors import MissingDependency
from facejury.inference.face_detection import MODEL_DIRECTORY_VARIABLE
from facejury.server.worker_environment import PYTHON_VERSION, WorkerEnvironment

_CONTAINER_DIRECTORY = Path("/opt/tritonserver")
_MIN_GLIBC_VERSION = (2, 35)


@dataclass(frozen=True)
class TritonInstallation:
    binary: Path
    backend_directory: Path
    python: Path
    """The interpreter that the workers embed."""
    environment_variables: dict[str, str]


def is_nvidia_container() -> bool:
    return _CONTAINER_DIRECTORY.exists()


def is_platform_supported() -> bool:
    """Return whether Triton has a build for this platform."""
    if is_nvidia_container():
        return True
    libc, version = platform.libc_ver()
    is_linux_x86_64 = sys.platform == "linux" and platform.machine() == "x86_64"
    return is_linux_x86_64 and libc == "glibc" and tuple(map(int, version.split(".")[:2])) >= _MIN_GLIBC_VERSION


def find_worker_environment() -> WorkerEnvironment | None:
    """Check that Triton can run here, and return the environment that it needs: none in NVIDIA's container."""
    if not is_platform_supported():
        raise MissingDependency(
            "Triton needs Linux x86-64 with glibc {}.{} or later. ".format(*_MIN_GLIBC_VERSION)
            + "On this platform, use Client.local() or the Docker image."
        )
    if not shutil.which("bash"):  # without it, Triton hangs and logs nothing
        raise MissingDependency("Triton starts its workers through bash, which is not on PATH. Install bash.")
    return None if is_nvidia_container() else WorkerEnvironment.locate()


def prepare_triton(working_directory: Path, extra_variables: dict[str, str]) -> TritonInstallation:
    """Install the worker environment if necessary, and link the Python backend into `working_directory`."""
    variables = {**os.environ, **extra_variables}
    if face_detector_directory := variables.get(MODEL_DIRECTORY_VARIABLE):  # Triton has another working directory
        variables[MODEL_DIRECTORY_VARIABLE] = str(Path(face_detector_directory).absolute())

    if environment := find_worker_environment():
        environment.ensure_installed()
        triton_directory, python = environment.triton_directory, environment.python
        backend_directory = Path("backends")  # relative, because the Python backend accepts only ASCII paths
        _link_python_backend(triton_directory, working_directory / backend_directory / "python")
        _prepend_path(variables, "LD_LIBRARY_PATH", environment.prefix / "lib")
    else:
        triton_directory, python = _CONTAINER_DIRECTORY, Path(sys.executable)
        backend_directory = triton_directory / "backends"
    _prepend_path(variables, "PATH", python.parent)  # the Python backend finds its environment through PATH alone
    return TritonInstallation(triton_directory / "bin/tritonserver", backend_directory, python, variables)


def _link_python_backend(triton_directory: Path, destination: Path) -> None:
    """Assemble the backend's directory. It is on the workers' `sys.path`, so the facejury package is linked there."""
    destination.mkdir(parents=True)
    for source in (
        triton_directory / "backends/python/libtriton_python.so",
        triton_directory / "backends/python/triton_python_backend_utils.py",
        triton_directory / "python_backend_stubs" / PYTHON_VERSION / "triton_python_backend_stub",
        Path(facejury.__file__).absolute().parent,
    ):
        (destination / source.name).symlink_to(source)


def _prepend_path(variables: dict[str, str], name: str, directory: Path) -> None:
    variables[name] = os.pathsep.join(filter(None, [str(directory), variables.get(name)]))
