"""The input of every study: a release, and its detector scores on the dev split."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from facejury.audit.dataset import get_column, split_grouped_folds
from facejury.audit.metrics import compute_auc
from facejury.release import Release
from facejury_build.cache import Cache
from facejury_build.data.splits import Split, read_splits
from facejury_build.studies.fusion_methods import Fuser, create_forest_fuser

type ResultRow = dict[str, float | None]
"""Values by column name. `None` marks a value that is undefined for the data."""
type ResultTable = dict[str, ResultRow]
"""Rows by label."""


@dataclass
class StudyContext:
    """Each array has one row for each scorable sample of `dev_split`."""

    release: Release
    train_split: Split
    dev_split: Split
    cache: Cache
    output_directory: Path
    scores: np.ndarray
    """One column for each detector."""
    is_fake: np.ndarray
    groups: np.ndarray
    families: np.ndarray
    sources: np.ndarray

    @classmethod
    def load(cls, release: Release, data_path: Path, cache: Cache, output_directory: Path) -> Self:
        """Read the dataset at `data_path`, and score its dev split with the detectors of `release`."""
        train_split, dev_split, _ = read_splits(data_path, release.manifest.face_size)
        graphs = [release.files[spec.cpu_graph] for spec in release.manifest.detectors.values()]
        is_scorable, scores = dev_split.compute_scores(graphs, cache)
        is_fake, groups, families, sources = (
            get_column(dev_split.samples, field)[is_scorable] for field in ("is_fake", "group", "family", "source")
        )
        return cls(release, train_split, dev_split, cache, output_directory, scores, is_fake, groups, families, sources)

    @property
    def detector_names(self) -> list[str]:
        return list(self.release.manifest.detectors)

    @cached_property
    def fake_families(self) -> list[str]:
        return np.unique(self.families[self.is_fake]).tolist()

    @cached_property
    def release_fuser(self) -> Fuser:
        """A forest with the hyperparameters of the release."""
        return create_forest_fuser(self.release.manifest.forest)

    @cached_property
    def crops(self) -> np.ndarray:
        return self.dev_split.load_crops()

    @cached_property
    def _folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return split_grouped_folds(self.is_fake, self.groups)

    def cross_validate(self, fuser: Fuser, features: np.ndarray, held_out_family: str | None = None) -> float | None:
        """Return the out-of-fold AUC. A `held_out_family` is excluded from fitting, and is the only one evaluated."""
        predictions = np.empty(len(features))
        for train_indices, test_indices in self._folds:
            fit_indices = train_indices[self.families[train_indices] != held_out_family]
            predict = fuser(features[fit_indices], self.is_fake[fit_indices])
            predictions[test_indices] = predict(features[test_indices])
        if held_out_family:
            return self.compute_family_auc(held_out_family, predictions)
        return compute_auc(self.is_fake, predictions)

    def compute_family_auc(self, family: str, scores: np.ndarray) -> float | None:
        """Return the AUC of `scores` on the fakes of `family` against all real faces."""
        mask = ~self.is_fake | (self.families == family)
        return compute_auc(self.is_fake[mask], scores[mask])
