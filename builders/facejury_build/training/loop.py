"""The training loop. Each batch depends only on the seed and the step, so a resumed run equals an uninterrupted one."""

import io
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, override

import numpy as np
import torch
from timm.optim import param_groups_weight_decay
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader, Dataset

from facejury._utils.parallel import get_cpu_count
from facejury_build.files import write_atomically
from facejury_build.recipe import TrainingConfig
from facejury_build.training.device import create_autocast, get_training_device
from facejury_build.training.objectives import Objective
from facejury_build.training.sampler import Batch, PairSampler, TrainingSet

_CHECKPOINT_SECONDS = 30
_WARMUP_FRACTION = 0.05


def train(
    objectives: Sequence[Objective],
    training_set: TrainingSet,
    config: TrainingConfig,
    checkpoint_path: Path,
    distinct_batch_count: int | None = None,
) -> Iterator[tuple[int, float]]:
    """Minimize independent `objectives` on the same batches, resuming from `checkpoint_path` if it exists.

    With `distinct_batch_count`, the batches repeat with that period. Yields the step count and the summed loss.
    """
    device = get_training_device()
    model = nn.ModuleList(objectives).to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    parameter_groups = param_groups_weight_decay(model, config.weight_decay)
    optimizer = torch.optim.AdamW(parameter_groups, config.learning_rate, fused=True)
    scheduler = LambdaLR(optimizer, lambda step: _compute_learning_rate_factor(step / config.steps))
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, map_location=device, weights_only=True)
        model.load_state_dict(checkpoint["weights"], strict=False)
        optimizer.load_state_dict(checkpoint["optimizer"])
        scheduler.load_state_dict(checkpoint["scheduler"])

    steps = range(scheduler.last_epoch, config.steps)
    batch_numbers = [step % (distinct_batch_count or config.steps) for step in steps]
    last_save_time = time.monotonic()
    for step, batch in zip(steps, _load_batches(training_set, config, batch_numbers, device), strict=True):
        optimizer.zero_grad()
        losses = []
        for objective in objectives:
            torch.manual_seed(config.seed << 32 | step)
            with create_autocast(device):
                losses.append(objective(batch))
            losses[-1].backward()
        optimizer.step()
        scheduler.step()
        if time.monotonic() - last_save_time > _CHECKPOINT_SECONDS:
            states = {"optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}
            save_state(checkpoint_path, {"weights": get_trained_state(model), **states})
            last_save_time = time.monotonic()
        yield step + 1, torch.stack(losses).sum().item()
    model.to("cpu", memory_format=torch.contiguous_format).eval()


def get_trained_state(module: nn.Module) -> dict[str, Tensor]:
    """Return the state dict without frozen parameters, which `load_pretrained` restores."""
    frozen_names = {name for name, parameter in module.named_parameters() if not parameter.requires_grad}
    return {name: tensor for name, tensor in module.state_dict().items() if name not in frozen_names}


def save_state(path: Path, state: dict[str, Any]) -> None:
    torch.save(state, file := io.BytesIO())
    write_atomically(path, file.getvalue())


def _load_batches(
    training_set: TrainingSet, config: TrainingConfig, batch_numbers: list[int], device: torch.device
) -> Iterator[Batch]:
    """On a GPU, data workers augment larger batches in parallel. On a CPU, the model needs every core."""
    is_gpu = device.type == "cuda"
    dataset = _BatchDataset(training_set, config, (is_gpu and config.gpu_batch) or config.batch)
    worker_count = get_cpu_count() - 1 if is_gpu else 0
    loader = DataLoader(dataset, None, sampler=batch_numbers, num_workers=worker_count, pin_memory=is_gpu)
    for number, tensors in zip(batch_numbers, loader, strict=True):
        yield Batch(number, *(tensor.to(device, non_blocking=True) for tensor in tensors))


class _BatchDataset(Dataset[tuple[np.ndarray, np.ndarray]]):
    """Maps a batch number to its crops and labels."""

    def __init__(self, training_set: TrainingSet, config: TrainingConfig, batch_size: int) -> None:
        self._sampler = PairSampler(training_set, config.forgeries)
        self._seed, self._batch_size = config.seed, batch_size
        if config.forgeries.reconstructed:  # they need the GPU, which data workers can't use
            training_set.get_reconstructions(config.forgeries.reconstructions)

    @override
    def __getitem__(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        return self._sampler.sample_batch(self._batch_size, np.random.default_rng([self._seed, number]))


def _compute_learning_rate_factor(progress: float) -> float:
    """Warm up linearly, then decay linearly to zero."""
    return min(0.02 + progress / _WARMUP_FRACTION, (1 - progress) / (1 - _WARMUP_FRACTION))
