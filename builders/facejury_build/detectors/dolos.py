"""Dolos Patches (Tantaru et al. 2024): Xception truncated after two blocks, which scores each patch separately."""

from typing import override

from timm.models.xception import Block
from torch import Tensor, nn

from facejury_build.detectors.base import Detector, resize


class Dolos(Detector):
    """A patch classifier whose parameter names match the upstream checkpoint.

    The paper averages the patch probabilities. `pooled` averages the logits instead, so that a few patches with
    artifacts can outweigh many without: a narrow network then converges much faster.
    """

    upstream_url = "github.com/bit-ml/dolos"

    def __init__(self, size: int = 299, width: int = 32, pooled: bool = False) -> None:
        super().__init__()
        self.size, self.pooled = size, pooled
        self.conv1 = nn.Conv2d(3, width, 3, stride=2, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, 2 * width, 3, bias=False)
        self.bn2 = nn.BatchNorm2d(2 * width)
        self.block1 = Block(2 * width, 4 * width, reps=2, strides=2, start_with_relu=False)
        self.block2 = Block(4 * width, 8 * width, reps=2, strides=2)
        self.convout = nn.Conv2d(8 * width, 2, 1)

    @override
    def feature_map(self, pixels: Tensor) -> Tensor:
        x = self.bn1(self.conv1(resize(pixels, self.size) / 127.5 - 1)).relu_()
        return self.block2(self.block1(self.bn2(self.conv2(x)).relu_()))

    @override
    def forward_head(self, features: Tensor) -> Tensor:
        class_logits = self.convout(features)
        patch_logits = (class_logits[:, 1] - class_logits[:, 0]).flatten(1)  # class 1 is fake
        return patch_logits.mean(dim=1, keepdim=True) if self.pooled else patch_logits
