"""Combines the verdicts of a clip's frames into one."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from facejury.inference.postprocessing import classify_score, from_logit, to_logit
from facejury.release import Manifest, Thresholds
from facejury.verdict import Decision, Frame, Reason, Verdict

# In logits. The margin offsets the real clips that the rule for a single frame stops. The cap keeps a few frames with
# very low scores from canceling a fake segment.
_SPREAD_MARGIN, _MAX_LOWER_SPREAD = 0.25, 2.0
_THIRD_GAP_FRACTION = 0.35
_MAX_UNSCORED_FACE_FRACTION = 0.25  # of the samples; such a frame could hold a fake that was made unscorable
_MIN_SUBJECT_SIZE_RATIO = 0.5  # of the median face size; a smaller face may be a bystander's
# One frame with any of these reasons makes the whole clip unscorable.
_FATAL_REASONS = (Reason.DETECTOR_FAILED, Reason.UNREADABLE, Reason.TOO_LARGE, Reason.ANIMATED)


class FrameResult(NamedTuple):
    number: int
    time: float | None
    verdict: Verdict
    relative_face_side: float
    """The face's side as a fraction of the frame's longer side, or 0 if the frame is unscorable."""

    @property
    def has_unscored_face(self) -> bool:
        return self.verdict.score is None and Reason.NO_FACE not in self.verdict.reasons

    def to_frame(self) -> Frame:
        verdict = self.verdict
        return Frame(self.number, self.time, verdict.score, verdict.face, verdict.rotation, verdict.reasons)


def aggregate_scores(scores: Sequence[float], thresholds: Thresholds) -> float:
    """Return the clip's score, which in logits is the highest of four values.

    - The median. A real face's scores scatter around it, so the photo thresholds apply.
    - The top sixth, less the spread from the median to the bottom sixth. Fake segments scatter only upwards.
    - The top third, less part of the gap between the thresholds. A large fake part counts however the rest scatters.
    - The top frame, less the gap between the thresholds. A single frame that would be rejected gets a review.
    """
    logits = sorted(map(to_logit, scores))
    rank = math.ceil(len(logits) / 6)
    median = statistics.median_high(logits)
    segment_logit = logits[-rank] - min(median - logits[rank - 1], _MAX_LOWER_SPREAD) - _SPREAD_MARGIN
    threshold_gap = to_logit(thresholds.reject) - to_logit(thresholds.review)
    third_logit = logits[2 * len(logits) // 3] - _THIRD_GAP_FRACTION * threshold_gap
    frame_logit = logits[-1] - threshold_gap
    # The last two values are exact, so that rounding in the logits can't move the score below a threshold.
    min_score = thresholds.review if max(scores) >= thresholds.reject else 0.0
    return max(from_logit(max(segment_logit, third_logit, frame_logit)), statistics.median_high(scores), min_score)


def aggregate_verdicts(samples: Sequence[FrameResult], is_still: bool, manifest: Manifest) -> Verdict:
    """Return the clip's verdict, without its `sha256` and `seed`. A frame is in `samples` once for each draw.

    A high score takes precedence over a retake, so that adding unscorable frames can't erase it.
    """
    frames = tuple(sample.to_frame() for _, sample in sorted({sample.number: sample for sample in samples}.items()))
    scored_samples = [sample for sample in samples if sample.verdict.score is not None]
    verdicts = [sample.verdict for sample in scored_samples]
    scores = [verdict.score for verdict in verdicts if verdict.score is not None]
    score = aggregate_scores(scores, manifest.thresholds) if scores else 0.0
    decision, reasons = _decide_clip(score, verdicts, manifest.thresholds)
    frame_reasons = {reason for frame in frames for reason in frame.reasons}
    failure: str | None = next((reason for reason in _FATAL_REASONS if reason in frame_reasons), None)
    if not failure and decision is Decision.ACCEPT:
        failure = _find_coverage_failure(samples) or (Reason.STILL_IMAGE if is_still else None)
    if failure:
        return Verdict(
            decision=Decision.UNSCORABLE, reasons=(failure,), release=manifest.name, sha256=None, frames=frames
        )

    if frame_reasons & {Reason.MULTIPLE_FACES, Reason.OTHER_FACES}:
        reasons.append(Reason.OTHER_FACES)
    matcher_frame = _select_matcher_frame(scored_samples)
    return replace(
        matcher_frame.verdict,
        decision=decision,
        score=score,
        reasons=tuple(reasons),
        detectors={
            name: statistics.fmean(verdict.detectors[name] for verdict in verdicts) for name in manifest.detectors
        },
        frame=matcher_frame.number,
        frames=frames,
    )


def _decide_clip(score: float, verdicts: Sequence[Verdict], thresholds: Thresholds) -> tuple[Decision, list[Reason]]:
    """Classify `score`, with a photo's exception for smoothed skin. `verdicts` are those of the scored frames."""
    decision = classify_score(score, thresholds)
    if decision is Decision.ACCEPT or not verdicts:
        return Decision.ACCEPT, []
    reasons = [Reason.HIGH_SCORE]
    if 2 * sum(verdict.accepted for verdict in verdicts) > len(verdicts):
        reasons.append(Reason.IN_PART)
    rejected_count = sum(verdict.decision is Decision.REJECT for verdict in verdicts)
    smoothed_count = sum(Reason.SMOOTH_SKIN in verdict.reasons for verdict in verdicts)
    if decision is Decision.REJECT and smoothed_count > rejected_count:
        return Decision.REVIEW, [*reasons, Reason.SMOOTH_SKIN]
    return decision, reasons


def _find_coverage_failure(samples: Sequence[FrameResult]) -> str | None:
    """Return the most frequent reason of the unscorable samples, if there are too many of them."""
    failed_samples = [sample for sample in samples if sample.verdict.score is None]
    if 2 * len(failed_samples) < len(samples):
        failed_samples = [sample for sample in failed_samples if sample.has_unscored_face]
        if len(failed_samples) <= _MAX_UNSCORED_FACE_FRACTION * len(samples):
            return None
    return Counter(sample.verdict.reasons[0] for sample in failed_samples).most_common(1)[0][0]


def _select_matcher_frame(scored_samples: Sequence[FrameResult]) -> FrameResult:
    """Return the frame with the median score, among the accepted frames if there are any, and not a bystander's."""
    candidates = [sample for sample in scored_samples if sample.verdict.accepted] or scored_samples
    min_side = _MIN_SUBJECT_SIZE_RATIO * statistics.median_high(sample.relative_face_side for sample in scored_samples)
    candidates = [sample for sample in candidates if sample.relative_face_side >= min_side] or candidates
    return sorted(candidates, key=lambda sample: sample.verdict.score or 0)[len(candidates) // 2]
