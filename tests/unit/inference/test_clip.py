"""Which frames `score_clip` scores. A frame's color stands for its verdict."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from facejury import Box, Decision, Verdict, limits
from facejury._utils.files import SeededFiles
from facejury.inference.clip import score_clip
from facejury.inference.image import UnscorableError
from facejury.release import Thresholds
from samples import encode_image
from support.videos import concatenate_videos, encode_video

MANIFEST = SimpleNamespace(name="test", thresholds=Thresholds(review=0.4, reject=0.95), detectors={})
REAL, FAKE, BLURRY = range(3)  # the brightest channel
SEEDS = ["0", "1", "2"]


def score_by_color(decode):
    try:
        channel = np.asarray(decode().create_preview(1)).argmax()
    except UnscorableError as error:
        return Verdict(decision=Decision.UNSCORABLE, reasons=(error.reason,), release="test", sha256=None)
    fields = {
        REAL: {"decision": Decision.ACCEPT, "score": 0.1, "face": Box(0, 0, 16, 16)},
        FAKE: {"decision": Decision.REJECT, "score": 0.99, "face": Box(0, 0, 16, 16)},
        BLURRY: {"decision": Decision.UNSCORABLE, "reasons": ("too_blurry",)},
    }[channel]
    return Verdict(**fields, release="test", sha256=None)


def create_frames(channels):
    pixels = np.random.default_rng(0).integers(0, 100, (len(channels), 16, 16, 3), np.uint8)
    pixels[np.arange(len(channels)), :, :, channels] = 255
    return list(map(Image.fromarray, pixels))


def score_files(files, seed=None):
    return score_clip(SeededFiles(files, seed) if seed else files, MANIFEST, score_by_color)


@pytest.mark.parametrize("index", [0, 13, 31])
def test_one_fake_photo_flags_a_full_burst(index):
    channels = [FAKE if number == index else REAL for number in range(limits.MAX_BURST_PHOTOS)]
    assert "high_score" in score_files(list(map(encode_image, create_frames(channels)))).reasons


@pytest.mark.parametrize("index", [0, 13, 31])
def test_one_truncated_photo_makes_a_full_burst_unreadable(index):
    photos = list(map(encode_image, create_frames([REAL] * limits.MAX_BURST_PHOTOS)))
    photos[index] = photos[index][:-60]
    assert score_files(photos).reasons == ("unreadable",)


def test_burst_over_the_pixel_limit_is_too_large(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BURST_PIXELS", 2 * 16 * 16)
    assert score_files(list(map(encode_image, create_frames([REAL] * 3)))).reasons == ("too_large",)


def test_seed_replays_the_verdict():
    files = [encode_video(create_frames([REAL] * 120))]
    verdict = score_files(files)
    assert verdict.accepted and score_files(files, verdict.seed) == verdict


def test_frames_sampled_by_one_request_do_not_predict_the_next():
    sampled_indices = {frame.number for frame in score_files([encode_video(create_frames([REAL] * 120))]).frames}
    channels = [REAL if index in sampled_indices else FAKE for index in range(120)]
    assert "high_score" in score_files([encode_video(create_frames(channels))]).reasons


@pytest.mark.parametrize("container", ["mp4", "matroska"])
def test_fake_frame_that_is_displayed_for_21_of_25_seconds_is_sampled(container):
    times = [*range(0, 2000, 40), 2000, *range(23_000, 25_000, 40)]
    data = encode_video(create_frames([REAL] * 50 + [FAKE] + [REAL] * 50), container, times=times)
    assert all("high_score" in score_files([data], seed).reasons for seed in SEEDS)


def test_fake_frames_after_an_understated_frame_count_are_sampled():
    """The packets predict only the frames from the flagged keyframe on, which is 4 of 84."""
    videos = [encode_video(create_frames(item), "webm", "libvpx") for item in ([REAL] * 10 + [FAKE] * 70, [REAL] * 4)]
    assert "high_score" in score_files([concatenate_videos(videos, keyframe_index=80)]).reasons


@pytest.mark.parametrize("seed", SEEDS)
def test_unscorable_faces_in_two_frames_of_five_ask_for_a_retake(seed):
    data = encode_video(create_frames([REAL, REAL, REAL, BLURRY, BLURRY] * 24))
    assert score_files([data], seed).retake == "too_blurry"


@pytest.mark.parametrize("seed", SEEDS)
def test_unscorable_face_in_one_frame_of_ten_is_tolerated(seed):
    assert score_files([encode_video(create_frames([*[REAL] * 9, BLURRY] * 12))], seed).accepted
