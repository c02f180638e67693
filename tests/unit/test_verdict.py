from dataclasses import replace

import pytest

from facejury import Box, Decision, Frame, Verdict

FACE = Box(10, 20, 60, 80)
PHOTO_VERDICT = Verdict(
    decision=Decision.REVIEW,
    score=0.7,
    reasons=("high_score", "unknown_reason"),
    detectors={"first": 0.9, "second": 0.1},
    face=FACE,
    rotation=270,
    release="test",
    sha256="hash",
)
CLIP_VERDICT = replace(
    PHOTO_VERDICT,
    seed="0f",
    frame=3,
    frames=(Frame(0, 0.0, None, None, reasons=("no_face",)), Frame(3, 0.1, 0.7, FACE, 270)),
)
RETAKE_VERDICT = Verdict(decision=Decision.UNSCORABLE, retake="unknown_code", release="test", sha256="hash")


@pytest.mark.parametrize("verdict", [PHOTO_VERDICT, CLIP_VERDICT, RETAKE_VERDICT])
def test_json_round_trip_preserves_verdict(verdict):
    assert Verdict.from_json(verdict.to_json()) == verdict


def test_json_of_an_older_server_parses_as_unrotated():
    fields = CLIP_VERDICT.to_dict()
    del fields["retake"], fields["rotation"], fields["frames"][1]["rotation"]
    verdict = Verdict.from_dict(fields)
    assert (verdict.retake, verdict.rotation, verdict.frames[1].rotation) == (None, 0, 0)


@pytest.mark.parametrize(
    ("decision", "reason", "expected"),
    [
        (Decision.UNSCORABLE, "too_dark", "too_dark"),
        (Decision.UNSCORABLE, "detector_failed", None),
        (Decision.REJECT, "high_score", None),
    ],
)
def test_retake_is_set_only_for_a_capture_defect(decision, reason, expected):
    assert Verdict(decision=decision, reasons=(reason,), release="test", sha256=None).retake == expected


def test_photo_verdict_omits_clip_fields():
    assert CLIP_VERDICT.to_dict().keys() - PHOTO_VERDICT.to_dict().keys() == {"frame", "frames", "seed"}


def test_only_accept_is_accepted():
    assert [decision for decision in Decision if replace(PHOTO_VERDICT, decision=decision).accepted] == ["accept"]


def test_verdict_has_no_truth_value():
    with pytest.raises(TypeError, match="accepted"):
        bool(PHOTO_VERDICT)
