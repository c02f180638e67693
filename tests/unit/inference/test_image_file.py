"""Damaged metadata, missing end markers, color tags and decoding costs."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

import samples
from facejury import Box, limits
from facejury.inference.image import EncodedImage, UnscorableError, read_pixel_count
from samples import encode_image
from support.images import convert_to_hdr, encode_with_orientation

IMAGE = samples.load_astronaut().crop((160, 50, 288, 178)).reduce(2)
JPEG, PROGRESSIVE_JPEG = encode_image(IMAGE), encode_image(IMAGE, progressive=True)
PNG = encode_image(IMAGE, "PNG")
FAST_OPTIONS = {"speed": 10, "enc_params": {"preset": "ultrafast"}}
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="3"/></x:xmpmeta>'


def decode_pixels(data):
    return np.asarray(EncodedImage(data).crop_square(Box(0, 0, *IMAGE.size), IMAGE.width), int)


def insert_segment(jpeg, marker, payload):
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload + jpeg[2:]


def create_chunk(chunk_type, payload, checksum_error=0):
    checksum = zlib.crc32(chunk_type + payload) ^ checksum_error
    return struct.pack(">I", len(payload)) + chunk_type + payload + struct.pack(">I", checksum)


def insert_chunk(png, chunk, offset=33):
    return png[:offset] + chunk + png[offset:]


def repeat_last_scan(jpeg, count, prefix=b""):
    scans = jpeg[jpeg.rindex(b"\xff\xda") : -2] * count
    return jpeg[:-2] + prefix + scans + jpeg[-2:]


def declare_size(image_format, width, height):
    """Return a small file whose header declares the size."""
    if image_format == "PNG":
        return PNG[:8] + create_chunk(b"IHDR", struct.pack(">II", width, height) + PNG[24:29]) + PNG[33:]
    data = bytearray(encode_image(IMAGE, image_format, lossless=True, **FAST_OPTIONS))
    if image_format == "WEBP":
        struct.pack_into("<I", data, 21, (width - 1) | (height - 1) << 14)
    else:
        struct.pack_into(">II", data, data.index(b"ispe") + 8, width, height)
    return bytes(data)


DAMAGED_SEGMENTS = {
    "short JFIF": (0xE0, b"JFIF\0"),
    "short Adobe": (0xEE, b"Adobe"),
    "short ICC": (0xE2, b"ICC_PROFILE\0"),
    "invalid ICC": (0xE2, b"ICC_PROFILE\0\1\1" + bytes(200)),
    "invalid MPF": (0xE2, b"MPF\0II*\0"),
    "truncated Photoshop": (0xED, b"Photoshop 3.0\08BIM\4\4"),
    "scan markers in a comment": (0xFE, b"\xff\xda\0\2" * 100),
}
DAMAGED_CHUNKS = {
    "invalid checksum": create_chunk(b"tEXt", b"Comment\0text", checksum_error=1),
    "profile with an invalid checksum": create_chunk(b"iCCP", b"icc\0\0" + zlib.compress(SRGB_PROFILE), 1),
    "invalid profile": create_chunk(b"iCCP", b"icc\0\7invalid"),
    "large text": create_chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(2**21))),
    "short pHYs": create_chunk(b"pHYs", b"\0"),
    "invalid Exif": create_chunk(b"eXIf", bytes(20)),
}
COSTLY_FILES = {
    "scans": repeat_last_scan(PROGRESSIVE_JPEG, limits.MAX_JPEG_SCANS),
    "scans without an end marker": repeat_last_scan(PROGRESSIVE_JPEG, limits.MAX_JPEG_SCANS)[:-2],
    "scans after a reserved marker": repeat_last_scan(PROGRESSIVE_JPEG, limits.MAX_JPEG_SCANS, b"\xff\x02\xff\xff"),
    "segments": JPEG[:2] + b"\xff\xfe\0\2" * limits.MAX_JPEG_SEGMENTS + JPEG[2:],
    "chunks": insert_chunk(PNG, create_chunk(b"IDAT", b"") * limits.MAX_PNG_CHUNKS),
}


@pytest.mark.filterwarnings("ignore:.*malformed MPO")
@pytest.mark.parametrize("name", DAMAGED_SEGMENTS)
def test_damaged_jpeg_metadata_is_ignored_and_orientation_is_kept(name):
    data = encode_with_orientation(IMAGE, 6, "JPEG")
    np.testing.assert_array_equal(decode_pixels(insert_segment(data, *DAMAGED_SEGMENTS[name])), decode_pixels(data))


@pytest.mark.parametrize("offset", [33, -12], ids=["before pixels", "after pixels"])
@pytest.mark.parametrize("name", DAMAGED_CHUNKS)
def test_damaged_png_metadata_is_ignored(name, offset):
    np.testing.assert_array_equal(decode_pixels(insert_chunk(PNG, DAMAGED_CHUNKS[name], offset)), IMAGE)


@pytest.mark.parametrize("image_format", ["JPEG", "WEBP", "AVIF", "HEIF"])
def test_damaged_exif_is_ignored(image_format):
    exif = Image.Exif()
    exif[0x010F] = "maker"
    data = encode_image(IMAGE, image_format, exif=exif.tobytes(), **FAST_OPTIONS)
    assert data.count(b"MM\0*") == 1
    np.testing.assert_array_equal(decode_pixels(data.replace(b"MM\0*", b"????")), decode_pixels(data))


def test_large_png_color_profile_is_applied():
    bgr_profile = SRGB_PROFILE.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    profile = bgr_profile.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be")) + bytes(2**21)
    data = encode_image(Image.merge("RGB", IMAGE.split()[::-1]), "PNG", icc_profile=profile)
    assert np.abs(decode_pixels(data) - IMAGE).mean() < 1


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_xmp_orientation_is_ignored(image_format):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP)
    data = encode_image(IMAGE, image_format, xmp=XMP.encode(), pnginfo=text, **FAST_OPTIONS)
    assert b"tiff:Orientation" in data
    assert np.abs(decode_pixels(data) - IMAGE).mean() < 8


@pytest.mark.parametrize(
    ("data", "marker_size"),
    [(JPEG, 2), (JPEG, 1), (PROGRESSIVE_JPEG, 2), (PROGRESSIVE_JPEG, 1), (PNG, 12)],
    ids=range(5),
)
def test_missing_end_marker_is_ignored(data, marker_size):
    np.testing.assert_array_equal(decode_pixels(data[:-marker_size]), decode_pixels(data))


@pytest.mark.parametrize("data", [JPEG, PROGRESSIVE_JPEG, PNG], ids=["JPEG", "progressive JPEG", "PNG"])
@pytest.mark.parametrize("missing_size", [60, 700])
def test_missing_pixels_are_unreadable(data, missing_size):
    with pytest.raises(UnscorableError, match="unreadable"):
        EncodedImage(data[:-missing_size])


@pytest.mark.parametrize("primary_index", [0, 1])
def test_multi_image_heic_gives_its_primary_image(primary_index):
    first, second = (IMAGE, IMAGE.rotate(90))[:: -1 if primary_index else 1]
    options = {"save_all": True, "append_images": [second], "primary_index": primary_index, **FAST_OPTIONS}
    assert np.abs(decode_pixels(encode_image(first, "HEIF", **options)) - IMAGE).mean() < 8


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
@pytest.mark.parametrize("image_format", ["PNG", "AVIF", "HEIF"])
def test_hdr_is_converted_to_srgb(image_format, transfer):
    options = {"quality": 100, "chroma": 444, "subsampling": "4:4:4", **FAST_OPTIONS}
    data = bytearray(encode_image(convert_to_hdr(IMAGE, transfer), image_format, **options))
    if image_format == "PNG":
        data = insert_chunk(data, create_chunk(b"cICP", bytes([9, transfer, 0, 1])))
    else:
        struct.pack_into(">HH", data, data.index(b"colrnclx") + 8, 9, transfer)
    assert np.abs(decode_pixels(bytes(data)) - IMAGE).mean() < 3


@pytest.mark.parametrize("name", COSTLY_FILES)
def test_costly_structure_is_rejected_from_the_headers(name):
    with pytest.raises(UnscorableError, match="too_large"):
        read_pixel_count(COSTLY_FILES[name])


def test_scans_after_the_first_image_are_not_counted():
    np.testing.assert_array_equal(decode_pixels(PROGRESSIVE_JPEG * 5), decode_pixels(PROGRESSIVE_JPEG))


def test_progressive_cmyk_jpeg_is_within_the_scan_limit():
    assert read_pixel_count(encode_image(IMAGE.convert("CMYK"), progressive=True)) == IMAGE.width * IMAGE.height


@pytest.mark.parametrize("image_format", ["PNG", "WEBP", "AVIF", "HEIF"])
def test_small_file_that_declares_64_megapixels_is_rejected_from_the_header(image_format):
    with pytest.raises(UnscorableError, match="too_large"):
        read_pixel_count(declare_size(image_format, 8000, 8000))


@pytest.mark.parametrize(("size", "file_size"), [((5712, 4284), 0), ((8064, 6048), 500_000)])
def test_phone_heic_is_within_the_limits(size, file_size):
    free_box = struct.pack(">I4s", file_size + 8, b"free") + bytes(file_size)
    assert read_pixel_count(declare_size("HEIF", *size) + free_box) == size[0] * size[1]
