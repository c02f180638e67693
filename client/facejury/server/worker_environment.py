"""The private Python environment in which Triton's workers run, outside NVIDIA's container.

The Python backend in the `nvidia-pytriton` wheel needs a shared libpython of a version that it has a stub for, and
returns empty tensors under NumPy 2. A separate environment frees the launcher from both constraints.
"""

import asyncio
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout
from packaging.requirements import Requirement

from facejury._utils.cache_key import compute_cache_key
from facejury._utils.console import create_progress_bar
from facejury._utils.extras import require_extra
from facejury._utils.files import get_cache_directory
from facejury.errors import MissingDependency

CACHE_VARIABLE = "FACEJURY_WORKER_CACHE"
PYTHON_VERSION = "3.12"  # the same as in NVIDIA's container
_NUMPY_REQUIREMENT = "numpy<2"
_TRITON_REQUIREMENT = "nvidia-pytriton==0.7.0"
_COMPLETION_MARKER = "installation-complete"


@dataclass(frozen=True)
class WorkerRequirements:
    """The Python packages of a worker environment."""

    specifiers: tuple[str, ...]
    preferred_versions: tuple[str, ...]
    """The launcher's versions, as `name==version`. Those that satisfy `specifiers` are used, so that scores agree."""

    @classmethod
    def from_metadata(cls) -> Self:
        """Read the requirements of the installed `facejury[local]`, as they apply to the workers' Python."""
        markers = {"extra": "local", "python_version": PYTHON_VERSION, "python_full_version": f"{PYTHON_VERSION}.0"}
        specifiers, preferred_versions = {_NUMPY_REQUIREMENT}, set()
        for requirement in map(Requirement, importlib.metadata.requires("facejury") or ()):
            if requirement.marker is None or requirement.marker.evaluate(markers):
                requirement.marker = None
                specifiers.add(str(requirement))
                with suppress(importlib.metadata.PackageNotFoundError):
                    preferred_versions.add(f"{requirement.name}=={importlib.metadata.version(requirement.name)}")
        return cls(tuple(sorted(specifiers)), tuple(sorted(preferred_versions)))


@dataclass(frozen=True)
class WorkerEnvironment:
    """A conda prefix with Python, facejury's dependencies and Triton. facejury itself is linked in at each start."""

    prefix: Path
    requirements: WorkerRequirements

    @classmethod
    def locate(cls, requirements: WorkerRequirements | None = None) -> Self:
        """Return the environment for `requirements` (default: this installation's), installed or not."""
        requirements = requirements or WorkerRequirements.from_metadata()
        cache_directory = Path(os.environ.get(CACHE_VARIABLE) or get_cache_directory() / "workers").absolute()
        if not str(cache_directory).isascii():
            raise MissingDependency(
                f"Triton's Python backend loads only from ASCII paths, which {cache_directory} is not. "
                f"Set {CACHE_VARIABLE} to another directory."
            )
        key = compute_cache_key(PYTHON_VERSION, _TRITON_REQUIREMENT, requirements)
        return cls(cache_directory / key[:16], requirements)

    @property
    def python(self) -> Path:
        return self.prefix / "bin/python"

    @property
    def triton_directory(self) -> Path:
        return self.prefix / f"lib/python{PYTHON_VERSION}/site-packages/pytriton/tritonserver"

    @property
    def is_installed(self) -> bool:
        return (self.prefix / _COMPLETION_MARKER).exists()

    def ensure_installed(self, installer: Callable[[Self], None] | None = None) -> None:
        """Run `installer` (default: `install_environment`), unless an earlier or concurrent call has completed."""
        if self.is_installed:  # checked without the lock, so that a read-only cache works
            return
        try:
            with _acquire_lock(self.prefix.with_suffix(".lock")):
                if self.is_installed:
                    return
                print(
                    f"Installing Triton and Python {PYTHON_VERSION} for its workers in {self.prefix}. "
                    "This happens once, downloads from conda-forge and PyPI, and takes about 1 GB of disk.",
                    file=sys.stderr,
                )
                with suppress(FileNotFoundError):
                    shutil.rmtree(self.prefix)  # left by an interrupted installation
                self.prefix.mkdir()
                (installer or install_environment)(self)
                (self.prefix / _COMPLETION_MARKER).touch()
        except OSError as error:
            raise MissingDependency(
                f"Can't install the worker environment in {self.prefix}: {error.strerror}. "
                f"Set {CACHE_VARIABLE} to a writable directory."
            ) from error


def install_environment(environment: WorkerEnvironment) -> None:
    """Download and install everything into the empty `environment.prefix`."""
    steps = {
        f"Installing Python {PYTHON_VERSION}": _install_python,
        "Resolving packages": _resolve_packages,
        "Installing packages": _install_packages,
    }
    with create_progress_bar() as progress:
        task = progress.add_task("", total=len(steps))
        for description, run_step in steps.items():
            progress.update(task, description=description)
            run_step(environment)
            progress.advance(task)


@contextmanager
def _acquire_lock(path: Path) -> Iterator[None]:
    """Hold a lock that uv inherits: if this process is killed, uv keeps writing, so it must keep others out too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, on_acquired=lambda descriptor: os.set_inheritable(descriptor, True))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print("Waiting for another process to install the worker environment.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _install_python(environment: WorkerEnvironment) -> None:
    with require_extra("server"):
        import rattler

    async def solve_and_install(download_directory: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"python={PYTHON_VERSION}"],
            gateway=rattler.Gateway(cache_dir=download_directory / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, environment.prefix, download_directory / "packages", show_progress=False)

    with tempfile.TemporaryDirectory(dir=environment.prefix) as download_directory:
        try:
            asyncio.run(solve_and_install(Path(download_directory)))
        except Exception as error:  # rattler's exceptions have no common base class
            raise _create_download_error(f"Python {PYTHON_VERSION} from conda-forge", str(error)) from error


def _resolve_packages(environment: WorkerEnvironment) -> None:
    """Write `requirements.txt`. uv keeps each version in an existing output file that the resolution allows."""
    (environment.prefix / "requirements.in").write_text("\n".join(environment.requirements.specifiers))
    (environment.prefix / "requirements.txt").write_text("\n".join(environment.requirements.preferred_versions))
    _run_uv_pip(environment, "compile", "requirements.in", "--output-file=requirements.txt")


def _install_packages(environment: WorkerEnvironment) -> None:
    """Install without dependencies: `requirements.txt` is complete, and only Triton's binaries are used."""
    _run_uv_pip(environment, "install", "--no-deps", "--compile-bytecode", "-r=requirements.txt", _TRITON_REQUIREMENT)


def _run_uv_pip(environment: WorkerEnvironment, *arguments: str) -> None:
    with require_extra("server"):
        from uv import find_uv_bin

    command = [find_uv_bin(), "pip", *arguments, f"--python={environment.python}", "--only-binary=:all:", "--quiet"]
    result = subprocess.run(
        command,
        cwd=environment.prefix,
        close_fds=False,  # passes on the installation lock
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        raise _create_download_error("packages from PyPI", result.stderr)


def _create_download_error(description: str, cause: str) -> MissingDependency:
    return MissingDependency(
        f"Can't install {description} for Triton's workers ({' '.join(cause.split())}). "
        "If this host is offline, run `facejury serve --prepare` once with network access."
    )
