import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

import samples
from facejury import Client, Explanation
from facejury.inference.postprocessing import calibrate_score
from facejury.inference.preprocessing import compute_square_box
from support.helpers import CHECKOUT


@pytest.fixture(scope="module")
def explanations(local, photos):
    return [local.explain(photo) for photo in photos]


def test_explanation_has_the_verdict_of_check(local, photos, explanations):
    assert [explanation.verdict for explanation in explanations] == [local.check(photo) for photo in photos]


def test_json_round_trip_preserves_explanation(explanations):
    assert [Explanation.from_json(explanation.to_json()) for explanation in explanations] == explanations


def test_shares_sum_to_the_raw_score(release, explanations):
    scorable = [explanation for explanation in explanations if explanation.verdict.score is not None]
    assert scorable
    for explanation in scorable:
        raw_score = explanation.baseline + sum(explanation.shares.values())
        score = calibrate_score(raw_score, release.manifest.calibration)
        assert score == pytest.approx(explanation.verdict.score, abs=1e-5)


def test_unscorable_photo_has_only_a_verdict(explanations):
    unscorable = [explanation for explanation in explanations if explanation.verdict.score is None]
    assert unscorable
    assert unscorable == [Explanation(verdict=explanation.verdict) for explanation in unscorable]


def test_explanation_has_no_truth_value(explanations):
    with pytest.raises(TypeError, match="accepted"):
        bool(explanations[0])


@pytest.mark.parametrize("region", [(205, 235, 325, 300), (190, 165, 340, 220)], ids=["mouth", "eyes"])
def test_heat_is_highest_in_the_altered_region(local, region):
    original = samples.load_admiral()
    mask = Image.new("L", original.size)
    ImageDraw.Draw(mask).ellipse(region, fill=255)
    patch = original.rotate(0, translate=(3, 2)).filter(ImageFilter.GaussianBlur(2)).point(lambda level: 0.88 * level)
    altered = Image.composite(patch, original, mask.filter(ImageFilter.GaussianBlur(3)))
    before, after = (local.explain(samples.encode_image(image)) for image in (original, altered))
    heat, square = np.array(after.heat), compute_square_box(after.verdict.face, original.size)
    is_altered = np.asarray(mask.crop(square.corners).resize(heat.shape)) > 128
    assert heat[is_altered].mean() > 2 * heat[~is_altered].mean()
    assert heat[is_altered].mean() > np.array(before.heat)[is_altered].mean() + 0.1


def test_detectors_without_activation_maps_give_shares_and_no_heat(selfie):
    explanation = Client.local(CHECKOUT / "tests/data/release-format-1").explain(selfie)
    assert len(explanation.shares) == 2
    assert not np.any(explanation.heat)
