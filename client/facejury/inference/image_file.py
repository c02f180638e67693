"""Opens an image file without decoding it: bounds the cost of decoding, and drops metadata that a viewer would skip.

Pillow's only option for damaged files, `LOAD_TRUNCATED_IMAGES`, is process-wide and also invents missing pixels, and it
has no limit on JPEG scans. This module therefore reads the lengths of JPEG segments and PNG chunks itself.
"""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import pillow_heif
from PIL import ExifTags, Image

from facejury import limits
from facejury.inference.color import Cicp

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF")  # no other decoder receives the input; JPEG includes MPO
JPEG_FORMATS = ("JPEG", "MPO")

_JPEG_SIGNATURE, _JPEG_END_MARKER = b"\xff\xd8\xff", b"\xff\xd9"
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # libjpeg skips or rejects the others, and reads no length
_SOF_MARKERS, _PROGRESSIVE_SOF_MARKERS = (0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB), (0xC2, 0xCA)
_EOI_MARKER, _SOS_MARKER, _FIRST_METADATA_MARKER = 0xD9, 0xDA, 0xE0
# The segments that determine color and orientation, with their minimum lengths.
_ESSENTIAL_JPEG_METADATA = re.compile(rb"JFIF\0.{9}|Adobe.{7}|Exif\0\0|ICC_PROFILE\0..", re.DOTALL)
_MAX_JPEG_PADDING_BYTES = 1024  # between header segments; Pillow reads them one at a time
_JPEG_LOOKAHEAD_BYTES = 8  # libjpeg reads this far past the last block, unless it finds a marker
_JPEG_FILLER = bytes(range(255))  # contains no marker
_UNTERMINATED_JPEG_KEY = "unterminated_jpeg"  # in `Image.info`

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_ESSENTIAL_ANCILLARY_CHUNKS = (b"tRNS", b"acTL", b"fcTL", b"fdAT")  # transparency and animation
_PNG_METADATA_CHUNKS = (b"eXIf", b"iCCP", b"cICP")


class _JpegLayout(NamedTuple):
    header_segments: list[slice]
    """The segments before the first scan."""
    scan_offset: int
    is_multi_scan: bool
    has_end_marker: bool


def open_image(data: bytes) -> Image.Image:
    """Parse the headers of `data`. Raises `Image.DecompressionBombError` if decoding would exceed a limit."""
    if data.startswith(_JPEG_SIGNATURE):
        return _open_jpeg(data)
    if data.startswith(_PNG_SIGNATURE):
        return _open_png(data)
    try:
        image = _open_with_pillow(data)
    except (OSError, ValueError):
        # Pillow can't open an AVIF with a damaged Exif item. Readers skip an item of unknown type.
        image = _open_with_pillow(data.replace(b"\0\0Exif", b"\0\0skip", 1))
    if image.format == "AVIF":  # Pillow doesn't report the color tags, and libheif reads them without decoding
        with suppress(OSError, ValueError, SyntaxError, RuntimeError, EOFError):
            image.info["nclx_profile"] = pillow_heif.open_heif(data).info.get("nclx_profile")
    return image


def is_animated(image: Image.Image) -> bool:
    """Return whether a viewer plays `image`. The other images of an MPO or a HEIC are depth maps or stereo views."""
    if image.format == "HEIF":
        return getattr(image, "custom_mimetype", "").endswith("sequence")
    return image.format != "MPO" and getattr(image, "is_animated", False)


def read_orientation(image: Image.Image) -> int:
    """Return the Exif orientation, or 1 if it is absent or damaged.

    `Image.getexif` falls back on XMP, which viewers ignore. libheif rotates an image itself, and reports 1.
    """
    exif = Image.Exif()
    with suppress(Exception):  # on damaged Exif, Pillow raises nearly every built-in exception type
        exif.load(image.info.get("exif", b""))
        return int(exif[ExifTags.Base.Orientation])
    return 1


def read_cicp(image: Image.Image) -> Cicp:
    if profile := image.info.get("nclx_profile"):
        return Cicp(profile["color_primaries"], profile["transfer_characteristics"])
    return image.info.get("cicp", Cicp())


def verify_last_scan(image: Image.Image) -> None:
    """Raise if `image` is a multi-scan JPEG without an end marker, and its last scan is truncated.

    libjpeg needs the marker, and given one it accepts a truncated scan. Only such a scan reads bytes appended to it.
    """
    if data := image.info.get(_UNTERMINATED_JPEG_KEY):
        variants = (data + filler + _JPEG_END_MARKER for filler in (b"", _JPEG_FILLER))
        if len({zlib.crc32(_open_with_pillow(variant).tobytes()) for variant in variants}) > 1:
            raise OSError("The last JPEG scan is truncated.")


def _open_with_pillow(data: bytes) -> Image.Image:
    """Open `data`, and check the size that it declares."""
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    max_pixels = limits.MAX_PIXELS
    if image.format not in JPEG_FORMATS:  # only JPEG can be decoded at a reduced size
        max_pixels = min(max_pixels, max(limits.MAX_SPARSE_PIXELS, limits.MAX_PIXELS_PER_BYTE * len(data)))
    if image.width * image.height > max_pixels or max(image.size) > limits.MAX_SIDE:
        raise Image.DecompressionBombError(f"The size {image.size} exceeds the limit for a file of {len(data)} bytes.")
    return image


