"""The benchmarks' inputs: crops, selfies, clips and unscorable photos."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))  # a script can only import its siblings

import samples

_NOISE_STANDARD_DEVIATION = 3.0  # gray levels
_FRAME_RATE = 30
_MAX_OFFSET = 20  # pixels that a clip's frame moves from the center


def create_crops(face_size: int, count: int = 16) -> list[np.ndarray]:
    photo = samples.load_astronaut()
    boxes = [(166 + shift, 62, 282 + shift, 178) for shift in range(-count // 2, count // 2)]
    return [np.asarray(photo.crop(box).resize((face_size, face_size))) for box in boxes]


def create_selfie(width: int, height: int) -> bytes:
    """Create a JPEG whose face fills half its width. Noise gives it a camera photo's file size and decoding time."""
    image = samples.load_admiral().crop((50, 10, 470, 570)).resize((width, height), Image.Resampling.BICUBIC)
    noise = np.random.default_rng(0).standard_normal((height, width, 1), np.float32) * _NOISE_STANDARD_DEVIATION
    return samples.encode_image(Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8)))


def create_selfies() -> list[bytes]:
    """Create one selfie at each size that login pages and apps commonly upload."""
    return [create_selfie(480, 640), create_selfie(720, 960), create_selfie(1080, 1440)]


def create_photos_by_format() -> dict[str, bytes]:
    """Create photos whose size, format or content gives each a different preprocessing cost."""
    jpeg = create_selfie(1200, 1600)
    return {
        "VGA JPEG": create_selfie(480, 640),
        "2 MP JPEG": jpeg,
        "2 MP PNG": samples.encode_image(Image.open(io.BytesIO(jpeg)), "PNG"),
        "48 MP JPEG": create_selfie(6000, 8000),
        "no face": samples.encode_image(samples.load_coffee().resize((1600, 1200))),
    }


def create_clip(width: int, height: int, seconds: int) -> bytes:
    """Create an H.264 clip of a noisy selfie with camera shake."""
    return samples.encode_clip(_create_frames(width, height, range(_FRAME_RATE * seconds)), rate=_FRAME_RATE)


def create_burst(width: int, height: int, count: int) -> list[bytes]:
    """Create `count` JPEGs of a noisy selfie, taken a fifth of a second apart with camera shake."""
    frame_indices = [index * _FRAME_RATE // 5 for index in range(count)]
    return [samples.encode_image(frame) for frame in _create_frames(width, height, frame_indices)]


def _create_frames(width: int, height: int, frame_indices: Iterable[int]) -> list[Image.Image]:
    image = Image.open(io.BytesIO(create_selfie(width + 2 * _MAX_OFFSET, height + 2 * _MAX_OFFSET)))
    frames = []
    for index in frame_indices:
        x, y = round(_MAX_OFFSET * (1 + np.sin(index / 9))), round(_MAX_OFFSET * (1 + np.cos(index / 7)))
        frames.append(image.rotate(x / _MAX_OFFSET).crop((x, y, x + width, y + height)))
    return frames


def create_bad_photos() -> list[bytes]:
    """Create unscorable photos: an empty file, a truncated one, one with no face and one with two."""
    return [
        b"",
        create_selfie(480, 640)[:10_000],
        samples.encode_image(samples.load_coffee()),
        samples.encode_image(samples.create_two_faces()),
    ]
