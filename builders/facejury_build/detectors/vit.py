"""A vision transformer (Dosovitskiy et al. 2021), fine-tuned from DINOv2-small (Oquab et al. 2023)."""

import re
from typing import Annotated, override

import torch
from pydantic import Field
from timm.layers import resample_abs_pos_embed, set_layer_config
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from facejury_build.detectors.base import Detector, ImageNetNormalize, resize
from facejury_build.detectors.pretrained import download_weights, load_backbone_weights

_TIMM_MODEL = "vit_small_patch14_dinov2.lvd142m"
_PATCH_SIZE = 14
_EMBED_DIM = 384
_HEAD_COUNT = 6
# The names of a block's members in releases from facejury 0.1, and in timm.
_LEGACY_BLOCK_NAMES = {
    "qkv": "attn.qkv",
    "mix": "attn.proj",
    "widen": "mlp.fc1",
    "narrow": "mlp.fc2",
    "gain1": "ls1.gamma",
    "gain2": "ls2.gamma",
}


class Vit(Detector):
    """The first `depth` transformer blocks, on a grid of `patches` by `patches` patches.

    Weight matrices are frozen: only norms, biases, layer scales and the head are trained.
    """

    def __init__(self, depth: Annotated[int, Field(ge=1, le=12)] = 9, patches: int = 10) -> None:
        super().__init__()
        self.grid_size = patches
        self.normalize = ImageNetNormalize()
        self.embed = nn.Conv2d(3, _EMBED_DIM, _PATCH_SIZE, stride=_PATCH_SIZE)
        self.token = nn.Parameter(torch.zeros(1, 1, _EMBED_DIM))  # the class token, plus its position embedding
        self.positions = nn.Parameter(torch.zeros(1, patches * patches, _EMBED_DIM))
        with set_layer_config(exportable=True):  # attention as MatMul and Softmax, without fused attention's NaN guards
            self.blocks = nn.Sequential(
                *(Block(_EMBED_DIM, _HEAD_COUNT, qkv_bias=True, init_values=1.0) for _ in range(depth))
            )
        self.norm = nn.LayerNorm(_EMBED_DIM, eps=1e-6)
        for parameter in self.parameters():
            parameter.requires_grad_(parameter.ndim == 1)
        self.fc = nn.Linear(_EMBED_DIM, 1)

    @override
    def feature_map(self, pixels: Tensor) -> Tensor:
        x = self.embed(self.normalize(resize(pixels, self.grid_size * _PATCH_SIZE)))
        x = x.flatten(2).transpose(1, 2) + self.positions
        class_tokens = x[:, :1] * 0 + self.token  # broadcasts over the batch without an Expand node
        x = self.blocks(torch.cat([class_tokens, x], dim=1))
        return self.norm(x[:, 1:]).transpose(1, 2).unflatten(2, (self.grid_size, self.grid_size))

    @override
    def forward_head(self, features: Tensor) -> Tensor:
        return self.fc(features.mean(dim=(2, 3)))

    @override
    def load_pretrained(self) -> None:
        weights = download_weights(_TIMM_MODEL)
        positions = resample_abs_pos_embed(weights["pos_embed"], [self.grid_size, self.grid_size])
        weights |= {
            "embed.weight": weights["patch_embed.proj.weight"],
            "embed.bias": weights["patch_embed.proj.bias"],
            "token": weights["cls_token"] + positions[:, :1],
            "positions": positions[:, 1:],
        }
        load_backbone_weights(self, weights, new_prefixes=("norm.", "fc."))
        nn.init.zeros_(self.fc.weight)
        nn.init.zeros_(self.fc.bias)

    @override
    def resolve_weight_name(self, stored_name: str) -> str:
        if match := re.fullmatch(r"(blocks\.\d+\.)(\w+)(.*)", stored_name):
            prefix, member, suffix = match.groups()
            return prefix + _LEGACY_BLOCK_NAMES.get(member, member) + suffix
        return stored_name
