import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageFile

import samples
from facejury import Box, limits
from facejury.inference.preprocessing import PreprocessResult, compute_square_box, preprocess_crop, preprocess_image
from samples import encode_image
from support.helpers import compute_iou, create_face_crop
from support.images import ROTATED_HEIC, STORAGE_TRANSPOSES, encode_with_orientation, truncate_file

IMAGE = samples.load_astronaut().crop((0, 0, 384, 288))
PNG = encode_image(IMAGE, "PNG")
GRAYSCALE = IMAGE.convert("L")


@pytest.fixture(scope="module")
def preprocess(face_detector):
    return lambda data: preprocess_image(data, face_detector, 128)


def create_png(width, height, bit_depth=8, scanlines=b""):
    def create_chunk(chunk_type, body):
        return struct.pack(">I", len(body)) + chunk_type + body + struct.pack(">I", zlib.crc32(chunk_type + body))

    header = create_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bit_depth, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + create_chunk(b"IDAT", zlib.compress(scanlines)) + create_chunk(b"IEND", b"")


def encode_16_bit_png(image):
    rows = (np.asarray(image).astype(np.uint16) * 257).astype(">u2")
    return create_png(*image.size, 16, b"".join(b"\0" + row.tobytes() for row in rows))


def encode_with_alpha(corners, alpha):
    image, mask = IMAGE.convert("RGBA"), Image.new("L", IMAGE.size, 255)
    mask.paste(alpha, corners)
    image.putalpha(mask)
    return encode_image(image, "PNG")


def encode_with_transparent_palette_entry():
    image = IMAGE.quantize(256)
    return encode_image(image, "PNG", transparency=image.getpixel((225, 130)))


def encode_animation(image_format):
    return encode_image(IMAGE, image_format, save_all=True, append_images=[IMAGE.rotate(5)], speed=10)


def assert_identical_face(actual, expected):
    (result, crop), (expected_result, expected_crop) = actual, expected
    assert result.is_scorable
    assert (result.face, result.reasons) == (expected_result.face, expected_result.reasons)
    np.testing.assert_array_equal(crop, expected_crop)


def assert_similar_face(actual, expected, max_color_error):
    (result, crop), (expected_result, expected_crop) = actual, expected
    assert result.is_scorable and result.reasons == ()
    assert compute_iou(result.face, expected_result.face) > 0.9
    assert np.abs(crop.mean(axis=(0, 1)) - expected_crop.mean(axis=(0, 1))).max() < max_color_error
    assert np.corrcoef(crop.ravel(), expected_crop.ravel())[0, 1] > 0.9


LOSSLESS_ENCODINGS = {
    "opaque alpha": lambda: encode_image(IMAGE.convert("RGBA"), "PNG"),
    "transparency outside the face": lambda: encode_with_alpha((320, 220, 384, 288), 0),
    "lossless WebP": lambda: encode_image(IMAGE, "WEBP", lossless=True, method=0),
    "16-bit": lambda: encode_16_bit_png(IMAGE),
    "invalid color profile": lambda: encode_image(IMAGE, "PNG", icc_profile=b"not a profile"),
    **{
        f"orientation {orientation}": lambda orientation=orientation: encode_with_orientation(IMAGE, orientation, "PNG")
        for orientation in STORAGE_TRANSPOSES
    },
}
LOSSY_ENCODINGS = {
    "WebP": lambda: encode_image(IMAGE, "WEBP"),
    "AVIF": lambda: encode_image(IMAGE, "AVIF", speed=10),
    "rotated AVIF": lambda: encode_with_orientation(IMAGE, 6, "AVIF", speed=10),
    "CMYK": lambda: encode_image(IMAGE.convert("CMYK")),
    "palette": lambda: encode_image(IMAGE.quantize(256), "PNG"),
    **{
        f"orientation {orientation}": lambda orientation=orientation: encode_with_orientation(
            IMAGE, orientation, "JPEG"
        )
        for orientation in STORAGE_TRANSPOSES
    },
}
UNSCORABLE_INPUTS = {
    "empty": (lambda: b"", "unreadable"),
    "text": (lambda: b"not a photo", "unreadable"),
    "unsupported format": (lambda: encode_image(IMAGE, "BMP"), "unreadable"),
    **{
        f"truncated {name}": (lambda name=name: truncate_file(encode_image(IMAGE, name, speed=10)), "unreadable")
        for name in ("JPEG", "PNG", "WEBP", "AVIF")
    },
    "truncated HEIC": (lambda: truncate_file(ROTATED_HEIC.read_bytes()), "unreadable"),
    "no face": (lambda: encode_image(samples.load_coffee()), "no_face"),
    "one pixel": (lambda: encode_image(Image.new("RGB", (1, 1))), "no_face"),
    "one row": (lambda: encode_image(Image.new("RGB", (9000, 1))), "no_face"),
    "small face": (lambda: encode_image(samples.load_astronaut().resize((150, 150))), "face_too_small"),
    "two faces": (lambda: encode_image(samples.create_two_faces()), "multiple_faces"),
    "transparent image": (lambda: encode_with_alpha((0, 0, *IMAGE.size), 0), "transparent"),
    "partly translucent face": (lambda: encode_with_alpha((200, 90, 250, 140), 128), "transparent"),
    "transparent palette entry": (encode_with_transparent_palette_entry, "transparent"),
    **{f"animated {name}": (lambda name=name: encode_animation(name), "animated") for name in ("PNG", "WEBP", "AVIF")},
    "too many bytes": (lambda: encode_image(IMAGE).ljust(limits.MAX_BYTES + 1), "too_large"),
}


