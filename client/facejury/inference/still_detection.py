"""Tells one repeated image from the frames of a camera, even after lossy encoding."""

import math

import numpy as np

from facejury.inference.cropping import compute_square_box
from facejury.inference.image import DecodedImage
from facejury.verdict import Box

_PATCH_SIDE = 128
_MAX_NOISE_PATCH_COUNT = 12  # every pair is compared
_MIN_DISPLACEMENT = 0.03  # in pixels of the patch; encoding errors look like up to 0.01
# In 8-bit levels. A video encoder removes most sensor noise, and JPEG keeps it.
_MIN_VIDEO_NOISE, _MIN_BURST_NOISE = 0.15, 0.6


class StillDetector:
    """Compares the same region of every added frame: the square around the first frame's face."""

    def __init__(self, is_video: bool) -> None:
        self._min_noise = _MIN_VIDEO_NOISE if is_video else _MIN_BURST_NOISE
        self._relative_face: np.ndarray | None = None  # in units of the frame's longer side, which may change
        self._patches: list[np.ndarray] = []

    def add_frame(self, image: DecodedImage, face: Box) -> None:
        if self._relative_face is None:
            self._relative_face = np.divide(face, max(image.size))
        x, y, width, height = (self._relative_face * max(image.size)).round().astype(int).tolist()
        square = compute_square_box(Box(x, y, max(1, width), height), image.size)
        self._patches.append(np.asarray(image.crop_square(square, _PATCH_SIDE).convert("L")))

    def is_still(self) -> bool:
        """Return whether most frames show neither motion nor sensor noise. A single frame is a still."""
        if len(self._patches) < 2:
            return True
        patches = np.array(self._patches, np.float32)
        if _measure_displacement(patches) >= _MIN_DISPLACEMENT:
            return False
        return _measure_noise(patches[:: math.ceil(len(patches) / _MAX_NOISE_PATCH_COUNT)]) < self._min_noise


def _measure_displacement(patches: np.ndarray) -> float:
    """Return the patches' median distance from their median position, by one Lucas-Kanade step.

    Encoding errors can be as large as the changes from a small motion, but they don't follow the image's gradient.
    """
    mean_patch = patches.mean(axis=0)
    gradients = np.reshape(np.gradient(mean_patch), (2, -1))
    differences = (patches - mean_patch).reshape(len(patches), -1)
    positions = np.linalg.pinv(gradients @ gradients.T) @ (gradients @ differences.T)
    return float(np.median(np.hypot(*(positions - np.median(positions, axis=1, keepdims=True)))))


def _measure_noise(patches: np.ndarray) -> float:
    """Return the lower quartile of the mean differences between each patch and the most similar other patch.

    Noise changes every frame, whereas an encoder copies a still between the frames in which it refines it.
    """
    differences = np.array([np.abs(patches - patch).mean(axis=(1, 2)) for patch in patches])
    np.fill_diagonal(differences, np.inf)
    return float(np.quantile(differences.min(axis=1), 0.25))
