"""Keeps photos out of the shared memory regions through which Triton passes tensors to its Python workers."""

import mmap
import os
import shutil
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from facejury import protocol
from facejury.limits import MAX_BURST_BYTES
from facejury.server.watchdog import SHARED_MEMORY_DIRECTORY

REGION_PREFIX = "facejury_"
_MIN_FREE_BYTES = 2 * MAX_BURST_BYTES  # the largest burst, beside four of the largest photos
_IMAGE_TENSORS = {protocol.PHOTO, protocol.FACE, protocol.CLIP, protocol.EXPLANATION}
_REGION_ARGUMENT_INDEX = 2  # in the command line of triton_python_backend_stub
_MIN_IMAGE_BYTES = 128  # a shorter tensor holds no face, and could equal one of Triton's own structures
_SEARCH_PREFIX_BYTES = 64
_NEARBY_BYTES = 4096
_HEADER_BYTES = 64  # Triton stores a tensor's size within this distance before its data


def find_capacity_problem() -> str | None:
    """Describe the problem if the shared memory is too small for the input limits."""
    if (free_bytes := shutil.disk_usage(SHARED_MEMORY_DIRECTORY).free) >= _MIN_FREE_BYTES:
        return None
    return (
        f"Large photos need {_MIN_FREE_BYTES // 2**20} MB in {SHARED_MEMORY_DIRECTORY}, and {free_bytes // 2**20} MB "
        "is free. In Docker, pass --shm-size 1g."
    )


def find_permission_problem(triton_pid: int) -> str | None:
    """Describe the problem if the watchdog could not make Triton's regions private from their creation."""
    if not any(status.st_mode & 0o077 for status in stat_regions(triton_pid).values()):
        return None
    return f"This system has no seccomp filters, so other users can open {SHARED_MEMORY_DIRECTORY} while a model loads."


def stat_regions(pid: int) -> dict[Path, os.stat_result]:
    """Return the status of each region that process `pid` has open, by its path in /proc. It has no other name."""
    regions = {}
    for path in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(OSError):  # closed since it was listed
            target = path.readlink()
            if target.name.startswith(REGION_PREFIX) and target.parent.samefile(SHARED_MEMORY_DIRECTORY):
                regions[path] = path.stat()
    return regions


class WorkerRegion:
    """The calling worker's region. Construction unlinks it, so that nobody can open it and no crash leaves it behind.

    Triton and the worker have both opened it by then, and they resize it through their descriptors.
    """

    def __init__(self) -> None:
        arguments = Path("/proc/self/cmdline").read_bytes().split(b"\0")
        path = SHARED_MEMORY_DIRECTORY / os.fsdecode(arguments[_REGION_ARGUMENT_INDEX])
        self._descriptor = os.open(path, os.O_RDWR)
        path.unlink()
        self._memory = mmap.mmap(self._descriptor, 0)
        self._previous_outputs: list[Any] = []
        self._first_offset = 0

    def erase_images(self, requests: Iterable[Any], responses: Iterable[Any]) -> None:
        """Zero the images in a batch's `requests`, and those in the previous batch's `responses`.

        Triton copies a response into the region after the batch ends. A reference to its tensor keeps that memory
        allocated, so that the next call can zero it safely.
        """
        if len(self._memory) != self._memory.size():
            self._memory = mmap.mmap(self._descriptor, 0)
        inputs = _select_images(tensor for request in requests for tensor in request.inputs())
        offset = self._first_offset  # Triton usually allocates where it did before, and then consecutively
        for index, tensor in enumerate(inputs + self._previous_outputs):
            parts = _serialize_array(tensor.as_numpy())
            if (size := sum(map(len, parts))) < _MIN_IMAGE_BYTES:
                continue
            nearby_start = self._find_tensor(parts, size, offset, offset + _NEARBY_BYTES)
            if start := nearby_start or self._find_tensor(parts, size, 0, len(self._memory)):
                np.frombuffer(self._memory, np.uint8, size, start).fill(0)
                offset = start + size
                if index == 0:
                    self._first_offset = start - _HEADER_BYTES
        self._previous_outputs = _select_images(tensor for item in responses for tensor in item.output_tensors())

    def _find_tensor(self, parts: list[bytes], size: int, search_start: int, search_end: int) -> int | None:
        """Return the offset of the tensor whose data is `parts`. The backend's API has no address for BYTES data."""
        prefix = b"".join(part[:_SEARCH_PREFIX_BYTES] for part in parts)[:_SEARCH_PREFIX_BYTES]
        size_field = struct.pack("<Q", size)
        for field_offset in self._find_all(size_field.rstrip(b"\0"), search_start, search_end):  # zeros slow a search
            if self._contains_parts([size_field], field_offset):
                for start in self._find_all(prefix, field_offset, field_offset + _HEADER_BYTES + len(prefix)):
                    if self._contains_parts(parts, start):
                        return start
        return None

    def _find_all(self, pattern: bytes, start: int, end: int) -> Iterator[int]:
        while (start := self._memory.find(pattern, start, end)) >= 0:
            yield start
            start += 1

    def _contains_parts(self, parts: list[bytes], offset: int) -> bool:
        for part in parts:
            stored = memoryview(self._memory)[offset : offset + len(part)]
            if len(stored) != len(part) or not part.startswith(stored):  # much faster than comparing memoryviews
                return False
            offset += len(part)
        return True


def _select_images(tensors: Iterable[Any]) -> list[Any]:
    return [tensor for tensor in tensors if tensor.name() in _IMAGE_TENSORS]


def _serialize_array(array: np.ndarray) -> list[bytes]:
    """Return the consecutive parts of `array` in Triton's layout, in which a length precedes each string."""
    if array.dtype != object:
        return [array.tobytes()]
    return [part for item in array.flat for part in (struct.pack("<I", len(item)), item)]
