"""Public-domain photos that ship with scikit-image and Matplotlib, for the demo, the tests and the benchmarks."""

import io
from collections.abc import Sequence
from fractions import Fraction
from importlib.resources import files
from typing import Any

from PIL import Image, ImageDraw, ImageFilter


def load_astronaut() -> Image.Image:
    """Load the portrait of Eileen Collins, by NASA."""
    return _load_package_image("skimage", "data/astronaut.png")


def load_admiral() -> Image.Image:
    """Load the portrait of Grace Hopper, by the US Navy."""
    return _load_package_image("matplotlib", "mpl-data/sample_data/grace_hopper.jpg")


def load_coffee() -> Image.Image:
    """Load a photo of a cup of coffee, with no face."""
    return _load_package_image("skimage", "data/coffee.png")


def create_two_faces() -> Image.Image:
    """Paste two faces of similar size into one image."""
    image = Image.new("RGB", (1024, 512))
    image.paste(load_astronaut(), (0, 0))
    image.paste(load_admiral().resize((307, 360)), (600, 40))
    return image


def create_face_swap() -> Image.Image:
    """Create a crude fake by blending the astronaut's face onto the admiral."""
    face = load_astronaut().crop((172, 66, 278, 182)).resize((196, 214), Image.Resampling.BICUBIC)
    mask = Image.new("L", face.size)
    ImageDraw.Draw(mask).ellipse((22, 26, 174, 196), fill=255)
    photo = load_admiral()
    photo.paste(face, (168, 122), mask.filter(ImageFilter.GaussianBlur(8)))
    return photo


def encode_image(image: Image.Image, image_format: str = "JPEG", **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **{"quality": 92, **options})
    return buffer.getvalue()


def encode_clip(
    frames: Sequence[Image.Image],
    container: str = "mp4",
    codec: str = "libx264",
    rate: int | Fraction = 30,
    rotation: int = 0,
    mirrored: bool = False,
) -> bytes:
    """Encode `frames` at `rate` frames a second. `rotation` (degrees) and `mirrored` set the display matrix."""
    import av

    options = {"libx264": {"crf": "18", "preset": "veryfast"}, "libx265": {"x265-params": "log-level=none"}}.get(codec)
    with av.open(buffer := io.BytesIO(), "w", container) as clip:
        stream: Any = clip.add_stream(codec, rate, options)
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = *frames[0].size, "yuv420p"
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for frame in (*map(av.VideoFrame.from_image, frames), None):  # None flushes the encoder
            clip.mux(stream.encode(frame))
    return buffer.getvalue()


def _load_package_image(package: str, resource: str) -> Image.Image:
    image = Image.open(io.BytesIO((files(package) / resource).read_bytes())).convert("RGB")
    image.info.clear()
    return image
