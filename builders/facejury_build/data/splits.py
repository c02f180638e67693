"""The train, dev and unseen splits of a dataset."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facejury._utils.cache_key import compute_cache_key
from facejury._utils.files import read_file
from facejury.audit.dataset import Sample, read_dataset, sample_subset
from facejury.audit.score_cache import get_preprocessing_version, preprocess_samples
from facejury.inference.ensemble import DetectorEnsemble
from facejury.inference.preprocessing import PreprocessResult
from facejury_build.cache import Cache, EntryKind, lock_entry
from facejury_build.data.faces import TrainingFace, find_faces
from facejury_build.errors import BuildError
from facejury_build.files import write_atomically

_DEV_FRACTION = 0.25  # of the groups, if the dataset names no splits


class SplitName(StrEnum):
    TRAIN = "train"
    DEV = "dev"
    UNSEEN = "unseen"


class SplitScores(NamedTuple):
    is_scorable: np.ndarray
    """One bool for each sample."""
    detector_scores: np.ndarray
    """One row for each scorable sample, and one column for each graph."""


class Split:
    def __init__(self, name: SplitName, samples: Sequence[Sample], face_size: int) -> None:
        self.name = name
        self.samples = samples
        self.face_size = face_size

    @cached_property
    def fingerprint(self) -> str:
        """A cache key over the images, their labels, and the preprocessing that crops them."""
        rows = [
            (compute_cache_key(read_file(sample.path)), sample.is_fake, sample.source, sample.family, sample.group)
            for sample in self.samples
        ]
        return compute_cache_key(rows, self.face_size, get_preprocessing_version())

    @cached_property
    def faces(self) -> list[TrainingFace]:
        return find_faces(self.samples, self.face_size)

    def load_crops(self, max_count: int | None = None) -> np.ndarray:
        """Crop the scorable faces in a seeded subset of `max_count` samples, or in all samples in order."""
        samples = self.samples if max_count is None else sample_subset(self.samples, max_count)
        return np.array([crop for result, crop in self._preprocess(samples, "Cropping") if result.is_scorable])

    def compute_scores(self, graphs: Sequence[bytes], cache: Cache) -> SplitScores:
        """Score every sample with every graph, running only the graphs whose scores are not in `cache`."""
        mask_path = cache.get_path(EntryKind.SCORES, self.fingerprint)
        column_paths = [cache.get_path(EntryKind.SCORES, self.fingerprint, graph) for graph in graphs]
        with lock_entry(mask_path):
            uncached_graphs = {
                path: graph
                for path, graph in zip(column_paths, graphs, strict=True)
                if not (path.exists() and mask_path.exists())
            }
            if uncached_graphs:
                is_scorable, detector_scores = self._run_graphs(list(uncached_graphs.values()))
                write_atomically(mask_path, is_scorable.tobytes())
                for path, column in zip(uncached_graphs, detector_scores.T, strict=True):
                    write_atomically(path, column.tobytes())
        columns = [np.fromfile(path, np.float32) for path in column_paths]
        return SplitScores(np.fromfile(mask_path, bool), np.column_stack(columns))

    def _run_graphs(self, graphs: Sequence[bytes]) -> SplitScores:
        ensemble = DetectorEnsemble(graphs, self.face_size)
        is_scorable, rows = [], []
        for result, crop in self._preprocess(self.samples, f"Scoring {self.name}"):
            is_scorable.append(result.is_scorable)
            if result.is_scorable:
                rows.append(ensemble(crop))
        return SplitScores(np.array(is_scorable, bool), np.array(rows, np.float32).reshape(-1, len(graphs)))

    def _preprocess(self, samples: Sequence[Sample], description: str) -> Iterator[tuple[PreprocessResult, np.ndarray]]:
        return preprocess_samples(samples, self.face_size, description)


def read_splits(data_path: Path, face_size: int, real_only: bool = False) -> list[Split]:
    """Read the train, dev and unseen splits. With `real_only`, labels are optional and only unseen keeps its fakes."""
    samples = read_dataset(data_path, real_only)
    if not any(sample.split for sample in samples):
        samples = [replace(sample, split=_assign_split(sample.group)) for sample in samples]
    _check_split_names(data_path, samples)
    if real_only:
        samples = [sample for sample in samples if not sample.is_fake or sample.split == SplitName.UNSEEN]
    return [Split(name, [sample for sample in samples if sample.split == name], face_size) for name in SplitName]


def _assign_split(group: str) -> SplitName:
    return SplitName.DEV if hashlib.sha256(group.encode()).digest()[0] < 256 * _DEV_FRACTION else SplitName.TRAIN


def _check_split_names(data_path: Path, samples: Sequence[Sample]) -> None:
    """Reject unknown split names, and groups that span two splits."""
    split_by_group: dict[str, str] = {}
    for sample in samples:
        location = f"{data_path}: {sample.path.name}"
        if sample.split not in SplitName:
            raise BuildError(f"{location} has the split {sample.split!r}; expected one of {', '.join(SplitName)}.")
        if (group_split := split_by_group.setdefault(sample.group, sample.split)) != sample.split:
            raise BuildError(f"{location} is in {sample.split}, but its group is also in {group_split}.")
