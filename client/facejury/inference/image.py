"""Decodes images to upright sRGB pixels, at the lowest sufficient resolution."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import override

import numpy as np
from PIL import Image

from facejury.inference.color import Cicp, convert_from_cicp, convert_from_icc
from facejury.inference.image_file import (
    JPEG_FORMATS,
    is_animated,
    open_image,
    read_cicp,
    read_orientation,
    verify_last_scan,
)
from facejury.limits import MAX_BYTES
from facejury.verdict import Box, Reason

PREVIEW_SIDE = 960  # a large image is first decoded at about this size
_OVERSAMPLING = 1.5  # decoded pixels per output pixel, so that the final resize hides artifacts of reduced decoding
_MIN_OPAQUE_ALPHA = 250  # lossy formats decode an opaque alpha to slightly under 255
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_AXIS_SWAPPING_ORIENTATIONS = (5, 6, 7, 8)

type ImageDecoder = Callable[[], DecodedImage]


class UnscorableError(Exception):
    """The input can't be scored. Preprocessing converts this into an unscorable verdict with `reason`."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


class DecodedImage:
    """Upright pixels. Boxes are in the coordinates of the full `size`, even if the pixels have a lower resolution.

    Colors are converted to sRGB in each preview and crop, which is faster than converting every pixel.
    """

    def __init__(
        self,
        pixels: Image.Image,
        size: tuple[int, int] | None = None,
        cicp: Cicp | None = None,
        icc_profile: bytes = b"",
    ) -> None:
        self._pixels, self._cicp, self._icc_profile = pixels, cicp or Cicp(), icc_profile
        self.size = size or pixels.size
        reduction_factor = max(pixels.size) // PREVIEW_SIDE
        self._preview = pixels.reduce(reduction_factor) if reduction_factor > 1 else pixels

    def create_preview(self, side: int) -> Image.Image:
        """Return the whole image, resized to `side` pixels on its longer side."""
        width, height = (max(1, round(length * side / max(self.size))) for length in self.size)
        preview = self._preview.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1.5)
        return convert_from_cicp(preview, self._cicp)

    def crop_square(self, square: Box, side: int) -> Image.Image:
        """Return the region `square`, resized to `side` pixels."""
        width, height = self._pixels.size
        scale_x, scale_y = width / self.size[0], height / self.size[1]
        left, top, right, bottom = square.corners
        corners = (left * scale_x, top * scale_y, min(right * scale_x, width), min(bottom * scale_y, height))
        crop = resample(self._pixels, corners, side)
        if self._icc_profile and not self._cicp.needs_conversion:
            return convert_from_icc(crop, self._icc_profile)
        return convert_from_cicp(crop, self._cicp)

    def is_opaque(self, box: Box) -> bool:
        return True


class EncodedImage(DecodedImage):
    """An image file, decoded at preview resolution, and again if a crop needs a higher one."""

    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_BYTES:
            raise UnscorableError(Reason.TOO_LARGE)
        self._data = data
        with translate_decoder_errors():
            image = _open_still_image(data)
            verify_last_scan(image)
            orientation = read_orientation(image)
            self._transpose = _TRANSPOSE_BY_ORIENTATION.get(orientation)
            size = (image.height, image.width) if orientation in _AXIS_SWAPPING_ORIENTATIONS else image.size
            self._decode_pixels(image, PREVIEW_SIDE / max(size))
        super().__init__(self._pixels, size, read_cicp(image), image.info.get("icc_profile") or b"")

    @override
    def crop_square(self, square: Box, side: int) -> Image.Image:
        min_scale = min(1.0, _OVERSAMPLING * side / square.side)
        if self._pixels.width < int(min_scale * self.size[0]):
            with translate_decoder_errors():
                self._decode_pixels(open_image(self._data), min_scale)
        return super().crop_square(square, side)

    @override
    def is_opaque(self, box: Box) -> bool:
        return self._alpha is None or np.asarray(self._alpha.crop(box.corners)).min() >= _MIN_OPAQUE_ALPHA

    def _decode_pixels(self, image: Image.Image, min_scale: float) -> None:
        """Decode at `min_scale` or higher. Only JPEG has reduced decoding; other formats decode at full size."""
        if image.format in JPEG_FORMATS:  # for HEIF, `draft` can substitute a thumbnail that shows another face
            image.draft(None, (max(1, int(image.width * min_scale)), max(1, int(image.height * min_scale))))
        image.load()
        if self._transpose is not None:
            image = image.transpose(self._transpose)
        self._alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
        image.info.pop("transparency", None)
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grayscale instead of scaling it
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        self._pixels = image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


def resample(image: Image.Image, corners: tuple[float, float, float, float], side: int) -> Image.Image:
    """Resize the region `corners` to a square of `side` pixels. Training and serving both make their crops with it."""
    return image.resize((side, side), Image.Resampling.BICUBIC, box=corners, reducing_gap=3.0)


def read_pixel_count(data: bytes) -> int:
    """Return the number of pixels that the header of `data` declares. Raises `UnscorableError` for a bad header."""
    with translate_decoder_errors():
        image = _open_still_image(data)
    return image.width * image.height


def is_image(data: bytes) -> bool:
    """Return whether `data` has the header of a supported format."""
    try:
        read_pixel_count(data)
    except UnscorableError as error:
        return error.reason is not Reason.UNREADABLE
    return True


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Convert a decoder's exceptions into `UnscorableError`."""
    try:
        yield
    except (UnscorableError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnscorableError(Reason.TOO_LARGE) from error
    except Exception as error:  # on corrupt input, decoders raise nearly every built-in exception type
        raise UnscorableError(Reason.UNREADABLE) from error


def _open_still_image(data: bytes) -> Image.Image:
    """Parse only the headers, and reject an oversized or animated image."""
    image = open_image(data)
    if is_animated(image):
        raise UnscorableError(Reason.ANIMATED)
    return image
