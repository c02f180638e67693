"""Scores each source of the train split with detectors that were trained without it.

A forest that is fitted on known sources trusts each detector as if every generator were known. These scores stand for
new generators and cameras instead.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch.nn.utils import parametrize

from facejury.audit.dataset import Sample, sample_subset
from facejury_build.cache import Cache, EntryKind, read_or_create_entry
from facejury_build.data.splits import Split
from facejury_build.recipe import NetworkConfig
from facejury_build.training.device import get_training_device
from facejury_build.training.trainer import Trainer

_MAX_SAMPLE_COUNT = 150  # for each source and label, so that large sources don't dominate the forest
_BATCH_SIZE = 32


def partition_sources(samples: Sequence[Sample], fold_count: int) -> list[set[str]] | None:
    """Spread the sources of each family over `fold_count` folds. Return None if there are too few sources.

    Real faces and fakes must each come from at least twice `fold_count` sources.
    """
    for is_fake in (False, True):
        if len({sample.source for sample in samples if sample.is_fake == is_fake}) < 2 * fold_count:
            return None
    sizes, fake_families = Counter(sample.source for sample in samples), defaultdict[str, Counter[str]](Counter)
    for sample in samples:
        if sample.is_fake:
            fake_families[sample.source][sample.family] += 1
    main_families = {source: families.most_common(1)[0][0] for source, families in fake_families.items()}
    sources = sorted(sizes, key=lambda source: (main_families.get(source, ""), -sizes[source], source))
    return [set(sources[index::fold_count]) for index in range(fold_count)]


def score_left_out_sources(
    configs: Mapping[str, NetworkConfig], split: Split, folds: Sequence[set[str]], cache: Cache
) -> tuple[list[Sample], np.ndarray]:
    """Train `configs` once without each fold. Return scorable samples of all folds, and a row of scores for each."""
    samples_by_stratum = defaultdict(list)
    for face in split.faces:
        samples_by_stratum[face.sample.source, face.sample.is_fake].append(face.sample)
    samples, rows = [], []
    for sources in folds:
        trainer = Trainer(split, cache, [sample.source in sources for sample in split.samples])
        trainer.train_detectors(configs)
        strata = (stratum for (source, _), stratum in samples_by_stratum.items() if source in sources)
        fold_samples = list(itertools.chain(*(sample_subset(stratum, _MAX_SAMPLE_COUNT) for stratum in strata)))
        crops, columns = Split(split.name, fold_samples, split.face_size).load_crops(), []
        for name, config in configs.items():
            path = cache.get_path(EntryKind.SCORES, trainer.get_weights_path(config), crops.tobytes())
            content = read_or_create_entry(path, partial(_score_crops, trainer, name, config, crops))
            columns.append(np.frombuffer(content, np.float32))
        samples += fold_samples
        rows.append(np.column_stack(columns))
    return samples, np.concatenate(rows)


def _score_crops(trainer: Trainer, name: str, config: NetworkConfig, crops: np.ndarray) -> bytes:
    device = get_training_device()
    detector = trainer.load_detector(name, config).to(device)
    with torch.inference_mode(), parametrize.cached():
        batches = torch.from_numpy(crops).split(_BATCH_SIZE)
        return torch.cat([detector(batch.to(device)) for batch in batches]).cpu().numpy().tobytes()
