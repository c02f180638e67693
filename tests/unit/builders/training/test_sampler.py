import numpy as np
import pytest
from PIL import Image

from facejury.audit.dataset import Sample
from facejury.verdict import Box
from facejury_build.data.faces import TrainingFace
from facejury_build.detectors.base import Label
from facejury_build.errors import BuildError
from facejury_build.recipe import AttackMix
from facejury_build.training.sampler import PairSampler, TrainingSet

RED, GREEN, BLUE = range(3)


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """A red real face, a green swap and a blue GAN face."""
    directory, faces = tmp_path_factory.mktemp("faces"), []
    for family, color in {"genuine": "#a02020", "swap": "#20a020", "gan": "#2020a0"}.items():
        Image.new("RGB", (64, 64), color).save(path := directory / f"{family}.png")
        faces.append(TrainingFace(Sample(path, family != "genuine", family=family, group=family), Box(4, 4, 56, 56)))
    return faces


def sample_dominant_channels(faces, mix):
    """Return the dominant channel of both crops of each pair. Pairs that augmentation made gray are omitted."""
    crops, _ = PairSampler(TrainingSet(faces, 32), mix).sample_batch(80, np.random.default_rng(0))
    colors = crops[:, :3].mean(axis=(1, 2)).reshape(-1, 2, 3)
    return colors[np.ptp(colors, axis=2).min(axis=1) > 10].argmax(axis=2)


def test_a_batch_alternates_real_and_fake_faces(faces):
    real_channels, fake_channels = sample_dominant_channels(faces, AttackMix()).T
    assert set(real_channels) == {RED}
    assert set(fake_channels) == {GREEN, BLUE}


def test_families_restrict_the_labelled_fakes(faces):
    assert set(sample_dominant_channels(faces, AttackMix(families=["GAN"]))[:, 1]) == {BLUE}


@pytest.mark.parametrize(("family", "expected"), [("swap", Label.MANIPULATED), ("gan", Label.SYNTHETIC)])
def test_family_determines_the_label(faces, family, expected):
    sampler = PairSampler(TrainingSet(faces, 32), AttackMix(families=[family]))
    assert sampler.sample_batch(4, np.random.default_rng(0))[1].tolist() == [Label.REAL, expected] * 2


def test_labelled_training_without_fakes_is_refused(faces):
    with pytest.raises(BuildError, match="both real and fake"):
        PairSampler(TrainingSet(faces[:1], 32), AttackMix())