@pytest.mark.parametrize("encoding", LOSSLESS_ENCODINGS)
def test_lossless_encoding_gives_identical_crop(preprocess, encoding):
    assert_identical_face(preprocess(LOSSLESS_ENCODINGS[encoding]()), preprocess(PNG))


def test_progressive_jpeg_gives_identical_crop(preprocess):
    assert_identical_face(preprocess(encode_image(IMAGE, progressive=True)), preprocess(encode_image(IMAGE)))


def test_mpo_gives_crop_of_its_first_frame(preprocess):
    data = encode_image(IMAGE, "MPO", save_all=True, append_images=[samples.load_coffee()])
    assert_identical_face(preprocess(data), preprocess(encode_image(IMAGE)))


@pytest.mark.parametrize(
    "image",
    [GRAYSCALE, Image.fromarray(np.asarray(GRAYSCALE).astype(np.uint16) * 257), *map(GRAYSCALE.convert, ("LA", "P"))],
    ids=lambda image: image.mode,
)
def test_grayscale_mode_gives_identical_crop(preprocess, image):
    expected = preprocess(encode_image(GRAYSCALE.convert("RGB"), "PNG"))
    assert_identical_face(preprocess(encode_image(image, "PNG")), expected)


@pytest.mark.parametrize("encoding", LOSSY_ENCODINGS)
def test_lossy_encoding_gives_similar_crop(preprocess, encoding):
    assert_similar_face(preprocess(LOSSY_ENCODINGS[encoding]()), preprocess(PNG), max_color_error=4)


def test_rotated_heic_gives_similar_crop(preprocess):
    expected = preprocess(encode_image(samples.load_astronaut(), "PNG"))
    assert_similar_face(preprocess(ROTATED_HEIC.read_bytes()), expected, max_color_error=4)


def test_color_profile_is_applied(preprocess):
    srgb_profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    renamed_profile = srgb_profile.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    bgr_profile = renamed_profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    data = encode_image(Image.merge("RGB", IMAGE.split()[::-1]), "PNG", icc_profile=bgr_profile)
    assert_similar_face(preprocess(data), preprocess(PNG), max_color_error=8)


@pytest.mark.parametrize("side", [64, 224, 2000])
def test_face_that_fills_the_frame_is_detected(preprocess, side):
    result, _ = preprocess(encode_image(Image.fromarray(create_face_crop(side))))
    assert result.face.height > 0.85 * side


def test_small_bystander_adds_a_reason(preprocess):
    scene = samples.load_admiral().resize((1024, 1200))
    scene.paste(IMAGE.crop((130, 20, 330, 240)), (10, 60))
    result, _ = preprocess(encode_image(scene))
    assert result.is_scorable and result.reasons == ("other_faces",)
    assert result.face.x > 250


@pytest.mark.parametrize("name", UNSCORABLE_INPUTS)
def test_unscorable_input_has_its_reason(preprocess, name):
    create_data, reason = UNSCORABLE_INPUTS[name]
    result, _ = preprocess(create_data())
    assert (result.is_scorable, result.face, result.reasons) == (False, None, (reason,))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(9000, 8000), (12_000, 12_000), (60_000, 60_000), (1, 1_000_000)])
def test_oversized_image_is_rejected_before_decoding(preprocess, monkeypatch, size):
    decoded_images = []
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: decoded_images.append(image))
    result, _ = preprocess(create_png(*size))
    assert result.reasons == ("too_large",)
    assert not decoded_images


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (200, 30, 90)])
def test_blank_crop_is_unscorable(color):
    result = preprocess_crop(np.full((128, 128, 3), color, np.uint8))
    assert (result.is_scorable, result.reasons) == (False, ("blank",))


@pytest.mark.parametrize(
    ("face", "expected"),
    [
        pytest.param(Box(50, 10, 40, 60), Box(40, 10, 60, 60), id="centered"),
        pytest.param(Box(0, 10, 40, 60), Box(0, 10, 60, 60), id="shifted"),
        pytest.param(Box(20, 0, 140, 100), Box(40, 0, 100, 100), id="shrunk"),
    ],
)
def test_square_box_stays_inside_the_image(face, expected):
    assert compute_square_box(face, (200, 100)) == expected


def test_json_round_trip_preserves_result():
    result = PreprocessResult(True, "hash", ("other_faces",), Box(1, 2, 3, 4), 90, True)
    assert PreprocessResult.from_json(result.to_json()) == result
