"""The `Detector` interface, for every registered network with random weights."""

import pytest
import torch

from facejury_build.detectors import NETWORKS
from support.small_networks import create_small_detector

FEATURE_MAP_SHAPES = {  # channels, height and width, for 64 px crops
    "clip": (1536, 2, 2),
    "cnnf": (64, 16, 16),
    "dct": (1, 16, 16),
    "dolos": (32, 6, 6),
    "gramnet": (80, 1, 1),  # Gram matrices have no spatial axes
    "mesonet": (16, 2, 2),
    "mobile": (256, 8, 8),
    "ocfakedect": (3, 32, 32),
    "vit": (384, 4, 4),
}


@pytest.fixture(scope="module", params=NETWORKS)
def network(request):
    return request.param


@pytest.fixture(scope="module")
def detector(network):
    return create_small_detector(network).eval()


@pytest.fixture
def pixels():
    return 255 * torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def test_feature_map_keeps_its_spatial_resolution(network, detector, pixels):
    assert detector.feature_map(pixels).shape == (2, *FEATURE_MAP_SHAPES[network])


def test_logits_are_differentiable_with_respect_to_pixels(detector, pixels):
    logits = detector.forward_head(detector.feature_map(pixels.requires_grad_()))
    [gradient] = torch.autograd.grad(logits.sum(), pixels)
    assert gradient.abs().sum() > 0
