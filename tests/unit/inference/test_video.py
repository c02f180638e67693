import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import samples
from facejury.inference.image import UnscorableError
from facejury.inference.video import Video
from support.images import convert_to_hdr
from support.videos import concatenate_videos, encode_video

IMAGE = samples.load_astronaut().crop((160, 50, 288, 178)).reduce(2)
FRAMES = [IMAGE.rotate(index) for index in range(12)]


def decode_images(data):
    return [decode() for _, _, decode in Video(data).decode_frames(range(100))]


def compute_color_error(decoded):
    return np.abs(
        np.asarray(decoded.create_preview(16), int) - IMAGE.resize((16, 16), Image.Resampling.BILINEAR)
    ).mean()


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_frames_keep_their_own_resolution(codec):
    videos = [encode_video([IMAGE.resize((side, side))] * 2, "webm", codec) for side in (32, 96)]
    assert [image.size[0] for image in decode_images(concatenate_videos(videos))] == [32, 32, 96, 96]


@pytest.mark.parametrize(("container", "codec"), [("mp4", "libx264"), ("matroska", "libx264"), ("mov", "libx265")])
@pytest.mark.parametrize("stored_width", [48, 96])
def test_non_square_pixels_are_scaled_to_the_display_width(container, codec, stored_width):
    ratio = Fraction(IMAGE.width, stored_width)
    data = encode_video([IMAGE.resize((stored_width, IMAGE.height))], container, codec, sample_aspect_ratio=ratio)
    [decoded] = decode_images(data)
    assert decoded.size == IMAGE.size and compute_color_error(decoded) < 4


def test_extreme_pixel_aspect_ratio_is_unreadable():
    with pytest.raises(UnscorableError, match="unreadable"):
        decode_images(encode_video([IMAGE], sample_aspect_ratio=Fraction(50)))


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr_is_converted_to_srgb(transfer):
    [decoded] = decode_images(encode_video([convert_to_hdr(IMAGE, transfer)], color_primaries=9, color_trc=transfer))
    assert compute_color_error(decoded) < 6


@pytest.mark.parametrize("matrix", [8, 10, 11, 12, 13, 14])
def test_unsupported_color_matrix_is_ignored(matrix):
    [decoded] = decode_images(encode_video([IMAGE], colorspace=matrix))
    assert compute_color_error(decoded) < 4


@pytest.mark.parametrize("duration", [1.0, 1500.0, 3_600_000.0])
def test_declared_webm_duration_is_ignored(duration):
    data = bytearray(encode_video(FRAMES, "webm", "libvpx"))
    struct.pack_into(">d", data, data.index(b"\x44\x89\x88") + 3, duration)
    assert Video(bytes(data)).frame_durations == pytest.approx([0.04] * len(FRAMES))


@pytest.mark.parametrize(("box", "offset"), [(b"mvhd", 20), (b"tkhd", 24), (b"mdhd", 20)])
def test_declared_mp4_duration_is_ignored(box, offset):
    data = bytearray(encode_video(FRAMES))
    struct.pack_into(">I", data, data.index(box) + offset, 3_600_000)
    assert Video(bytes(data)).frame_durations == pytest.approx([0.04] * len(FRAMES))


@pytest.mark.parametrize(
    ("container", "codec", "muxer_options"),
    [("webm", "libvpx", {"live": "1"}), ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"})],
)
def test_live_recording_without_a_duration_is_decoded(container, codec, muxer_options):
    assert len(decode_images(encode_video(FRAMES, container, codec, muxer_options=muxer_options))) == len(FRAMES)


def test_mp4_truncated_between_packets_is_unreadable(tmp_path):
    with av.open(path := tmp_path / "clip.mp4", "w", container_options={"movflags": "faststart"}) as output:
        stream = output.add_stream("mpeg4", 25, width=IMAGE.width, height=IMAGE.height)
        for frame in (*map(av.VideoFrame.from_image, FRAMES), None):
            output.mux(stream.encode(frame))
    with av.open(path) as source:
        last_packet_offset = max(packet.pos for packet in source.demux() if packet.size)
    with pytest.raises(UnscorableError, match="unreadable"):
        Video(path.read_bytes()[:last_packet_offset])


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libvpx", None),
        ("libvpx-vp9", None),
        ("libx264", None),
        ("libx265", {"preset": "ultrafast", "x265-params": "log-level=none:pools=1:bframes=0"}),
    ],
)
def test_packets_before_the_first_keyframe_are_skipped(codec, options):
    video = encode_video(FRAMES, "matroska", codec, options=options)
    assert len(decode_images(concatenate_videos([video, video], skipped_count=1))) == len(FRAMES)


def test_decodable_frames_before_the_flagged_keyframe_are_not_skipped():
    video = encode_video(FRAMES, "matroska", "libvpx")
    assert len(decode_images(concatenate_videos([video, video], keyframe_index=len(FRAMES)))) == 2 * len(FRAMES)
