"""The base class of every detector, and the input preprocessing that detectors share."""

from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path
from typing import ClassVar, override

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional

_LABEL_SMOOTHING = 0.02  # some fakes are barely altered, so no label is certain


class Label(IntEnum):
    REAL = 0
    MANIPULATED = 1
    """A real photo whose face was swapped, reenacted, restored or blended."""
    SYNTHETIC = 2
    """A face that a GAN or a diffusion model generated whole."""


class Detector(nn.Module):
    """Maps uint8 RGB crops, `[batch, size, size, 3]`, to probabilities of fake, `[batch, 1]`.

    A subclass resizes and normalizes its own input, so that both steps are part of the exported graph.
    """

    upstream_url: ClassVar[str | None] = None
    """The URL of the upstream checkpoints."""
    has_large_backbone: ClassVar[bool] = False
    """Whether fine-tuning needs a GPU. Without one, only the head is trained, on the mean of the feature map."""

    def feature_map(self, pixels: Tensor) -> Tensor:
        """Map floats from 0 to 255, `[batch, 3, size, size]`, to the last feature map before global pooling."""
        raise NotImplementedError

    def forward_head(self, features: Tensor) -> Tensor:
        """Map a feature map to logits of fake, `[batch, count]`: one for the whole face, or one for each patch."""
        raise NotImplementedError

    def load_pretrained(self) -> None:
        """Load the weights that training starts from. By default, the random initialization is kept."""

    def freeze_early_layers(self) -> None:
        """Exclude from fine-tuning the layers whose gradients cost the most. By default, none is excluded."""

    def load_upstream_checkpoint(self, path: Path) -> None:
        """Load a checkpoint in the original authors' format. A pickle that contains code is rejected."""
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        self.load_state_dict(checkpoint.get("model", checkpoint))

    def resolve_weight_name(self, stored_name: str) -> str:
        """Return the `state_dict` key of the weight that a release stores as `stored_name`."""
        return stored_name

    def compute_logits(self, crops: Tensor) -> Tensor:
        return self.forward_head(self.feature_map(to_channels_first(crops)))

    def compute_loss(self, crops: Tensor, labels: Tensor) -> Tensor:
        """Return the training loss of a batch, which has one `Label` for each crop."""
        return self.compute_head_loss(self.feature_map(to_channels_first(crops)), labels)

    def compute_head_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        logits = self.forward_head(features).float()
        return functional.binary_cross_entropy_with_logits(logits, compute_soft_targets(labels).expand_as(logits))

    @override
    def forward(self, crops: Tensor) -> Tensor:
        return torch.sigmoid(self.compute_logits(crops)).mean(dim=1, keepdim=True)


def compute_soft_targets(labels: Tensor) -> Tensor:
    """Return the smoothed probability of fake for each `Label`, `[batch, 1]`."""
    return torch.where(labels == Label.REAL, _LABEL_SMOOTHING, 1 - _LABEL_SMOOTHING)[:, None]


def to_channels_first(crops: Tensor) -> Tensor:
    """Convert NHWC crops to the NCHW floats that `Detector.feature_map` takes."""
    return crops.float().permute(0, 3, 1, 2)


def resize(pixels: Tensor, size: int) -> Tensor:
    """Resize square images. TensorRT has no antialiased resize, so integer factors are removed by average pooling."""
    if (factor := int(pixels.shape[-1]) // size) > 1:
        pixels = functional.avg_pool2d(pixels, factor)
    return pixels if pixels.shape[-1] == size else functional.interpolate(pixels, (size, size), mode="bilinear")


class ImageNetNormalize(nn.Module):
    """Standardizes pixels from 0 to 255 with a pretrained backbone's statistics, by default ImageNet's."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, mean: Sequence[float] = IMAGENET_DEFAULT_MEAN, std: Sequence[float] = IMAGENET_DEFAULT_STD
    ) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std).view(1, 3, 1, 1), persistent=False)

    @override
    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std
