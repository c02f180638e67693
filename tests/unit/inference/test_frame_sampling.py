import random

import numpy as np
import pytest

from facejury.inference.frame_sampling import SAMPLE_COUNT, sample_frame_indices


def draw_samples(durations, seed_count=200):
    return [np.array(sample_frame_indices(durations, SAMPLE_COUNT, random.Random(seed))) for seed in range(seed_count)]


@pytest.mark.parametrize("frame_count", [1, 5, SAMPLE_COUNT])
@pytest.mark.parametrize("duration", [0.0, 0.04])
def test_every_frame_of_a_short_video_is_sampled_once(frame_count, duration):
    assert draw_samples(np.full(frame_count, duration), 1)[0].tolist() == list(range(frame_count))


def test_constant_rate_gives_one_sample_in_each_interval():
    assert all((indices // 10).tolist() == list(range(SAMPLE_COUNT)) for indices in draw_samples(np.full(120, 0.04)))


def test_every_frame_can_be_sampled():
    assert set(np.concatenate(draw_samples(np.full(120, 0.04)))) == set(range(120))


@pytest.mark.parametrize("frame_count", [10, 120])
def test_frame_that_is_displayed_for_21_of_25_seconds_is_sampled_repeatedly(frame_count):
    durations = np.array([21, *[4 / (frame_count - 1)] * (frame_count - 1)])
    assert all(np.mean(indices == 0) > 0.4 for indices in draw_samples(durations))


def test_briefly_displayed_majority_of_frames_is_sampled():
    durations = np.array([0.001] * 108 + [2.0] * 12)
    assert all(np.mean(indices < 108) > 0.4 for indices in draw_samples(durations))


def test_seed_gives_the_same_indices_in_every_version():
    """A logged seed must stay replayable."""
    indices = sample_frame_indices(np.full(120, 0.04), SAMPLE_COUNT, random.Random("0f"))
    assert indices == [8, 19, 21, 32, 40, 59, 62, 71, 86, 94, 105, 112]
