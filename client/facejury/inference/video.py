"""Decodes selected frames of a video. No other module calls a video decoder."""

import io
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import av
import numpy as np
from av.stream import Disposition
from PIL import Image

from facejury import limits
from facejury._utils.files import detect_clip_format
from facejury.inference.color import Cicp
from facejury.inference.image import DecodedImage, ImageDecoder, UnscorableError, translate_decoder_errors
from facejury.verdict import Reason

_CODECS = ("h264", "hevc", "vp8", "vp9", "libdav1d", "mpeg4")  # no other decoder receives the input
_CONTAINER_OPTIONS = {"codec_whitelist": ",".join(_CODECS), "protocol_whitelist": "none"}
_DECODER_OPTIONS = {"max_pixels": str(limits.MAX_FRAME_PIXELS)}
_MAX_PACKET_COUNT = 20 * limits.MAX_CLIP_FRAMES  # includes audio and metadata
_DURATION_TOLERANCE_SECONDS = 0.5  # a recorder that is set to stop at the limit slightly exceeds it
_MIN_DECODED_FRACTION = 0.9  # a few packets yield no frame, such as those before a cut
_MAX_ASPECT_RATIO = 4  # of a pixel, in either direction
_SUPPORTED_MATRICES = (0, 1, 4, 5, 6, 7, 9)  # the ITU-T H.273 matrix coefficients that FFmpeg's scaler converts
_UNSPECIFIED_MATRIX = 2
_MATROSKA_SEGMENT_ID = b"\x18\x53\x80\x67"


class Video:
    """A video file whose packets are within the limits. Construction decodes no frames.

    `frame_times` holds each frame's time in seconds. It is predicted from the packets, and corrected by decoding.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        with self._open() as (container, stream):
            packets = _read_packets(container, stream)
            _check_truncation(data, stream, packets)
            displayed_packets = [packet for packet in packets[_find_first_keyframe(packets) :] if not packet.is_discard]
            self.frame_times = np.sort([_get_time(packet) for packet in displayed_packets])
            last_packet = max(displayed_packets, key=lambda packet: packet.pts)
            self._last_duration = float((last_packet.duration or 0) * last_packet.time_base)
        if np.ptp(self.frame_times) > limits.MAX_CLIP_SECONDS + _DURATION_TOLERANCE_SECONDS:
            raise UnscorableError(Reason.TOO_LONG)

    @property
    def frame_durations(self) -> np.ndarray:
        """The seconds for which each frame is on display. The container's own duration is ignored."""
        return np.append(np.diff(self.frame_times), np.clip(self._last_duration, 0, limits.MAX_CLIP_SECONDS))

    def decode_frames(self, indices: Container[int]) -> Iterator[tuple[int, float, ImageDecoder]]:
        """Yield the index, the time from the first frame and the pixels of each frame in `indices`.

        Every frame is decoded, so that corruption anywhere in the clip is detected.
        """
        frame_times: list[float] = []
        pixel_count = 0
        with self._open() as (container, stream):
            initial_codec_ratio, aspect_ratio = stream.cctx.sample_aspect_ratio, stream.sample_aspect_ratio
            for index, frame in enumerate(_decode_packets(stream, _read_packets(container, stream))):
                pixel_count += frame.width * frame.height  # the frame size may change within a stream
                if pixel_count > limits.MAX_CLIP_PIXELS:
                    raise UnscorableError(Reason.TOO_LARGE)
                frame_times.append(_get_time(frame))
                if index in indices:
                    # The container's ratio overrides the codec's, unless that changes within the stream.
                    codec_ratio = stream.cctx.sample_aspect_ratio
                    ratio = float((aspect_ratio if codec_ratio == initial_codec_ratio else codec_ratio) or 1)
                    yield index, round(frame_times[-1] - frame_times[0], 3), partial(_convert_frame, frame, ratio)
            if len(frame_times) < _MIN_DECODED_FRACTION * len(self.frame_times):
                raise UnscorableError(Reason.UNREADABLE)
            self.frame_times = np.sort(frame_times)

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        """Yield the container and its only video stream. With several, the gateway's matcher might read another."""
        file, container_format = io.BytesIO(self._data), detect_clip_format(self._data)
        with (
            translate_decoder_errors(),
            av.open(file, "r", container_format, _DECODER_OPTIONS, _CONTAINER_OPTIONS) as container,
        ):
            streams = [item for item in container.streams.video if not item.disposition & Disposition.attached_pic]
            if len(streams) != 1 or streams[0].cctx.name not in _CODECS:
                raise UnscorableError(Reason.UNREADABLE)
            yield container, streams[0]


