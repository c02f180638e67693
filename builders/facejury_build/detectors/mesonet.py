"""Meso-4 (Afchar et al. 2018): four small convolutions that target the scale between pixel noise and semantics."""

from pathlib import Path
from typing import override

import h5py
import torch
from torch import Tensor, nn

from facejury_build.detectors.base import Detector, resize

_KERAS_NORM_NAMES = {
    "weight": "gamma",
    "bias": "beta",
    "running_mean": "moving_mean",
    "running_var": "moving_variance",
}


class MesoNet(Detector):
    upstream_url = "github.com/DariusAf/MesoNet"

    def __init__(self, size: int = 256, width: int = 8) -> None:
        super().__init__()
        self.size = size
        self.blocks = nn.Sequential(
            _create_block(3, width, kernel_size=3, pool_size=2),
            _create_block(width, width, kernel_size=5, pool_size=2),
            _create_block(width, 2 * width, kernel_size=5, pool_size=2),
            _create_block(2 * width, 2 * width, kernel_size=5, pool_size=4),
        )
        self.hidden = nn.Linear(2 * width * (size // 32) ** 2, 16)
        self.activation = nn.LeakyReLU(0.1)
        self.real = nn.Linear(16, 1)

    @override
    def feature_map(self, pixels: Tensor) -> Tensor:
        return self.blocks(resize(pixels, self.size) / 255)

    @override
    def forward_head(self, features: Tensor) -> Tensor:
        # The upstream Keras model flattens in NHWC order, and outputs the logit of real.
        return -self.real(self.activation(self.hidden(features.permute(0, 2, 3, 1).flatten(1))))

    @override
    def load_upstream_checkpoint(self, path: Path) -> None:
        with h5py.File(path) as file:
            convolutions = _read_keras_layers(file, "conv2d")
            norms = _read_keras_layers(file, "batch_norm")
            dense_layers = _read_keras_layers(file, "dense")
        state = self.state_dict()
        for index, convolution, norm in zip(range(len(self.blocks)), convolutions, norms, strict=True):
            state[f"blocks.{index}.0.weight"] = convolution["kernel"].permute(3, 2, 0, 1)
            state[f"blocks.{index}.0.bias"] = convolution["bias"]
            state |= {f"blocks.{index}.2.{name}": norm[keras_name] for name, keras_name in _KERAS_NORM_NAMES.items()}
        for name, dense in zip(("hidden", "real"), dense_layers, strict=True):
            state |= {f"{name}.weight": dense["kernel"].T, f"{name}.bias": dense["bias"]}
        self.load_state_dict(state)


def _create_block(in_channels: int, out_channels: int, kernel_size: int, pool_size: int) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)
    return nn.Sequential(convolution, nn.ReLU(), nn.BatchNorm2d(out_channels, eps=1e-3), nn.MaxPool2d(pool_size))


def _read_keras_layers(file: h5py.File, prefix: str) -> list[dict[str, Tensor]]:
    """Return the weights of each layer whose name starts with `prefix`, sorted by its numeric suffix."""
    names = sorted((name for name in file if name.startswith(prefix)), key=lambda name: (len(name), name))
    groups = [file[name][name] for name in names]
    return [{key.removesuffix(":0"): torch.tensor(group[key][()]) for key in group} for group in groups]
