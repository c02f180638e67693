"""Synthetic crops on which a runtime must reproduce a release's reference scores."""

import hashlib
import math

import numpy as np

_KNOT_COUNT = 6  # control points on each axis of the color field


def generate_probes(face_size: int, count: int = 4) -> np.ndarray:
    """Return `count` uint8 RGB crops of smooth color with fine noise.

    The pixels are part of the release format, so they must never change.
    """
    distances = np.linspace(0, _KNOT_COUNT - 1, face_size)[:, None] - np.arange(_KNOT_COUNT)
    weights = (256 * (1 - np.abs(distances)).clip(min=0)).round().astype(np.int64)  # bilinear, in 8-bit fixed point
    luminance, chroma = (_generate_noise(count, _KNOT_COUNT, _KNOT_COUNT, channels) for channels in (1, 3))
    knots = (3 * luminance + chroma) // 6 + np.array([60, 30, 15])
    colors = np.einsum("yi,nijc,xj->nyxc", weights, knots, weights, optimize=True) >> 16
    return (colors + _generate_noise(count, face_size, face_size, 1) // 32).clip(0, 255).astype(np.uint8)


def _generate_noise(*shape: int) -> np.ndarray:
    """Return integers from 0 to 255. Unlike NumPy's generators, SHAKE can't change with a library update."""
    stream = hashlib.shake_256(f"facejury {shape}".encode()).digest(math.prod(shape))
    return np.frombuffer(stream, np.uint8).reshape(shape).astype(np.int64)
