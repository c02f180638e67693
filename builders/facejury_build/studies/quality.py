"""Image quality features of a crop. They should not predict its label."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

_EPSILON = 1e-6  # avoids division by zero on a flat crop


class Sharpness(NamedTuple):
    """Statistics of an image's absolute Laplacian."""

    std: float
    """Dominated by edges."""
    median: float
    """Dominated by noise."""
    mean: float


def measure_sharpness(gray: np.ndarray) -> Sharpness:
    laplacian = np.abs(ndimage.laplace(gray))
    return Sharpness(laplacian.std(), np.median(laplacian), laplacian.mean())


def measure_appearance(crop: np.ndarray) -> list[float]:
    """Return the brightness, contrast, saturation, sharpness and noise of an RGB crop."""
    gray = crop.mean(axis=2)
    sharpness = measure_sharpness(gray)
    return [gray.mean(), gray.std(), np.ptp(crop, axis=2).mean(), sharpness.std, sharpness.median]


def measure_processing_traces(crop: np.ndarray) -> dict[str, list[float]]:
    """Return the features that reveal the original size, the sharpness and the JPEG compression of an RGB crop."""
    image = Image.fromarray(crop).convert("L")
    gray = np.asarray(image, float)
    sharpness = measure_sharpness(gray)
    half_error, quarter_error = (_compute_mae(gray, image.reduce(factor).resize(image.size)) for factor in (2, 4))
    jpeg_errors = [_compute_mae(gray, _compress_jpeg(image, quality)) for quality in (60, 90)]
    return {
        "size": [half_error / (quarter_error + _EPSILON)],
        "sharpness": [sharpness.std, sharpness.median],
        "JPEG": [error / (sharpness.mean + _EPSILON) for error in jpeg_errors],
    }


def _compress_jpeg(image: Image.Image, quality: int) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer)


def _compute_mae(gray: np.ndarray, image: Image.Image) -> float:
    return float(np.abs(gray - np.asarray(image)).mean())
