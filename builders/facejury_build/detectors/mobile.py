"""MobileNetV3 (Howard et al. 2019) or EfficientNet-B0 (Tan and Le 2019), fine-tuned from ImageNet."""

from typing import Any, Literal, override

import timm
import torch
from torch import Tensor, nn

from facejury_build.detectors.base import Detector, ImageNetNormalize
from facejury_build.detectors.pretrained import download_weights, load_backbone_weights

_TIMM_MODELS = {"mobilenet": "mobilenetv3_large_100.ra_in1k", "efficientnet": "efficientnet_b0.ra_in1k"}
_HEAD_CHANNELS = 256


class Mobile(Detector):
    """A timm backbone, truncated after `stages` stages, with a new head."""

    def __init__(
        self, design: Literal["mobilenet", "efficientnet"] = "mobilenet", stages: Literal[2, 3, 4, 5, 6] = 5
    ) -> None:
        super().__init__()
        self.model_name = _TIMM_MODELS[design]
        backbone: Any = timm.create_model(self.model_name, num_classes=0)
        self.normalize = ImageNetNormalize()
        self.conv_stem, self.bn1 = backbone.conv_stem, backbone.bn1  # bn1 includes the activation
        self.blocks = backbone.blocks[:stages]
        for stage in self.blocks:
            for block in stage:
                if (block.conv_dw.kernel_size, block.conv_dw.stride) != ((3, 3), (1, 1)):
                    block.conv_dw = _CpuFloat32Conv2d(block.conv_dw)
        channels = self.blocks[-1][-1].conv_pwl.out_channels
        self.head = nn.Sequential(
            nn.Conv2d(channels, _HEAD_CHANNELS, 1, bias=False), nn.BatchNorm2d(_HEAD_CHANNELS), nn.ReLU()
        )
        self.fc = nn.Linear(_HEAD_CHANNELS, 1)

    @override
    def feature_map(self, pixels: Tensor) -> Tensor:
        return self.head(self.blocks(self.bn1(self.conv_stem(self.normalize(pixels)))))

    @override
    def forward_head(self, features: Tensor) -> Tensor:
        return self.fc(features.mean(dim=(2, 3)))

    @override
    def freeze_early_layers(self) -> None:
        for module in (self.conv_stem, self.bn1, self.blocks[:2]):
            module.requires_grad_(False)

    @override
    def load_pretrained(self) -> None:
        load_backbone_weights(self, download_weights(self.model_name), new_prefixes=("head.", "fc."))


class _CpuFloat32Conv2d(nn.Conv2d):
    """A replacement for the bias-free convolution `source` that stays in float32 under CPU autocast.

    On a CPU, the backward pass of a strided or 5x5 depthwise convolution takes up to 70 times as long in bfloat16.
    """

    def __init__(self, source: nn.Conv2d) -> None:
        geometry = {name: getattr(source, name) for name in ("kernel_size", "stride", "padding", "groups")}
        super().__init__(source.in_channels, source.out_channels, bias=False, **geometry)
        self.weight = source.weight

    @override
    def forward(self, x: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(x)
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float()).to(x.dtype)
