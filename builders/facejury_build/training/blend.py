"""Self-blended images (Shiohara and Yamasaki 2022): the seams and mismatches of a swap, made from one real face."""

import numpy as np
from PIL import Image, ImageStat

from facejury_build.training import filters

# The regions that manipulations replace, in fractions of the crop: center y, half-width, half-height, probability.
_REGIONS = np.array(
    [
        [0.62, 0.35, 0.36, 0.40],  # brows to chin
        [0.57, 0.29, 0.29, 0.20],  # eyes, nose and mouth
        [0.52, 0.37, 0.46, 0.10],  # including the forehead
        [0.74, 0.28, 0.21, 0.25],  # mouth
        [0.45, 0.33, 0.18, 0.05],  # eyes
    ]
)
_MASK_GRID = np.linspace(0, 1, 64, dtype=np.float32)
_RESTORED_RATE = 0.2  # the fraction of self-blends that imitate face restoration


def create_self_blend(square: Image.Image, rng: np.random.Generator) -> tuple[Image.Image, Image.Image]:
    """Return a real face, and the same face with an altered, misaligned copy of itself blended in."""
    if rng.random() < _RESTORED_RATE:
        return _imitate_restoration(square, rng)
    altered = _alter_color_and_sharpness(square, rng)
    real, overlay = (square, altered) if rng.random() < 0.7 else (altered, square)
    return real, blend_region(real, _misalign(overlay, rng), rng, opacity=float(rng.choice([0.5, 0.75, 1, 1, 1])))


def blend_donor_face(square: Image.Image, donor: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Blend another person's face into `square`, with its mean color partly matched."""
    square_mean, donor_mean = (np.add(ImageStat.Stat(image.reduce(4)).mean, 1) for image in (square, donor))
    overlay = filters.resize_randomly(donor, square.width, rng)
    return blend_region(square, filters.apply_tint(overlay, (square_mean / donor_mean) ** rng.random()), rng)


def blend_region(base: Image.Image, overlay: Image.Image, rng: np.random.Generator, opacity: float = 1) -> Image.Image:
    """Composite `overlay` onto `base` through a soft, irregular mask over one of `_REGIONS`."""
    center_y, *radii = _REGIONS[rng.choice(len(_REGIONS), p=_REGIONS[:, 3]), :3]
    half_width, half_height = radii * rng.uniform(0.85, 1.15, size=2)
    x = (_MASK_GRID - rng.normal(0.5, 0.035)) / half_width
    y = (_MASK_GRID[:, None] - rng.normal(center_y, 0.025)) / half_height
    exponent = rng.choice([2, 2.5, 3, 8])
    distance = (np.abs(x) ** exponent + np.abs(y) ** exponent) ** (1 / exponent)
    jitter = Image.fromarray(rng.normal(0, rng.uniform(0, 0.1), (5, 5)).astype(np.float32)).resize(distance.shape)
    alpha = opacity * (0.5 + (1 - distance + np.asarray(jitter)) / rng.uniform(0.05, 0.5)).clip(0, 1)
    mask = Image.fromarray((255 * alpha).astype(np.uint8)).resize(base.size, Image.Resampling.BILINEAR)
    return Image.composite(overlay, base, mask)


def _imitate_restoration(square: Image.Image, rng: np.random.Generator) -> tuple[Image.Image, Image.Image]:
    """Imitate a swap followed by face restoration: sharp features and smooth skin inside a softer frame."""
    real = _reduce_resolution(square, rng.uniform(1, 2.2), rng)
    restored = filters.apply_sharpening(filters.smooth_skin(square, rng), rng)
    return real, blend_region(real, _misalign(restored, rng), rng)


def _reduce_resolution(image: Image.Image, factor: float, rng: np.random.Generator) -> Image.Image:
    return filters.resize_randomly(filters.resize_randomly(image, round(image.width / factor), rng), image.width, rng)


def _alter_color_and_sharpness(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    magnitude = rng.uniform(0.2, 1)
    gains = np.exp(magnitude * (rng.uniform(-0.1, 0.1) + rng.uniform(-0.06, 0.06, size=3)))
    image = filters.apply_tint(image, gains, np.exp(magnitude * rng.uniform(-0.15, 0.15)))
    draw = rng.random()
    if draw < 0.6:
        return _reduce_resolution(image, rng.uniform(1.5, 4), rng)
    return filters.apply_sharpening(image, rng) if draw < 0.8 else image


def _misalign(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Translate, stretch and rotate by a few percent. The original fills the uncovered border."""
    magnitude, center = rng.uniform(0.2, 1), np.full(2, image.width / 2)
    matrix = np.eye(2) + magnitude * rng.uniform(-0.04, 0.04, size=(2, 2))
    offset = center - matrix @ center + magnitude * rng.uniform(-1, 1, size=2) * [0.03, 0.015] * image.width
    affine = np.column_stack([matrix, offset]).ravel().tolist()
    warped = image.convert("RGBA").transform(image.size, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
    return Image.composite(warped.convert("RGB"), image, warped)
