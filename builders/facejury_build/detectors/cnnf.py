"""CNN-F (Wang et al. 2020): an ImageNet ResNet, fine-tuned with blur and JPEG to detect generator artifacts."""

from typing import Any, ClassVar, Literal, override

import timm
from torch import Tensor, nn

from facejury_build.detectors.base import Detector, ImageNetNormalize
from facejury_build.detectors.pretrained import download_weights, load_backbone_weights

_TIMM_MODELS = {18: "resnet18.tv_in1k", 50: "resnet50.a1_in1k"}


class CnnF(Detector):
    """A ResNet, truncated after `stages` stages. Its parameter names match the ImageNet and upstream checkpoints."""

    upstream_url: ClassVar[str | None] = "github.com/peterwang512/CNNDetection"
    new_prefixes: ClassVar[tuple[str, ...]] = ("fc.",)
    """The prefixes of the parameters that are not pretrained."""

    def __init__(self, depth: Literal[18, 50] = 50, stages: Literal[1, 2, 3, 4] = 4) -> None:
        super().__init__()
        self.model_name = _TIMM_MODELS[depth]
        backbone: Any = timm.create_model(self.model_name, num_classes=0)
        stage_infos = backbone.feature_info[1 : stages + 1]  # entry 0 is the stem
        self.stage_names: list[str] = [info["module"] for info in stage_infos]
        self.stage_channels: list[int] = [info["num_chs"] for info in stage_infos]
        self.normalize = ImageNetNormalize()
        self.conv1, self.bn1, self.maxpool = backbone.conv1, backbone.bn1, backbone.maxpool
        for name in self.stage_names:
            self.add_module(name, backbone.get_submodule(name))
        self.fc = nn.Linear(self.stage_channels[-1], 1)

    def forward_intermediates(self, pixels: Tensor) -> list[Tensor]:
        """Return the normalized pixels, followed by the output of each stage."""
        feature_maps = [self.normalize(pixels)]
        x = self.maxpool(self.bn1(self.conv1(feature_maps[0])).relu_())
        for name in self.stage_names:
            x = self.get_submodule(name)(x)
            feature_maps.append(x)
        return feature_maps

    @override
    def feature_map(self, pixels: Tensor) -> Tensor:
        return self.forward_intermediates(pixels)[-1]

    @override
    def forward_head(self, features: Tensor) -> Tensor:
        return self.fc(features.mean(dim=(2, 3)))

    @override
    def load_pretrained(self) -> None:
        load_backbone_weights(self, download_weights(self.model_name), self.new_prefixes)
