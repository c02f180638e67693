"""Selects the frames of a video to score, at random times that a seed reproduces."""

import random

import numpy as np

SAMPLE_COUNT = 12  # independent of the duration, so that a longer clip is no more likely to score high


def sample_frame_indices(durations: np.ndarray, sample_count: int, generator: random.Random) -> list[int]:
    """Return the index of the frame on display at a random time in each of `sample_count` equal intervals.

    `durations` holds each frame's display time. A frame that is on display for long may be returned several times.
    At a variable frame rate, briefly displayed frames get additional samples, since a decoder yields them like any
    other. If there are at most `sample_count` frames, all are returned.
    """
    frame_count, total_duration = len(durations), durations.sum()
    weights = np.maximum(durations / (total_duration or 1), 1 / frame_count)
    if frame_count <= sample_count:
        return np.repeat(np.arange(frame_count), (weights * frame_count).round().astype(int)).tolist()
    boundaries = weights.cumsum()
    interval_count = round(sample_count * boundaries[-1])
    fractions = np.array([(interval + generator.random()) / interval_count for interval in range(interval_count)])
    return boundaries.searchsorted(fractions * boundaries[-1]).tolist()
