"""Identifies this machine's NVIDIA GPUs, and checks their driver."""

import ctypes
import re
import shutil
import subprocess

from facejury.errors import MissingDependency

_MIN_CUDA_VERSION = 13_000  # as the driver reports 13.0
_MIN_DRIVER_VERSION = 580  # the first with CUDA 13.0


def list_gpus() -> list[str]:
    """Return the name and compute capability of each GPU model in this machine."""
    return sorted(set(re.findall(r"^.+, \d+\.\d+$", _query_gpus("name,compute_cap"), re.MULTILINE)))


def check_driver() -> None:
    """Raise unless CUDA 13 is available, from the driver or from the container's forward compatibility library."""
    if read_cuda_version() < _MIN_CUDA_VERSION:
        driver_version = _query_gpus("driver_version").partition("\n")[0] or "unknown"
        raise MissingDependency(
            f"The NVIDIA driver (version {driver_version}) doesn't provide CUDA {_MIN_CUDA_VERSION // 1000}. "
            f"Install driver {_MIN_DRIVER_VERSION} or later on the host."
        )


def read_cuda_version() -> int:
    """Return the CUDA version of the driver library that the loader selects, or 0 if it can't be initialized."""
    version = ctypes.c_int()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    return 0 if driver.cuInit(0) or driver.cuDriverGetVersion(ctypes.byref(version)) else version.value


def _query_gpus(fields: str) -> str:
    """Return a line of comma-separated `fields` for each GPU, or an empty string without nvidia-smi."""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    return subprocess.run(command, capture_output=True, text=True).stdout if shutil.which(command[0]) else ""
