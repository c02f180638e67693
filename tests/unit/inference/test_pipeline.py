import numpy as np
import pytest

import samples
from facejury import Client, Decision
from facejury.inference.pipeline import InferencePipeline
from facejury.protocol import Stage
from facejury.release import Release
from support.helpers import CHECKOUT

FORMAT_1_RELEASE = CHECKOUT / "tests/data/release-format-1"


@pytest.fixture(scope="module")
def format_1_client():
    return Client.local(FORMAT_1_RELEASE)


@pytest.mark.parametrize(
    ("green_offset", "decision", "score", "dct_score", "meso_score"),
    [
        (0, "accept", 0.00014151555527558424, 0.2257591038942337, 0.12456522136926651),
        (15, "accept", 0.00014151555527558424, 0.22900308668613434, 0.2535616457462311),
        (30, "reject", 0.999961947946983, 0.23180729150772095, 0.7750681638717651),
        (45, "reject", 0.999961947946983, 0.24078279733657837, 0.9082455039024353),
    ],
)
def test_format_1_release_gives_recorded_scores(format_1_client, green_offset, decision, score, dct_score, meso_score):
    """The expected values were recorded at commit 967bac4. Never regenerate them."""
    crop = np.asarray(samples.load_astronaut())[56:184:2, 160:288:2] + np.array([0, green_offset, 0])
    verdict = format_1_client.check_face(crop.clip(0, 255).astype(np.uint8))
    assert (verdict.decision, verdict.score) == (decision, pytest.approx(score, abs=1e-6))
    assert verdict.detectors["dct"] == pytest.approx(dct_score, abs=1e-5)
    assert verdict.detectors["meso"] == pytest.approx(meso_score, abs=0.04)  # int8 kernels vary between processors


def test_unscorable_photo_has_no_scores(format_1_client):
    verdict = format_1_client.check(b"")
    assert (verdict.decision, verdict.score, verdict.face, verdict.detectors) == (Decision.UNSCORABLE, None, None, {})


def test_each_stage_reports_its_duration(selfie):
    pipeline, durations = InferencePipeline(Release.open(FORMAT_1_RELEASE)), {}
    pipeline.on_stage = durations.__setitem__
    pipeline.check(selfie)
    assert list(durations) == [Stage.PREPROCESSING, Stage.DETECTORS, Stage.FOREST]
