"""Square crops of an image, at any rotation. Angles are in degrees counterclockwise, as in Pillow's `rotate`."""

import math
from typing import override

import numpy as np
from PIL import Image

from facejury.inference.image import DecodedImage, resample
from facejury.verdict import Box

_ROTATION_OVERSAMPLING = 2  # rotated pixels per output pixel, so that the final resize hides the interpolation


class TurnedImage(DecodedImage):
    """A view of `source`, rotated by a multiple of 90 degrees. Only the requested previews and crops are rotated."""

    def __init__(self, source: DecodedImage, rotation: int) -> None:
        self.source, self.rotation = source, rotation % 360
        self.size = source.size[::-1] if rotation % 180 else source.size

    @override
    def create_preview(self, side: int) -> Image.Image:
        return self._rotate(self.source.create_preview(side))

    @override
    def crop_square(self, square: Box, side: int) -> Image.Image:
        return self._rotate(self.source.crop_square(self.to_source(square), side))

    @override
    def is_opaque(self, box: Box) -> bool:
        """Return whether `box`, which must be a square, is opaque."""
        return self.source.is_opaque(self.to_source(box))

    def to_source(self, box: Box) -> Box:
        """Move the center of `box` to the coordinates of `source`. Its width and height are not swapped."""
        if not self.rotation:
            return box
        offset = rotate_points(np.subtract(box.center, np.divide(self.size, 2)), -self.rotation)
        return create_centered_box(offset + np.divide(self.source.size, 2), box.width, box.height)

    def _rotate(self, pixels: Image.Image) -> Image.Image:
        return pixels.rotate(self.rotation, expand=True) if self.rotation else pixels


def compute_square_box(face: Box, image_size: tuple[int, int], zoom: float = 1.0) -> Box:
    """Return the square centered on `face`, with `zoom` times its longer side.

    The square is shifted and shrunk to fit in `image_size`, because a detector could use padding as a shortcut.
    """
    side = min(round(face.side * zoom), *image_size)
    x = min(max(0, face.x + (face.width - side) // 2), image_size[0] - side)
    y = min(max(0, face.y + (face.height - side) // 2), image_size[1] - side)
    return Box(x, y, side, side)


def compute_source_square(face: Box, rotation: int, image_size: tuple[int, int]) -> Box:
    """Return the square of the image from which `crop_face` reads its pixels."""
    angle = math.radians(rotation)
    return compute_square_box(face, image_size, abs(math.cos(angle)) + abs(math.sin(angle)))


def crop_face(image: DecodedImage, face: Box, rotation: int, side: int) -> Image.Image:
    """Rotate `image` about the center of `face`, and return the square around `face`, resized to `side` pixels.

    Where a rotated square leaves the image, the image is mirrored, as in training.
    """
    region = compute_source_square(face, rotation, image.size)
    if not rotation:
        return image.crop_square(region, side)
    rotated_side = min(face.side, _ROTATION_OVERSAMPLING * side)
    pixels = np.asarray(image.crop_square(region, round(region.side * rotated_side / face.side)))
    padding, scale = rotated_side, len(pixels) / region.side
    padded = Image.fromarray(np.pad(pixels, ((padding, padding), (padding, padding), (0, 0)), "symmetric"))
    center = np.subtract(face.center, region[:2]) * scale + padding
    square = rotate_square(padded, center, rotation, rotated_side, Image.Resampling.BICUBIC)
    return resample(square, (0, 0, rotated_side, rotated_side), side)


def rotate_square(
    pixels: Image.Image, center: np.ndarray, rotation: float, side: int, resampling: Image.Resampling
) -> Image.Image:
    """Rotate `pixels` about `center`, and return the square of `side` pixels around it, padded with black."""
    matrix = rotate_points(np.eye(2), -rotation).T
    affine = np.column_stack([matrix, center - matrix.sum(axis=1) * side / 2])
    return pixels.transform((side, side), Image.Transform.AFFINE, affine.ravel().tolist(), resampling)


def rotate_points(points: np.ndarray, rotation: float) -> np.ndarray:
    """Rotate `points`, whose last axis is x and y, about the origin. The y axis points down."""
    cosine, sine = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
    return points @ np.array([[cosine, -sine], [sine, cosine]])


def create_centered_box(center: np.ndarray, width: int, height: int) -> Box:
    return Box(round(center[0] - width / 2), round(center[1] - height / 2), width, height)
