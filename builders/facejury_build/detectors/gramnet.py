"""Gram-Net (Liu et al. 2020): global texture, measured as the correlations between a ResNet's channels."""

from typing import Literal, override

import torch
from torch import Tensor, nn

from facejury_build.detectors.cnnf import CnnF


class GramNet(CnnF):
    """Classifies the Gram matrices of the pixels and of each stage's output, and the mean of the last stage.

    Gram matrices have no spatial axes, so the feature map is 1 by 1.
    """

    upstream_url = None
    new_prefixes = (*CnnF.new_prefixes, "textures.")

    def __init__(self, stages: Literal[1, 2, 3, 4] = 2, width: int = 16) -> None:
        super().__init__(depth=18, stages=stages)
        self.textures = nn.ModuleList(GramBlock(channels, width) for channels in (3, *self.stage_channels))
        self.fc = nn.Linear(self.stage_channels[-1] + 2 * width * len(self.textures), 1)

    @override
    def feature_map(self, pixels: Tensor) -> Tensor:
        feature_maps = self.forward_intermediates(pixels)
        embeddings = [block(x) for block, x in zip(self.textures, feature_maps, strict=True)]
        return torch.cat([feature_maps[-1].mean(dim=(2, 3)), *embeddings], dim=1)[..., None, None]

    @override
    def forward_head(self, features: Tensor) -> Tensor:
        return self.fc(features.flatten(1))


class GramBlock(nn.Module):
    """Reduces a feature map to `width` channels, and embeds their Gram matrix in `2 * width` features.

    The paper applies convolutions to the matrix; this block applies a linear layer.
    """

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Conv2d(in_channels, width, 3, bias=False), nn.BatchNorm2d(width))
        self.read = nn.Sequential(nn.Linear(width * width, 2 * width), nn.BatchNorm1d(2 * width), nn.ReLU())

    @override
    def forward(self, x: Tensor) -> Tensor:
        channels = self.narrow(x).flatten(2)
        gram_matrix = channels / channels.shape[2] @ channels.mT
        return self.read(gram_matrix.flatten(1))
