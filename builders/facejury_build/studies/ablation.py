"""Trains a small detector on part of the train split, to measure the cost of excluding the rest."""

from collections.abc import Callable

import numpy as np
import torch

from facejury.audit.dataset import Sample
from facejury_build.recipe import AttackMix, NetworkConfig, TrainingConfig
from facejury_build.studies.context import StudyContext
from facejury_build.training.trainer import Trainer

_CONFIG = NetworkConfig(
    network="mobile", training=TrainingConfig(steps=450, forgeries=AttackMix(labelled=0.7, blended=0.3))
)
_BATCH_SIZE = 32


def train_and_score(
    context: StudyContext, label: str, is_excluded: Callable[[Sample], bool] = lambda sample: False
) -> np.ndarray:
    """Train without the excluded samples, and return a score for each of `context.crops`. `label` names the run."""
    exclusion_mask = [is_excluded(sample) for sample in context.train_split.samples]
    detector = Trainer(context.train_split, context.cache, exclusion_mask).load_detector(label, _CONFIG)
    with torch.inference_mode():
        return np.concatenate([detector(batch)[:, 0] for batch in torch.from_numpy(context.crops).split(_BATCH_SIZE)])
