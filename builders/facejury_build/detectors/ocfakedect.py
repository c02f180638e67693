"""OC-FakeDect (Khalid and Woo 2020): the reconstruction error of a variational autoencoder trained on real faces."""

import itertools
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from facejury_build.detectors.base import Detector, Label, resize, to_channels_first

_LATENT_CHANNELS = 8
_KL_WEIGHT = 0.002


class OcFakeDect(Detector):
    """The paper's first variant. The logit is the z-score of the log reconstruction error among real faces."""

    def __init__(self, size: int = 64, width: int = 16) -> None:
        super().__init__()
        self.size = size
        channel_pairs = list(itertools.pairwise([3, width, 2 * width, 4 * width]))
        self.encoder = nn.Sequential(
            *(_create_block(outer, inner, stride=2) for outer, inner in channel_pairs),
            nn.Conv2d(4 * width, 2 * _LATENT_CHANNELS, 1),  # the mean, then the log variance
        )
        upsampling_blocks = (
            nn.Sequential(_create_block(inner, max(outer, width)), nn.Upsample(scale_factor=2))
            for outer, inner in reversed(channel_pairs)
        )
        self.decoder = nn.Sequential(
            nn.Conv2d(_LATENT_CHANNELS, 4 * width, 1), *upsampling_blocks, nn.Conv2d(width, 3, 3, padding=1)
        )
        self.usual = nn.BatchNorm1d(1, affine=False)  # running statistics of the log error on real faces

    @override
    def feature_map(self, pixels: Tensor) -> Tensor:
        x = self._normalize(pixels)
        return (self.decoder(self.encoder(x)[:, :_LATENT_CHANNELS]) - x).abs()

    @override
    def forward_head(self, features: Tensor) -> Tensor:
        return self.usual(torch.log(features.float().flatten(1).mean(dim=1, keepdim=True)))

    @override
    def compute_loss(self, crops: Tensor, labels: Tensor) -> Tensor:
        real_crops = crops[labels == Label.REAL]
        with torch.no_grad():
            self.compute_logits(real_crops)  # updates the running statistics
        x = self._normalize(to_channels_first(real_crops))
        mean, log_variance = self.encoder(x).float().chunk(2, dim=1)
        reconstruction = self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        kl_divergence = (mean**2 + log_variance.exp() - 1 - log_variance).mean() / 2
        return functional.l1_loss(reconstruction.float(), x) + _KL_WEIGHT * kl_divergence

    def _normalize(self, pixels: Tensor) -> Tensor:
        return resize(pixels, self.size) / 127.5 - 1


def _create_block(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU())
