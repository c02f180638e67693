import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from facejury.audit.dataset import Sample
from facejury.release import Thresholds
from facejury_build.data.splits import SplitScores
from facejury_build.pipeline.release_metrics import compute_split_metrics
from support.helpers import CHECKOUT


@pytest.fixture
def metrics():
    """The metrics of four real and four fake samples, of which the last of each label is unscorable."""
    samples = [Sample(Path(), is_fake=index >= 4) for index in range(8)]
    scores = np.array([0.1, 0.2, 0.95, 0.3, 0.6, 0.99])
    split_scores = SplitScores(np.tile([True, True, True, False], 2), scores[:, None])
    return compute_split_metrics(samples, ["dct"], split_scores, scores, Thresholds(review=0.5, reject=0.9))


def test_unscorable_samples_count_as_stopped_but_not_rejected(metrics):
    assert (metrics.genuine_stopped, metrics.genuine_rejected, metrics.forgeries_accepted) == (50, 25, 25)


def test_counts_and_auc_cover_scorable_samples(metrics):
    assert (metrics.genuine, metrics.forged, metrics.unscorable, metrics.auc) == (3, 3, 2, 77.78)


def test_field_names_match_format_1_manifest_keys(metrics):
    manifest = json.loads((CHECKOUT / "tests/data/release-format-1/manifest.json").read_text())
    assert list(asdict(metrics)) == list(manifest["figures"]["dev"])
