import pytest

from facejury import Decision, InvalidRelease, Verdict
from facejury.release import Target


def create_reference_verdicts(manifest, target):
    return [
        Verdict(
            decision=Decision.ACCEPT,
            score=score,
            detectors=dict(zip(manifest.detectors, detector_scores, strict=True)),
            release=manifest.name,
            sha256=None,
        )
        for *detector_scores, score in getattr(manifest.expected, target)
    ]


def test_stored_name_matches_computed_name(release):
    assert release.manifest.model_copy(update={"name": ""}).with_computed_name() == release.manifest


def test_name_depends_on_detector_order(release):
    detectors = dict(reversed(release.manifest.detectors.items()))
    assert (
        release.manifest.model_copy(update={"detectors": detectors}).with_computed_name().name != release.manifest.name
    )


@pytest.mark.parametrize("target", Target)
def test_reference_scores_pass_verification(release, target):
    release.manifest.verify_verdicts(target, create_reference_verdicts(release.manifest, target))


@pytest.mark.parametrize("score", [2.0, None])
def test_wrong_or_missing_score_fails_verification(release, score):
    verdicts = create_reference_verdicts(release.manifest, Target.CPU)
    verdicts[-1].detectors["swap"] = score
    with pytest.raises(InvalidRelease, match="swap is off by"):
        release.manifest.verify_verdicts(Target.CPU, verdicts)
