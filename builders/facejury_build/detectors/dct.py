"""DCT (Ricker et al. 2022): logistic regression on the log spectrum of the center of the face."""

from typing import override

import numpy as np
import scipy.fft
import torch
from torch import Tensor, nn

from facejury_build.detectors.base import Detector


class Dct(Detector):
    """Classifies `log(|DCT| + floor)` of the central `size` by `size` pixels, in grayscale.

    With the paper's `floor` of 1e-12, rounding noise in a flat patch gives scores that differ between processors.
    The default is just below the quantization noise of 8-bit pixels.
    """

    luma: Tensor
    basis: Tensor

    def __init__(self, size: int = 64, floor: float = 1e-3) -> None:
        super().__init__()
        self.size, self.floor = size, floor
        basis = scipy.fft.dct(np.eye(size), norm="ortho", axis=0)
        self.register_buffer("basis", torch.tensor(basis, dtype=torch.float32), persistent=False)
        self.register_buffer("luma", torch.tensor([0.299, 0.587, 0.114]).view(1, 3, 1, 1) / 127.5, persistent=False)
        self.standardise = nn.BatchNorm1d(size * size, affine=False, momentum=0.01)
        self.regression = nn.Linear(size * size, 1)

    @override
    def feature_map(self, pixels: Tensor) -> Tensor:
        offset = (pixels.shape[-1] - self.size) // 2
        center = pixels[..., offset : offset + self.size, offset : offset + self.size]
        with torch.autocast(pixels.device.type, enabled=False):
            gray = (center * self.luma).sum(dim=1, keepdim=True) - 1
            return torch.log((self.basis @ gray @ self.basis.T).abs() + self.floor)

    @override
    def forward_head(self, features: Tensor) -> Tensor:
        return self.regression(self.standardise(features.flatten(1)))
