"""The image operations that augmentation and self-blending share."""

import io

import numpy as np
from PIL import Image, ImageChops, ImageFilter

_RESAMPLINGS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS, Image.Resampling.BOX)


def apply_tint(image: Image.Image, gains: np.ndarray | float = 1.0, gamma: float = 1.0) -> Image.Image:
    """Apply a gamma curve, then a gain for each channel."""
    curves = 255 * np.broadcast_to(gains, 3)[:, None] * np.linspace(0, 1, 256) ** gamma
    return image.point(curves.clip(0, 255).round().astype(int).ravel().tolist())


def resize_randomly(image: Image.Image, side: int, rng: np.random.Generator) -> Image.Image:
    """Resize to a square of `side` pixels with a random filter."""
    return image.resize((side, side), _RESAMPLINGS[rng.integers(len(_RESAMPLINGS))])


def apply_blur(image: Image.Image, radius_fraction: float) -> Image.Image:
    """Apply a Gaussian blur whose radius is `radius_fraction` of the image width."""
    return image.filter(ImageFilter.GaussianBlur(radius_fraction * image.width))


def apply_sharpening(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.filter(ImageFilter.UnsharpMask(rng.uniform(0.8, 2.5), int(rng.integers(30, 160)), threshold=0))


def smooth_skin(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Blur low-contrast texture and keep edges, as a beauty filter does."""
    blurred = apply_blur(image, rng.uniform(0.008, 0.025))
    detail = ImageChops.difference(image, blurred).convert("L").filter(ImageFilter.BoxBlur(1))
    edge_level = rng.uniform(8, 30)
    return Image.composite(image, blurred, detail.point(lambda level: min(255, int(255 * (level / edge_level) ** 2))))


def add_noise(image: Image.Image, deviation: float, rng: np.random.Generator) -> Image.Image:
    """Add Gaussian luminance or color noise. The number of draws from `rng` doesn't depend on the image size."""
    shape = (image.height, image.width, rng.choice([1, 3]))
    noise = np.random.default_rng(rng.integers(1 << 62)).standard_normal(shape, np.float32) * deviation
    return Image.fromarray((np.asarray(image) + noise).round().clip(0, 255).astype(np.uint8))


def compress_jpeg(image: Image.Image, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=int(quality))
    return Image.open(file)
