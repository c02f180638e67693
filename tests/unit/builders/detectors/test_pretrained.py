import pytest
import torch

from facejury_build.detectors import cnnf
from facejury_build.detectors.cnnf import CnnF
from facejury_build.detectors.gramnet import GramNet


@pytest.fixture
def imagenet_weights(monkeypatch):
    """Replace the download with random weights that have the names and shapes of ResNet-18."""
    weights = CnnF(depth=18, stages=1).state_dict() | {"fc.weight": torch.zeros(1000, 512)}
    monkeypatch.setattr(cnnf, "download_weights", lambda model_name: weights)
    return weights


def test_load_pretrained_replaces_the_backbone_and_keeps_new_layers(imagenet_weights):
    detector = GramNet(stages=1, width=4)
    initial_weights = {name: tensor.clone() for name, tensor in detector.state_dict().items()}

    detector.load_pretrained()

    for name, tensor in detector.state_dict().items():
        expected = initial_weights if name.startswith(("fc.", "textures.")) else imagenet_weights
        assert torch.equal(tensor, expected[name]), name


def test_load_pretrained_rejects_a_checkpoint_that_lacks_a_backbone_weight(imagenet_weights):
    with pytest.raises(KeyError, match="layer2"):
        CnnF(depth=18, stages=2).load_pretrained()
