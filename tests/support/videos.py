"""Encoded videos for the tests of decoding and sampling."""

import io
from fractions import Fraction

import av

_MILLISECOND = Fraction(1, 1000)
_ENCODER_OPTIONS = {
    "libx264": {"preset": "ultrafast", "crf": "12"},
    "libx265": {"preset": "ultrafast", "crf": "12", "x265-params": "log-level=none:pools=1"},
    "libvpx": {"b": "2M", "deadline": "realtime"},
    "libvpx-vp9": {"b": "2M", "deadline": "realtime", "cpu-used": "8"},
}


def encode_video(images, container="mp4", codec="libx264", *, times=None, options=None, muxer_options=None, **tags):
    """Encode `images` at `times` in milliseconds, or at 25 fps. `tags` are set on the codec context."""
    with av.open(buffer := io.BytesIO(), "w", container, container_options=muxer_options) as output:
        stream = output.add_stream(codec, 25, {"threads": "1", **(options or _ENCODER_OPTIONS[codec])})
        stream.cctx.width, stream.cctx.height = images[0].size
        stream.cctx.pix_fmt = "yuv420p"
        if times:
            stream.cctx.time_base = _MILLISECOND
        for name, value in tags.items():
            setattr(stream.cctx, name, value)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_image(image).reformat(format="yuv420p")
            if times:
                frame.pts, frame.time_base = times[index], _MILLISECOND
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return buffer.getvalue()


def concatenate_videos(videos, skipped_count=0, keyframe_index=None):
    """Remux Matroska `videos` without B-frames into one track, omitting the first `skipped_count` packets.

    With `keyframe_index`, only that packet is flagged as a keyframe.
    """
    sources = [av.open(io.BytesIO(video)) for video in videos]
    packets = [packet for source in sources for packet in source.demux() if packet.size]
    with av.open(buffer := io.BytesIO(), "w", "matroska") as output:
        stream = output.add_stream_from_template(sources[0].streams.video[0])
        for index, packet in enumerate(packets[skipped_count:]):
            packet.pts = packet.dts = 40 * index
            packet.stream = stream
            if keyframe_index is not None:
                packet.is_keyframe = index == keyframe_index
            output.mux(packet)
    return buffer.getvalue()