def _open_jpeg(data: bytes) -> Image.Image:
    layout = _read_jpeg_layout(data)
    if not layout.has_end_marker:
        data += _JPEG_END_MARKER if layout.is_multi_scan else bytes(_JPEG_LOOKAHEAD_BYTES)
    padding_size = layout.scan_offset - sum(segment.stop - segment.start for segment in layout.header_segments)
    try:
        image = _open_with_pillow(_strip_jpeg(data, layout) if padding_size > _MAX_JPEG_PADDING_BYTES else data)
    except (OSError, ValueError):
        image = _open_with_pillow(_strip_jpeg(data, layout))
    if layout.is_multi_scan and not layout.has_end_marker:
        image.info[_UNTERMINATED_JPEG_KEY] = _strip_jpeg(data, layout).removesuffix(_JPEG_END_MARKER)
    return image


def _read_jpeg_layout(data: bytes) -> _JpegLayout:
    """Read the segments of the first image in `data`. Only a multi-scan image is read past its header."""
    header_segments: list[slice] = []
    offset, scan_offset, scan_count, component_count, is_multi_scan = 2, 0, 0, 0, False
    final_coefficient_count = 0  # of the 64 in each component, those whose last bit is in a scan so far
    for _ in range(limits.MAX_JPEG_SEGMENTS):
        match = _JPEG_MARKER.search(data, offset)
        if not match or match[0][1] == _EOI_MARKER:
            if not scan_count or (not match and final_coefficient_count < 64 * component_count):
                raise OSError("The JPEG ends before its last scan.")
            return _JpegLayout(header_segments, scan_offset, is_multi_scan, has_end_marker=bool(match))
        start, marker = match.start(), match[0][1]
        offset = match.end() + max(2, struct.unpack_from(">H", data, match.end())[0])
        if marker == _SOS_MARKER:
            scan_count, scan_offset = scan_count + 1, scan_offset or start
            is_multi_scan |= data[start + 4] < component_count
            if not is_multi_scan:
                return _JpegLayout(header_segments, start, False, data.endswith(_JPEG_END_MARKER))
            if scan_count > limits.MAX_JPEG_SCANS:
                raise Image.DecompressionBombError(f"The JPEG has more than {limits.MAX_JPEG_SCANS} scans.")
            first_coefficient, last_coefficient, bit_positions = data[offset - 3 : offset]
            if not bit_positions & 0x0F:
                final_coefficient_count += data[start + 4] * (last_coefficient - first_coefficient + 1)
        elif not scan_count:
            header_segments.append(slice(start, offset))
            if marker in _SOF_MARKERS:
                component_count = max(component_count, data[start + 9])
                is_multi_scan |= marker in _PROGRESSIVE_SOF_MARKERS
    raise Image.DecompressionBombError(f"The JPEG has more than {limits.MAX_JPEG_SEGMENTS} segments.")


def _strip_jpeg(data: bytes, layout: _JpegLayout) -> bytes:
    """Remove the header's padding, and its metadata except for color and orientation."""
    essential_segments = (
        segment
        for segment in (data[span] for span in layout.header_segments)
        if segment[1] < _FIRST_METADATA_MARKER or _ESSENTIAL_JPEG_METADATA.match(segment, 4)
    )
    return b"".join([data[:2], *essential_segments, data[layout.scan_offset :]])


def _open_png(data: bytes) -> Image.Image:
    """Pass Pillow only the chunks that determine the pixels, and read the intact metadata chunks here."""
    essential_chunks: list[bytes | memoryview] = [_PNG_SIGNATURE]
    metadata: dict[bytes, bytes] = {}
    chunks = _iterate_png_chunks(data)
    for chunk_type, chunk in islice(chunks, limits.MAX_PNG_CHUNKS):
        if chunk_type[:1].isupper() or chunk_type in _ESSENTIAL_ANCILLARY_CHUNKS:
            essential_chunks.append(chunk)
        elif chunk_type in _PNG_METADATA_CHUNKS and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            metadata.setdefault(chunk_type, bytes(chunk[8:-4]))
    if next(chunks, None):
        raise Image.DecompressionBombError(f"The PNG has more than {limits.MAX_PNG_CHUNKS} chunks.")
    image = _open_with_pillow(b"".join(essential_chunks))
    image.info["exif"] = metadata.get(b"eXIf", b"")
    image.info["cicp"] = Cicp(*metadata.get(b"cICP", b"")[:2])
    with suppress(zlib.error):
        compressed_profile = metadata.get(b"iCCP", b"").partition(b"\0")[2][1:]  # after the name and the method
        image.info["icc_profile"] = zlib.decompressobj().decompress(compressed_profile, limits.MAX_ICC_PROFILE_BYTES)
    return image


def _iterate_png_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each chunk's type and its bytes, including the length and the checksum. The last may be truncated."""
    offset, chunk_type = len(_PNG_SIGNATURE), b""
    while chunk_type != b"IEND" and offset + 8 <= len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, offset)
        yield chunk_type, memoryview(data)[offset : offset + length + 12]
        offset += length + 12
