"""Encoded images for the tests of decoding."""

import numpy as np
from PIL import ExifTags, Image

from samples import encode_image
from support.helpers import CHECKOUT

ROTATED_HEIC = CHECKOUT / "tests/data/astronaut-rotated.heic"
# For each EXIF orientation, the transposition from the upright image to the stored pixels.
STORAGE_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def encode_with_orientation(image, orientation, image_format, **options):
    """Encode `image` so that it is upright only once the EXIF `orientation` is applied."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encode_image(image.transpose(STORAGE_TRANSPOSES[orientation]), image_format, exif=exif.tobytes(), **options)


def truncate_file(data):
    return data[: len(data) * 2 // 3]


def convert_to_hdr(image, transfer):
    """Map sRGB to BT.2020 with PQ (`transfer` 16) or HLG (18), with white at 203 cd/m2 as in ITU-R BT.2408."""
    srgb = np.asarray(image) / 255
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    luminance = 203 * np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4) @ to_bt2020.T
    if transfer == 16:
        power = (luminance / 10_000) ** (2610 / 16384)
        signal = ((3424 + 77_216 * power) / (4096 + 76_544 * power)) ** (2523 / 32)
    else:
        display = np.maximum(luminance / 1000, 1e-9)
        scene = display * (display @ [0.2627, 0.6780, 0.0593])[..., None] ** (-0.2 / 1.2)
        logarithmic = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)
    return Image.fromarray((255 * signal).round().astype(np.uint8))
