"""Augmentation that is identical for both faces of a pair, so that image quality carries no label information."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

from facejury.inference.image import resample
from facejury.inference.preprocessing import compute_square_box
from facejury.limits import MIN_FACE_SIDE
from facejury.verdict import Box
from facejury_build.training import filters

type Edit = Callable[[Image.Image, np.random.Generator], Image.Image]

_STRONG_EDIT_RATE = 0.3  # the fraction of pairs that get one of `_STRONG_EDITS`


def sample_square_crop(image: Image.Image, face: Box, rng: np.random.Generator) -> Image.Image:
    """Crop the face with a random shift, zoom and flip, and sometimes with roll and a changed aspect ratio."""
    shift_x, shift_y = (rng.normal(0, 0.03, size=2) * face.side).round().astype(int).tolist()
    shifted = face._replace(x=face.x + shift_x, y=face.y + shift_y)
    square = compute_square_box(shifted, image.size, rng.uniform(0.82, 1.08))
    if rng.random() < 0.3:
        log_aspect = rng.uniform(-0.3, 0.3) * (rng.random() < 0.4)
        crop = _warp_square(image, square, math.radians(rng.uniform(-20, 20)), math.exp(log_aspect))
    else:
        crop = image.crop(square.corners)
    return crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else crop


def apply_paired_augmentation(
    squares: Sequence[Image.Image], face_size: int, rng: np.random.Generator, strong_rate: float = _STRONG_EDIT_RATE
) -> list[np.ndarray]:
    """Return a crop of `face_size` for each square, all with the same random lighting, edits and compression."""
    seed, crops = rng.integers(1 << 62), []
    for square in squares:
        shared_rng = np.random.default_rng(seed)
        image = _vary_lighting(square, shared_rng)
        if shared_rng.random() < strong_rate:
            image = _STRONG_EDITS[shared_rng.integers(len(_STRONG_EDITS))](image, shared_rng)
        image = _vary_capture(image, shared_rng)
        crops.append(np.asarray(resample(image, (0, 0, *image.size), face_size)))
    return crops


def _warp_square(image: Image.Image, square: Box, angle: float, aspect: float) -> Image.Image:
    """Crop `square` after rotating about its center and stretching by `aspect`. The image border is mirrored."""
    padding = square.side // 2
    padded = Image.fromarray(np.pad(np.asarray(image), ((padding, padding), (padding, padding), (0, 0)), "symmetric"))
    cosine, sine, half_side = math.cos(angle), math.sin(angle), square.side / 2
    matrix = np.array([[cosine, -sine], [sine, cosine]]) * [max(1, aspect), max(1, 1 / aspect)]
    offset = np.add(square[:2], padding + half_side) - matrix.sum(axis=1) * half_side
    affine = np.column_stack([matrix, offset]).ravel().tolist()
    return padded.transform(square[2:], Image.Transform.AFFINE, affine, Image.Resampling.BICUBIC)


def _vary_lighting(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    if rng.random() < 0.6:
        image = ImageEnhance.Color(image).enhance(rng.uniform(0.7, 1.25))
        gains = rng.uniform(0.65, 1.15) * rng.uniform(0.95, 1.05, size=3)
        image = filters.apply_tint(image, gains, np.exp(rng.uniform(-0.25, 0.25)))
    return image


def _vary_capture(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Apply the resizing, blur, sharpening, noise and compression of an ordinary camera and app."""
    if rng.random() < 0.3:
        side = MIN_FACE_SIDE + rng.triangular(0, 1, 1) * max(0, image.width - MIN_FACE_SIDE)
        image = filters.resize_randomly(image, round(side), rng)
    if rng.random() < 0.12:
        image = filters.apply_blur(image, rng.uniform(0.002, 0.008))
    if rng.random() < 0.2:
        image = filters.apply_sharpening(image, rng)
    if rng.random() < 0.15:
        image = filters.add_noise(image, rng.uniform(1, 6), rng)
    return filters.compress_jpeg(image, int(rng.integers(45, 96))) if rng.random() < 0.5 else image


def _occlude(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Cover a random rectangle, the eyes or the mouth with one color."""
    size = rng.uniform(0.15, 0.45, size=2)
    corner = rng.random(2) * (1 - size)
    regions = ([*corner, *corner + size], [0.15, 0.28, 0.85, 0.5], [0.15, 0.58, 0.85, 1.0])
    corners = image.width * (regions[rng.choice(3, p=[0.6, 0.2, 0.2])] + rng.uniform(-0.04, 0.04, size=4))
    color = (rng.integers(256, size=3) * rng.uniform(0.1, 1)).astype(int).tolist()
    image = image.copy()
    ImageDraw.Draw(image).rounded_rectangle(corners.round().tolist(), int(rng.random() * image.width / 8), tuple(color))
    return image


def _retouch_face(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Smooth and brighten the skin inside a feathered oval, as a beauty app does. It must not pass for a swap."""
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).ellipse((image.width * rng.normal([0.12, 0.05, 0.88, 0.98], 0.03)).tolist(), 255)
    retouched = filters.apply_tint(filters.smooth_skin(image, rng), rng.uniform(1, 1.08))
    return Image.composite(retouched, image, filters.apply_blur(mask, 0.04))


# What an attacker's photo editor or a poor camera does to a face.
_STRONG_EDITS: tuple[Edit, ...] = (
    _occlude,
    _occlude,
    filters.smooth_skin,
    _retouch_face,
    lambda image, _: image.convert("L").convert("RGB"),
    lambda image, rng: ImageEnhance.Contrast(image).enhance(rng.uniform(0.25, 0.7)),
    lambda image, rng: filters.apply_tint(image, rng.uniform(0.2, 0.6), rng.uniform(1, 1.4)),
    lambda image, rng: filters.apply_tint(image, rng.uniform(1.2, 2), rng.uniform(0.7, 1)),
    lambda image, rng: filters.add_noise(image, rng.uniform(6, 20), rng),
    lambda image, rng: filters.compress_jpeg(image, int(rng.integers(15, 30))),
    lambda image, rng: filters.compress_jpeg(image, int(rng.integers(30, 45))),
    lambda image, rng: filters.resize_randomly(image, int(rng.integers(40, 72)), rng),
    lambda image, rng: filters.apply_blur(image, rng.uniform(0.008, 0.022)),
)
