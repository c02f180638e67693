"""The release that ships in the package."""

import numpy as np
import pytest

from facejury.audit.dataset import read_dataset
from facejury.audit.metrics import compute_auc
from facejury_build.recipe import Recipe


@pytest.fixture(scope="module")
def dev_results(shared, local):
    """The label and verdict of every eighth sample in the corpus's dev split."""
    dev_samples = [sample for sample in read_dataset(shared / "corpus") if sample.split == "dev"][::8]
    return [(sample.is_fake, local.check(sample.path)) for sample in dev_samples]


def compute_scorable_auc(results, get_score):
    labels, verdicts = zip(*((label, verdict) for label, verdict in results if verdict.score is not None), strict=True)
    return compute_auc(np.array(labels), np.array([get_score(verdict) for verdict in verdicts]))


def test_release_was_built_from_the_default_recipe(release):
    assert release.manifest.recipe_sha256 == Recipe.load("default").compute_digest()


def test_release_has_at_least_three_detectors(release):
    assert len(release.manifest.detectors) >= 3


def test_nearly_every_dev_sample_is_scorable(dev_results):
    assert np.mean([verdict.score is not None for _, verdict in dev_results]) > 0.97  # up to 3% get a retake


def test_final_score_separates_fake_from_real(dev_results):
    assert compute_scorable_auc(dev_results, lambda verdict: verdict.score) > 90


def test_every_detector_scores_fakes_higher(release, dev_results):
    for name in release.manifest.detectors:
        assert compute_scorable_auc(dev_results, lambda verdict, name=name: verdict.detectors[name]) > 58, name


def test_corpus_fake_clips_score_above_their_originals(shared, local):
    real_paths, fake_paths = (sorted((shared / "corpus/videos" / label).iterdir()) for label in ("real", "fake"))
    pairs = zip(real_paths, fake_paths, strict=True)
    assert sum(local.check_clip(fake).score > local.check_clip(real).score for real, fake in pairs) >= 4
