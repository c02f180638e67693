"""Scores the sampled frames of a video, or every photo of a burst."""

import hashlib
import random
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from facejury import limits
from facejury._utils.extras import require_extra
from facejury._utils.files import SeededFiles, detect_clip_format
from facejury._utils.parallel import ordered_map
from facejury.inference.clip_aggregation import FrameResult, aggregate_verdicts
from facejury.inference.frame_sampling import SAMPLE_COUNT, sample_frame_indices
from facejury.inference.image import DecodedImage, EncodedImage, ImageDecoder, UnscorableError, read_pixel_count
from facejury.inference.still_detection import StillDetector
from facejury.release import Manifest
from facejury.verdict import Decision, Reason, Verdict

_EXTENDED_SAMPLE_COUNT = 3 * SAMPLE_COUNT
_SEED_BYTES = 16

type _SampledFrame = tuple[int, float | None, ImageDecoder]  # the index, the time and the pixels
type _ImageScorer = Callable[[ImageDecoder], Verdict]


def score_clip(files: Sequence[bytes], manifest: Manifest, score_image: _ImageScorer) -> Verdict:
    """Return one verdict for `files`, which hold either a single video or the photos of a burst."""

    def create_unscorable_verdict(reason: Reason) -> Verdict:
        return Verdict(decision=Decision.UNSCORABLE, reasons=(reason,), release=manifest.name, sha256=None)

    sizes = [len(file) for file in files]
    if len(files) > limits.MAX_BURST_PHOTOS:
        return create_unscorable_verdict(Reason.TOO_LONG)
    if max(sizes, default=0) > limits.MAX_BYTES or sum(sizes) > limits.MAX_BURST_BYTES:
        return create_unscorable_verdict(Reason.TOO_LARGE)
    digest = hashlib.sha256()
    for file in files:
        digest.update(file)
    try:
        if len(files) == 1 and detect_clip_format(files[0]):
            seed = files.seed if isinstance(files, SeededFiles) else secrets.token_hex(_SEED_BYTES)
            verdict = _score_video(files[0], seed, manifest, score_image)
        else:
            verdict = _score_burst(files, manifest, score_image)
    except UnscorableError as error:
        verdict = create_unscorable_verdict(error.reason)
    return replace(verdict, sha256=digest.hexdigest())


def _score_burst(photos: Sequence[bytes], manifest: Manifest, score_image: _ImageScorer) -> Verdict:
    if not photos:
        raise UnscorableError(Reason.UNREADABLE)
    if sum(map(read_pixel_count, photos)) > limits.MAX_BURST_PIXELS:
        raise UnscorableError(Reason.TOO_LARGE)
    still_detector = StillDetector(is_video=False)
    frames = ((index, None, partial(EncodedImage, photo)) for index, photo in enumerate(photos))
    results = _score_frames(frames, score_image, still_detector)
    return aggregate_verdicts(list(results.values()), still_detector.is_still(), manifest)


def _score_video(data: bytes, seed: str, manifest: Manifest, score_image: _ImageScorer) -> Verdict:
    """Score one sample of frames, and add a larger one if the first may be unrepresentative.

    That is so if some faces in it were unscorable, because their fraction then decides the verdict, or if the packets
    didn't predict the frames' times.
    """
    with require_extra("local"):
        from facejury.inference.video import Video

    video, generator, still_detector = Video(data), random.Random(seed), StillDetector(is_video=True)
    predicted_times = video.frame_times
    results: dict[int, FrameResult] = {}

    def score_sample(sample_count: int) -> list[FrameResult]:
        indices = sample_frame_indices(video.frame_durations, sample_count, generator)
        if new_indices := set(indices) - results.keys():
            results.update(_score_frames(video.decode_frames(new_indices), score_image, still_detector))
        return [results[index] for index in indices if index in results]

    samples = score_sample(SAMPLE_COUNT)
    unscored_face_count = sum(sample.has_unscored_face for sample in samples)
    if not np.array_equal(video.frame_times, predicted_times) or 0 < unscored_face_count < len(samples):
        samples += score_sample(_EXTENDED_SAMPLE_COUNT)
    verdict = aggregate_verdicts(samples, still_detector.is_still(), manifest)
    is_sampled = max(len(predicted_times), len(video.frame_times)) > SAMPLE_COUNT
    return replace(verdict, seed=seed if is_sampled else None)


def _score_frames(
    frames: Iterable[_SampledFrame], score_image: _ImageScorer, still_detector: StillDetector
) -> dict[int, FrameResult]:
    """Score `frames` in parallel, add the scorable ones to `still_detector`, and return the results by index."""

    def score_frame(frame: _SampledFrame) -> tuple[FrameResult, DecodedImage | None]:
        index, time, decode = frame
        decode = cache(decode)
        verdict = score_image(decode)
        if verdict.face is None:
            return FrameResult(index, time, verdict, 0), None
        return FrameResult(index, time, verdict, verdict.face.side / max(decode().size)), decode()

    results = {}
    for result, image in ordered_map(score_frame, frames, max_pending_per_thread=2):
        results[result.number] = result
        if image and result.verdict.face:
            still_detector.add_frame(image, result.verdict.face)
    return results
