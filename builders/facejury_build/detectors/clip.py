"""CLIP ViT-B/16 (Radford et al. 2021), truncated and fine-tuned with LoRA (Hu et al. 2022)."""

from functools import partial
from typing import Annotated, override

import torch
from pydantic import Field, PositiveInt
from timm.data import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD
from timm.layers import set_layer_config
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from facejury_build.backbones import load_clip_weights
from facejury_build.detectors.base import Detector, ImageNetNormalize, resize

_PATCH_SIZE = 16
_HIDDEN_SIZE = 256
_LABEL_SMOOTHING = 0.03


class Clip(Detector):
    """The first `depth` blocks at `size` pixels, with one head for manipulated and one for synthetic faces.

    CLIP's weight matrices stay frozen. Training changes their updates of rank `rank`, the norms and the biases.
    """

    has_large_backbone = True

    def __init__(
        self,
        depth: Annotated[int, Field(ge=1, le=12)] = 8,
        size: Annotated[int, Field(gt=0, multiple_of=_PATCH_SIZE)] = 128,
        rank: PositiveInt = 16,
    ) -> None:
        super().__init__()
        self.size = size
        self.normalize = ImageNetNormalize(OPENAI_CLIP_MEAN, OPENAI_CLIP_STD)
        with set_layer_config(exportable=True):
            self.backbone = VisionTransformer(
                size,
                _PATCH_SIZE,
                num_classes=0,
                depth=depth,
                pre_norm=True,
                final_norm=False,
                act_layer="quick_gelu",
                norm_layer=partial(nn.LayerNorm, eps=1e-5),
            )
        for parameter in self.backbone.parameters():
            parameter.requires_grad_(parameter.ndim == 1)
        for linear in [module for module in self.backbone.blocks.modules() if isinstance(module, nn.Linear)]:
            parametrize.register_parametrization(linear, "weight", _LowRankUpdate(linear, rank))
        self.embedding_size = 2 * self.backbone.embed_dim
        self.standardize = nn.BatchNorm1d(self.embedding_size, affine=False)
        self.heads = nn.Sequential(nn.Linear(self.embedding_size, _HIDDEN_SIZE), nn.GELU(), nn.Linear(_HIDDEN_SIZE, 2))

    @override
    def feature_map(self, pixels: Tensor) -> Tensor:
        """Return each patch token, concatenated with the class token."""
        tokens = self.backbone.forward_features(self.normalize(resize(pixels, self.size)))
        patches = torch.cat([tokens[:, 1:], tokens[:, :1].expand_as(tokens[:, 1:])], dim=2)
        return patches.transpose(1, 2).unflatten(2, self.backbone.patch_embed.grid_size)

    @override
    def forward_head(self, features: Tensor) -> Tensor:
        return self.heads(self.compute_embedding(features)).logsumexp(dim=1, keepdim=True)

    def compute_embedding(self, features: Tensor) -> Tensor:
        return self.standardize(features.float().mean(dim=(2, 3)))

    def compute_class_logits(self, features: Tensor) -> Tensor:
        """Return a logit for each `Label`. That of `Label.REAL` is fixed at 0."""
        return functional.pad(self.heads(self.compute_embedding(features)).float(), (1, 0))

    @override
    def compute_head_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.compute_class_logits(features), labels, label_smoothing=_LABEL_SMOOTHING)

    @override
    def load_pretrained(self) -> None:
        upstream = {name: torch.from_numpy(weight) for name, weight in load_clip_weights().items()}
        weights = checkpoint_filter_fn(upstream, self.backbone)  # renames them, and resamples the position embedding
        state = self.backbone.state_dict()
        for name in state:
            if (upstream_name := name.replace("parametrizations.weight.original", "weight")) in weights:
                state[name] = weights[upstream_name]
        self.backbone.load_state_dict(state)


class _LowRankUpdate(nn.Module):
    """Adds a low-rank matrix to a weight. Graphs store the factors, and runtimes fold the sum when they load one."""

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, linear.in_features) * linear.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(linear.out_features, rank))

    @override
    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.up @ self.down
