"""The edits that a camera, an app or an attacker's photo editor applies to a photo."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from facejury.verdict import Box

type Edit = Callable[[Image.Image, Box], Image.Image]
"""Takes an RGB image and the box of its face."""

_SMALL_FACE_SIDE = 56  # pixels, slightly over `limits.MIN_FACE_SIDE`


def _compress_jpeg(image: Image.Image, quality: int) -> Image.Image:
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


def _add_noise(image: Image.Image, standard_deviation: float) -> Image.Image:
    noise = np.random.default_rng(0).normal(0, standard_deviation, (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + noise).round().clip(0, 255).astype(np.uint8))


def _scale_brightness(image: Image.Image, factor: float) -> Image.Image:
    return image.point(lambda level: min(255, round(factor * level)))


def _scale_size(image: Image.Image, x_factor: float, y_factor: float) -> Image.Image:
    return image.resize((max(1, round(image.width * x_factor)), max(1, round(image.height * y_factor))))


def _get_region(face: Box, left: float, top: float, right: float, bottom: float) -> list[float]:
    """Convert corners from fractions of `face` to pixels."""
    return (np.multiply([left, top, right, bottom], face[2:] * 2) + face[:2] * 2).tolist()


def _draw_mask(image: Image.Image, face: Box) -> Image.Image:
    region = _get_region(face, 0.02, 0.55, 0.98, 1.0)
    ImageDraw.Draw(image := image.copy()).rounded_rectangle(region, face.side // 8, "lightblue")
    return image


def _draw_sunglasses(image: Image.Image, face: Box) -> Image.Image:
    draw = ImageDraw.Draw(image := image.copy())
    for left, right in ((0.05, 0.47), (0.53, 0.95)):
        draw.rounded_rectangle(_get_region(face, left, 0.3, right, 0.52), face.side // 14, (15, 15, 20))
    draw.rectangle(_get_region(face, 0, 0.34, 1, 0.37), (15, 15, 20))
    return image


def _smooth_skin(image: Image.Image, face: Box) -> Image.Image:
    """Blend a median filter into the oval of the face, as a beauty filter does."""
    ImageDraw.Draw(oval := Image.new("L", image.size)).ellipse(_get_region(face, 0.03, 0.05, 0.97, 0.98), 230)
    smoothed = image.filter(ImageFilter.MedianFilter(2 * max(1, face.side // 50) + 1))
    return Image.composite(smoothed, image, oval.filter(ImageFilter.GaussianBlur(face.side / 30)))


# The names are keys of `figures.json`.
EDITS: dict[str, Edit] = {
    "Turned by 90 degrees": lambda image, _: image.rotate(90, expand=True),
    "Upside down": lambda image, _: image.rotate(180),
    "Tilted by 35 degrees": lambda image, _: image.rotate(35, Image.Resampling.BICUBIC, expand=True),
    "Squeezed to 65% of the width": lambda image, _: _scale_size(image, 0.65, 1),
    "Squeezed to 65% of the height": lambda image, _: _scale_size(image, 1, 0.65),
    "Grey": lambda image, _: image.convert("L").convert("RGB"),
    "Washed out, to 35% contrast": lambda image, _: ImageEnhance.Contrast(image).enhance(0.35),
    "Dim light, at 40%": lambda image, _: _scale_brightness(image, 0.4),
    "Dark, at 15%": lambda image, _: _scale_brightness(image, 0.15),
    "Overexposed, at 200%": lambda image, _: _scale_brightness(image, 2),
    "Blur of 1.5 px": lambda image, _: image.filter(ImageFilter.GaussianBlur(1.5)),
    "Blur of 3 px": lambda image, _: image.filter(ImageFilter.GaussianBlur(3)),
    "Half the size": lambda image, _: image.reduce(2),
    "Face of 56 px": lambda image, face: _scale_size(image, *[_SMALL_FACE_SIDE / face.side] * 2),
    "Noise of 5 grey levels": lambda image, _: _add_noise(image, 5),
    "Noise of 20 grey levels": lambda image, _: _add_noise(image, 20),
    "JPEG at quality 60": lambda image, _: _compress_jpeg(image, 60),
    "JPEG at quality 30": lambda image, _: _compress_jpeg(image, 30),
    "JPEG at quality 20": lambda image, _: _compress_jpeg(image, 20),
    "Masked": _draw_mask,
    "Sunglasses": _draw_sunglasses,
    "Half cut off": lambda image, face: image.crop((0, 0, max(1, round(face.center[0])), image.height)),
    "Skin smoothed": _smooth_skin,
}
