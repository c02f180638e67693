import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from facejury import Box, Decision, Verdict
from facejury.inference.clip_aggregation import FrameResult, aggregate_scores, aggregate_verdicts
from facejury.inference.postprocessing import classify_score
from facejury.release import Thresholds

THRESHOLDS = Thresholds(review=0.4, reject=0.95)
MANIFEST = SimpleNamespace(name="test", thresholds=THRESHOLDS, detectors={})


def create_result(number, outcome, face_side=0.5):
    """Create a frame's result from its score, or from the reason why it is unscorable."""
    if isinstance(outcome, str):
        fields, face_side = {"decision": Decision.UNSCORABLE, "reasons": (outcome,)}, 0
    else:
        decision = classify_score(outcome, THRESHOLDS)
        fields = {"decision": decision, "score": outcome, "face": Box(number, 0, 9, 9), "rotation": number}
    return FrameResult(number, None, Verdict(**fields, release="test", sha256=None), face_side)


def aggregate_outcomes(outcomes, is_still=False):
    return aggregate_verdicts([create_result(*item) for item in enumerate(outcomes)], is_still, MANIFEST)


@pytest.mark.parametrize("frame_deviation", [0.6, 1.5])
@pytest.mark.parametrize("frame_count", [3, 12, 32])
def test_real_clips_are_stopped_about_as_often_as_photos(frame_deviation, frame_count):
    """The thresholds flag 10% and 1% of photos. `frame_deviation` spans that of the corpus's real clips, in logits."""
    review_logit, reject_logit = (math.log(score / (1 - score)) for score in (THRESHOLDS.review, THRESHOLDS.reject))
    deviation = (reject_logit - review_logit) / (2.3263 - 1.2816)
    rng = np.random.default_rng(0)
    means = rng.normal(review_logit - 1.2816 * deviation, math.sqrt(deviation**2 - frame_deviation**2), (2000, 1))
    clips = 1 / (1 + np.exp(-rng.normal(means, frame_deviation, (2000, frame_count))))
    assert np.mean([aggregate_scores(scores, THRESHOLDS) >= THRESHOLDS.review for scores in clips.tolist()]) < 0.125


def test_equal_frame_scores_give_that_score():
    assert aggregate_scores([0.3] * 5, THRESHOLDS) == pytest.approx(0.3)


@pytest.mark.parametrize("score", [THRESHOLDS.reject, 0.99])
def test_one_rejected_frame_flags_the_clip(score):
    assert aggregate_outcomes([0.01] * 31 + [score]).reasons == ("high_score", "in_part")


def test_very_low_scores_do_not_cancel_a_fake_segment():
    assert not aggregate_outcomes([0.0] * 2 + [0.2] * 6 + [0.9] * 4).accepted


def test_scatter_of_the_real_frames_does_not_cancel_a_large_fake_part():
    assert not aggregate_outcomes([0.02, 0.03, 0.1, 0.2, 0.3, 0.35] + [0.75] * 4).accepted


def test_small_fake_face_is_not_dropped():
    results = [create_result(0, 0.1), create_result(1, 0.1), create_result(2, 0.9, face_side=0.1)]
    assert "high_score" in aggregate_verdicts(results, False, MANIFEST).reasons


@pytest.mark.parametrize("reason", ["no_face", "too_blurry"])
def test_unscorable_frames_do_not_erase_a_high_score(reason):
    assert aggregate_outcomes([reason] * 11 + [0.99]).decision is Decision.REJECT


def test_clip_with_smoothed_skin_is_reviewed_rather_than_rejected():
    decision, reasons = Decision.REVIEW, ("high_score", "smooth_skin")
    results = [create_result(number, 0.99) for number in range(3)]
    results = [item._replace(verdict=replace(item.verdict, decision=decision, reasons=reasons)) for item in results]
    verdict = aggregate_verdicts(results, False, MANIFEST)
    assert (verdict.decision, verdict.reasons) == (decision, reasons)


def test_repeated_fake_is_rejected_rather_than_retaken():
    assert aggregate_outcomes([0.99] * 3, is_still=True).decision is Decision.REJECT


@pytest.mark.parametrize(("reason", "count"), [("too_blurry", 3), ("multiple_faces", 3), ("no_face", 5)])
def test_few_unscorable_frames_are_tolerated(reason, count):
    assert aggregate_outcomes([reason] * count + [0.1] * (12 - count)).accepted


@pytest.mark.parametrize(
    ("reason", "count"), [("too_blurry", 4), ("multiple_faces", 4), ("face_too_small", 4), ("no_face", 6)]
)
def test_many_unscorable_frames_ask_for_a_retake(reason, count):
    verdict = aggregate_outcomes([reason] * count + [0.1] * (12 - count))
    assert (verdict.decision, verdict.retake) == (Decision.UNSCORABLE, reason)


@pytest.mark.parametrize("reason", ["unreadable", "detector_failed"])
def test_one_failed_frame_makes_the_clip_unscorable(reason):
    assert aggregate_outcomes([0.1] * 31 + [reason]).reasons == (reason,)


@pytest.mark.parametrize("outcomes", [[0.5, "too_dark", 0.3, 0.1, 0.2], [0.9, 0.9, 0.9, 0.9, 0.1]])
def test_matcher_frame_is_accepted_and_has_its_own_face_and_rotation(outcomes):
    verdict = aggregate_outcomes(outcomes)
    assert (verdict.frame, verdict.face.x, verdict.rotation) == (4, 4, 4)


def test_matcher_frame_is_not_a_smaller_face():
    results = [create_result(0, 0.1), create_result(1, 0.15, face_side=0.1), create_result(2, 0.2)]
    assert aggregate_verdicts(results, False, MANIFEST).frame == 2
