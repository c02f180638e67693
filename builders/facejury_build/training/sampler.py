"""Samples training pairs: a real and a fake face that differ in as little else as possible."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from facejury_build.data.faces import TrainingFace
from facejury_build.detectors.base import Label
from facejury_build.errors import BuildError
from facejury_build.recipe import AttackMix
from facejury_build.training.augment import apply_paired_augmentation, sample_square_crop
from facejury_build.training.blend import blend_donor_face, blend_region, create_self_blend
from facejury_build.training.reconstruct import Reconstruction, reconstruct

_SYNTHETIC_FAMILIES = ("diffusion", "gan")
_SOURCE_EXPONENT = 0.5  # a source's sampling probability is proportional to its size to this power
_MAX_GROUP_WEIGHT = 20  # a larger group, such as many frames of one video, counts as this many faces
_UNPAIRED_RATE = 0.15  # real partners that come from any source, so that sources without fakes are sampled too
_DONOR_RATE = 0.08  # blends that use another person's face


class Pair(NamedTuple):
    real: Image.Image
    fake: Image.Image
    fake_label: Label = Label.MANIPULATED


class Batch(NamedTuple):
    number: int
    """Equal numbers within a run mean equal contents."""
    crops: Tensor
    labels: Tensor


def get_fake_label(face: TrainingFace) -> Label:
    return Label.SYNTHETIC if face.sample.family in _SYNTHETIC_FAMILIES else Label.MANIPULATED


class WeightedSampler:
    """Samples faces, with small sources oversampled and large groups undersampled."""

    def __init__(self, faces: Sequence[TrainingFace]) -> None:
        self.faces = faces
        group_sizes = Counter(face.sample.group for face in faces)
        weights = np.array([min(1, _MAX_GROUP_WEIGHT / group_sizes[face.sample.group]) for face in faces])
        _, source_indices = np.unique([face.sample.source for face in faces], return_inverse=True)
        self._weights = weights * np.bincount(source_indices, weights)[source_indices] ** (_SOURCE_EXPONENT - 1)
        self._cumulative_weights = np.cumsum(self._weights)

    def sample_face(self, rng: np.random.Generator) -> TrainingFace:
        return self.faces[np.searchsorted(self._cumulative_weights, rng.random() * self._cumulative_weights[-1])]

    def sample_distinct_faces(self, max_count: int) -> list[TrainingFace]:
        count, probabilities = min(max_count, len(self.faces)), self._weights / self._weights.sum()
        indices = np.random.default_rng(0).choice(len(self.faces), count, replace=False, p=probabilities)
        return [self.faces[index] for index in indices]


class TrainingSet:
    """The training faces, indexed for pairing. Reconstructions are computed on first use."""

    def __init__(self, faces: Sequence[TrainingFace], face_size: int) -> None:
        self.face_size = face_size
        self.fake_faces = [face for face in faces if face.sample.is_fake]
        self.real_sampler = WeightedSampler([face for face in faces if not face.sample.is_fake])
        if not self.real_sampler.faces:
            raise BuildError("Training needs real faces in the train split.")
        self._real_by_group: dict[str, list[TrainingFace]] = defaultdict(list)
        self._real_by_source: dict[str, list[TrainingFace]] = defaultdict(list)
        for face in self.real_sampler.faces:
            self._real_by_group[face.sample.group].append(face)
            self._real_by_source[face.sample.source].append(face)
        self._reconstructions: dict[int, list[Reconstruction]] = {}

    def sample_real_partner(self, fake: TrainingFace, rng: np.random.Generator) -> TrainingFace:
        """Sample a real face from the group of `fake`, else from its source, else from any source."""
        related = self._real_by_group.get(fake.sample.group) or self._real_by_source.get(fake.sample.source)
        if related and rng.random() >= _UNPAIRED_RATE:
            return related[rng.integers(len(related))]
        return self.real_sampler.sample_face(rng)

    def get_reconstructions(self, count: int) -> list[Reconstruction]:
        if count not in self._reconstructions:
            self._reconstructions[count] = reconstruct(self.real_sampler.sample_distinct_faces(count))
        return self._reconstructions[count]


class PairSampler:
    """Samples labelled, blended and reconstructed pairs in the proportions of `mix`."""

    def __init__(self, training_set: TrainingSet, mix: AttackMix) -> None:
        self._training_set, self._mix = training_set, mix
        families, all_fakes = {family.lower() for family in mix.families}, training_set.fake_faces
        fakes = [face for face in all_fakes if not families or face.sample.family in families]
        if all_fakes and not fakes:
            print(f"Warning: no fake has the family {' or '.join(sorted(families))}; using all.", file=sys.stderr)
        self._fake_sampler = WeightedSampler(fakes or all_fakes)
        weights = np.array([mix.labelled * bool(all_fakes), mix.blended, mix.reconstructed])
        if not weights.any():
            raise BuildError("Training needs both real and fake faces in the train split.")
        self._probabilities = weights / weights.sum()

    def sample_batch(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return `size` augmented crops and their labels: real at even indices, and the paired fake at odd indices."""
        samplers = (self._sample_labelled_pair, self._sample_blended_pair, self._sample_reconstructed_pair)
        crops, labels = [], []
        for index in rng.choice(len(samplers), size // 2, p=self._probabilities):
            real, fake, fake_label = samplers[index](rng)
            crops += apply_paired_augmentation((real, fake), self._training_set.face_size, rng)
            labels += [Label.REAL, fake_label]
        return np.stack(crops), np.array(labels)

    def _sample_labelled_pair(self, rng: np.random.Generator) -> Pair:
        fake_face = self._fake_sampler.sample_face(rng)
        real_face, seed = self._training_set.sample_real_partner(fake_face, rng), rng.integers(1 << 62)
        real, fake = (self._crop_face(face, np.random.default_rng(seed)) for face in (real_face, fake_face))
        return Pair(real, fake, get_fake_label(fake_face))

    def _sample_blended_pair(self, rng: np.random.Generator) -> Pair:
        real_sampler = self._training_set.real_sampler
        square = self._crop_face(real_sampler.sample_face(rng), rng)
        if rng.random() < _DONOR_RATE:
            return Pair(square, blend_donor_face(square, self._crop_face(real_sampler.sample_face(rng), rng), rng))
        return Pair(*create_self_blend(square, rng))

    def _sample_reconstructed_pair(self, rng: np.random.Generator) -> Pair:
        reconstructions = self._training_set.get_reconstructions(self._mix.reconstructions)
        *images, face = reconstructions[rng.integers(len(reconstructions))]
        seed = rng.integers(1 << 62)
        real, fake = (sample_square_crop(image, face, np.random.default_rng(seed)) for image in images)
        return Pair(real, fake, Label.SYNTHETIC) if rng.random() < 0.5 else Pair(real, blend_region(real, fake, rng))

    def _crop_face(self, face: TrainingFace, rng: np.random.Generator) -> Image.Image:
        return sample_square_crop(*face.load_with_margin(2 * self._training_set.face_size), rng)
