import numpy as np
import pytest
from PIL import Image

import samples
from facejury import Box
from facejury.inference.image import DecodedImage, EncodedImage
from facejury.inference.still_detection import StillDetector
from facejury.inference.video import Video
from support.videos import encode_video

IMAGE = samples.load_astronaut().crop((144, 40, 304, 200))
FACE = Box(26, 20, 108, 120)
FRAME_COUNT = 16
ENCODINGS = {
    "H.264": ("libx264", {"preset": "veryfast", "crf": "30"}),
    "H.264 with frequent keyframes": ("libx264", {"preset": "veryfast", "crf": "28", "g": "4"}),
    "VP8": ("libvpx", {"b": "100k", "deadline": "realtime"}),
    "MPEG-4": ("mpeg4", {"b": "100k"}),
}


def is_still(images, is_video):
    detector = StillDetector(is_video)
    for image in images:
        detector.add_frame(image, FACE)
    return detector.is_still()


def is_still_video(frames, codec, options):
    video = Video(encode_video(frames, "matroska", codec, options=options))
    return is_still((decode() for _, _, decode in video.decode_frames(range(0, FRAME_COUNT, 2))), is_video=True)


def is_still_burst(photos):
    return is_still(map(EncodedImage, photos), is_video=False)


def create_noisy_frames(count, deviation):
    noise = np.random.default_rng(0).normal(0, deviation, (count, *IMAGE.size, 3))
    return list(map(Image.fromarray, (np.asarray(IMAGE) + noise).clip(0, 255).astype(np.uint8)))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encoded_still_is_detected(encoding):
    assert is_still_video([IMAGE] * FRAME_COUNT, *ENCODINGS[encoding])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_subpixel_motion_is_not_a_still(encoding):
    offsets = 0.5 * np.sin(np.arange(FRAME_COUNT) / 2)
    frames = [IMAGE.rotate(0, Image.Resampling.BICUBIC, translate=(offset, 0)) for offset in offsets]
    assert not is_still_video(frames, *ENCODINGS[encoding])


def test_motionless_video_with_sensor_noise_is_not_a_still():
    assert not is_still_video(create_noisy_frames(FRAME_COUNT, 4), "libx264", {"preset": "veryfast", "crf": "18"})


def test_motionless_burst_with_sensor_noise_is_not_a_still():
    assert not is_still_burst(map(samples.encode_image, create_noisy_frames(3, 2)))


def test_still_in_different_formats_is_detected():
    assert is_still_burst(samples.encode_image(IMAGE, name, quality=99) for name in ("JPEG", "PNG", "JPEG"))


def test_one_different_frame_does_not_hide_a_still():
    assert is_still(map(DecodedImage, [IMAGE.rotate(5), *[IMAGE] * 4]), is_video=True)


def test_still_at_a_changing_resolution_is_detected():
    assert is_still(map(DecodedImage, [IMAGE] * 3 + [IMAGE.resize((320, 320))] * 3), is_video=True)