def _read_packets(container: Any, stream: Any) -> list[Any]:
    """Return the packets of `stream`. The limits are checked against them, because the header is untrusted."""
    packets = []
    for packet_index, packet in enumerate(container.demux()):
        if packet.size and packet.stream.index == stream.index:
            packets.append(packet)
        if len(packets) > limits.MAX_CLIP_FRAMES or packet_index > _MAX_PACKET_COUNT:
            raise UnscorableError(Reason.TOO_LONG)
    frame_pixels = stream.cctx.width * stream.cctx.height
    if not 0 < frame_pixels <= limits.MAX_FRAME_PIXELS or frame_pixels * len(packets) > limits.MAX_CLIP_PIXELS:
        raise UnscorableError(Reason.TOO_LARGE)
    return packets


def _check_truncation(data: bytes, stream: Any, packets: list[Any]) -> None:
    """Raise if the container declares more bytes than `data` has. FFmpeg treats that as the end of the stream."""
    if detect_clip_format(data) == "matroska":
        declared_size = _read_matroska_size(data)
    else:
        declared_size = max((entry.pos + entry.size for entry in stream.index_entries), default=0)
    if declared_size > len(data) or any(packet.is_corrupt for packet in packets):
        raise UnscorableError(Reason.UNREADABLE)


def _read_matroska_size(data: bytes) -> int:
    """Return the offset at which the segment ends, or 0 if a live recorder wrote the reserved value for unknown."""
    offset = data.index(_MATROSKA_SEGMENT_ID) + len(_MATROSKA_SEGMENT_ID)
    length = 9 - data[offset].bit_length()  # of a variable-size integer, with 7 bits of value in each byte
    unknown_size = 2 ** (7 * length) - 1
    size = int.from_bytes(data[offset : offset + length]) & unknown_size
    return 0 if size == unknown_size else offset + length + size


def _get_time(packet_or_frame: Any) -> float:
    return float(packet_or_frame.pts * packet_or_frame.time_base)


def _find_first_keyframe(packets: list[Any]) -> int:
    return next((index for index, packet in enumerate(packets) if packet.is_keyframe), 0)


def _decode_packets(stream: Any, packets: list[Any]) -> Iterator[av.VideoFrame]:
    """Yield every frame. Packets before the first keyframe may fail, as in a recording that joined a live stream.

    They are still decoded, because the keyframe flags are untrusted, and a player would show what it can decode.
    """
    stream.cctx.options = _DECODER_OPTIONS | {"err_detect": "explode"}
    keyframe_index = _find_first_keyframe(packets)
    has_started = False
    for index, packet in enumerate([*packets, None]):  # None flushes the decoder
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            if has_started or index >= keyframe_index:
                raise
            continue
        for frame in frames:
            if frame.is_corrupt:
                raise UnscorableError(Reason.UNREADABLE)
            has_started = True
            yield frame


def _convert_frame(frame: av.VideoFrame, aspect_ratio: float) -> DecodedImage:
    """Convert `frame` as a player does: scale its width by the pixels' `aspect_ratio`, and apply its display matrix."""
    if not 1 / _MAX_ASPECT_RATIO <= aspect_ratio <= _MAX_ASPECT_RATIO:
        raise UnscorableError(Reason.UNREADABLE)
    if frame.colorspace not in _SUPPORTED_MATRICES:  # cameras don't use the others, so the tag is most likely wrong
        frame.colorspace = _UNSPECIFIED_MATRIX
    with translate_decoder_errors():
        pixels = frame.to_ndarray(format="rgb24")
    image = Image.fromarray(np.ascontiguousarray(pixels))  # Pillow copies padded rows slowly
    size = (max(1, round(frame.width * aspect_ratio)), frame.height)
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)  # FFmpeg's names
    if abs(b) > abs(a):
        image, size, a, d = image.transpose(Image.Transpose.TRANSPOSE), size[::-1], c, b
    if a < 0:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if d < 0:
        image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    return DecodedImage(image, size, Cicp(frame.color_primaries, frame.color_trc))
