import math

import pytest

from facejury import Decision
from facejury.inference.postprocessing import calibrate_score, create_verdict, from_logit, to_logit
from facejury.inference.preprocessing import PreprocessResult
from facejury.release import Thresholds

SCORABLE = PreprocessResult(True, "hash")


@pytest.fixture(scope="module")
def manifest(release):
    """The default release's manifest, with exactly four detectors."""
    detector = next(iter(release.manifest.detectors.values()))
    return release.manifest.model_copy(update={"detectors": dict.fromkeys("abcd", detector)})


@pytest.mark.parametrize(
    ("detector_scores", "raw_score"),
    [([0, 0, 0, math.nan], 0), ([0, 0, 0, math.inf], 0), ([0, 0, 0, -1], 0), ([0, 0, 0], 0), ([0, 0, 0, 0], math.nan)],
)
def test_invalid_score_is_never_imputed(manifest, detector_scores, raw_score):
    verdict = create_verdict(manifest, SCORABLE, detector_scores, raw_score)
    assert (verdict.decision, verdict.score, verdict.reasons) == (Decision.UNSCORABLE, None, ("detector_failed",))


def test_unscorable_input_ignores_scores(manifest):
    verdict = create_verdict(manifest, PreprocessResult(False, "hash", ("no_face",)), [0] * 4, 0)
    assert (verdict.decision, verdict.score, verdict.reasons) == (Decision.UNSCORABLE, None, ("no_face",))


@pytest.mark.parametrize(
    ("raw_score", "expected"),
    [(0, "accept"), (0.49, "accept"), (0.5, "review"), (0.89, "review"), (0.9, "reject"), (1, "reject")],
)
def test_each_decision_starts_at_its_threshold(manifest, raw_score, expected):
    calibration = manifest.calibration
    thresholds = Thresholds(review=calibrate_score(0.5, calibration), reject=calibrate_score(0.9, calibration))
    manifest = manifest.model_copy(update={"thresholds": thresholds})
    assert create_verdict(manifest, SCORABLE, [0.5] * 4, raw_score).decision == expected


@pytest.mark.parametrize(("raw_score", "expected"), [(0, ("other_faces",)), (1, ("high_score", "other_faces"))])
def test_verdict_keeps_preprocessing_reasons(manifest, raw_score, expected):
    preprocessed = SCORABLE._replace(reasons=("other_faces",))
    assert create_verdict(manifest, preprocessed, [0.5] * 4, raw_score).reasons == expected


def test_verdict_keeps_the_rotation(manifest):
    assert create_verdict(manifest, SCORABLE._replace(rotation=90), [0.5] * 4, 0).rotation == 90


@pytest.mark.parametrize(("raw_score", "expected"), [(0, ("accept",)), (1, ("review", "high_score", "smooth_skin"))])
def test_smooth_skin_is_never_rejected(manifest, raw_score, expected):
    verdict = create_verdict(manifest, SCORABLE._replace(has_smooth_skin=True), [0.5] * 4, raw_score)
    assert (verdict.decision, *verdict.reasons) == expected


def test_probe_is_scored_but_never_accepted(manifest):
    verdict = create_verdict(manifest, SCORABLE._replace(reasons=("probe",)), [0] * 4, 0)
    assert (verdict.decision, verdict.reasons) == (Decision.REJECT, ("probe",))
    assert verdict.score == calibrate_score(0, manifest.calibration)


@pytest.mark.parametrize("probability", [0, 0.3, 1])
def test_from_logit_inverts_to_logit(probability):
    assert from_logit(to_logit(probability)) == pytest.approx(probability)
