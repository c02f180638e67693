import numpy as np
import pillow_heif
import pytest
from PIL import Image

import samples
from facejury import Box
from facejury.inference import image as image_module
from facejury.inference.image import EncodedImage, UnscorableError, is_image
from facejury.inference.image_file import FORMATS
from samples import encode_image
from support.images import STORAGE_TRANSPOSES, encode_with_orientation

IMAGE = samples.load_astronaut().crop((160, 50, 288, 146))
LOSSLESS_HEIF = {"quality": -1, "chroma": 444, "matrix_coefficients": 0, "enc_params": {"preset": "ultrafast"}}


@pytest.mark.parametrize("orientation", STORAGE_TRANSPOSES)
@pytest.mark.parametrize(
    ("image_format", "options"), [("PNG", {}), ("WEBP", {"lossless": True}), ("HEIF", LOSSLESS_HEIF)]
)
def test_orientation_is_applied_exactly_once(orientation, image_format, options):
    decoded = EncodedImage(encode_with_orientation(IMAGE, orientation, image_format, **options))
    assert decoded.size == IMAGE.size
    np.testing.assert_array_equal(decoded.create_preview(IMAGE.width), IMAGE)


def test_heif_thumbnail_is_never_decoded(monkeypatch):
    """pillow-heif's options are global, so the application that embeds the client may enable thumbnails."""
    monkeypatch.setattr(pillow_heif.options, "THUMBNAILS", True)
    monkeypatch.setattr(image_module, "PREVIEW_SIDE", 32)
    decoded = EncodedImage(encode_image(IMAGE, "HEIF", thumbnails=[64], **LOSSLESS_HEIF))
    square = Box(0, 0, 96, 96)
    np.testing.assert_array_equal(decoded.crop_square(square, 8), image_module.resample(IMAGE, square.corners, 8))


@pytest.mark.parametrize("image_format", ["BMP", "GIF", "TIFF", "JPEG2000", "PPM", "ICO", "EPS", "TGA", "QOI"])
def test_unsupported_format_never_reaches_its_decoder(monkeypatch, image_format):
    data, opened_formats = encode_image(IMAGE, image_format), []
    for name in Image.OPEN.keys() - FORMATS:
        monkeypatch.setitem(Image.OPEN, name, (lambda *_, name=name: opened_formats.append(name), None))
    with pytest.raises(UnscorableError, match="unreadable"):
        EncodedImage(data)
    assert not opened_formats


def test_is_image_reads_only_the_header():
    assert is_image(encode_image(IMAGE)[:1000])
    assert not is_image(b"not an image")
