"""Generates fakes for the dev split of a dataset that has only real images, so that the forest can be fitted."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import override

import numpy as np
from PIL import Image

from facejury._utils.cache_key import compute_cache_key
from facejury.audit.dataset import Sample, sample_subset
from facejury.inference.image import resample
from facejury.inference.preprocessing import PreprocessResult, compute_square_box
from facejury.verdict import Box
from facejury_build.data.faces import TrainingFace, find_faces
from facejury_build.data.splits import Split
from facejury_build.training.blend import create_self_blend
from facejury_build.training.reconstruct import Reconstruction, reconstruct

_RECONSTRUCTION_COUNT = 100
_BLENDED_FAMILY, _RECONSTRUCTED_FAMILY = "blended", "reconstructed"


class SyntheticSplit(Split):
    """A split in which each real sample is followed by its self-blend and, for a subset, its reconstruction."""

    def __init__(self, real_split: Split, with_reconstructions: bool) -> None:
        self._samples_to_reconstruct = sample_subset(real_split.samples, _RECONSTRUCTION_COUNT * with_reconstructions)
        reconstructed_paths = {sample.path for sample in self._samples_to_reconstruct}
        samples = []
        for sample in real_split.samples:
            samples += [sample, replace(sample, is_fake=True, family=_BLENDED_FAMILY)]
            if sample.path in reconstructed_paths:
                samples.append(replace(sample, is_fake=True, family=_RECONSTRUCTED_FAMILY))
        super().__init__(real_split.name, samples, real_split.face_size)

    @cached_property
    @override
    def fingerprint(self) -> str:
        """A cache key that also covers the code that generates the fakes."""
        modules = [__name__, "facejury_build.data.faces", "facejury_build.training"]
        return compute_cache_key(super().fingerprint, modules=modules, libraries=["diffusers", "numpy", "torch"])

    @override
    def _preprocess(self, samples: Sequence[Sample], description: str) -> Iterator[tuple[PreprocessResult, np.ndarray]]:
        """Preprocess each image once for its consecutive samples, and generate the crops of the fake ones."""
        samples_by_image = [list(group) for _, group in itertools.groupby(samples, lambda sample: sample.path)]
        results = super()._preprocess([image_samples[0] for image_samples in samples_by_image], description)
        for image_samples, (result, crop) in zip(samples_by_image, results, strict=True):
            for sample in image_samples:
                if sample.is_fake and result.face:
                    yield result, self._generate_fake_crop(TrainingFace(sample, result.face), crop)
                else:
                    yield result, crop

    def _generate_fake_crop(self, face: TrainingFace, real_crop: np.ndarray) -> np.ndarray:
        if face.sample.family == _RECONSTRUCTED_FAMILY:
            _, reconstructed_image, box = self._reconstructions[face.sample.path]
            fake_image = _crop_square(reconstructed_image, box)
        else:
            rng = np.random.default_rng(list(hashlib.sha256(real_crop.tobytes()).digest()))
            _, fake_image = create_self_blend(_crop_square(*face.load_with_margin(2 * self.face_size)), rng)
        return np.asarray(resample(fake_image, (0, 0, *fake_image.size), self.face_size))

    @cached_property
    def _reconstructions(self) -> dict[Path, Reconstruction]:
        faces = find_faces(self._samples_to_reconstruct, self.face_size)
        return dict(zip((face.sample.path for face in faces), reconstruct(faces), strict=True))


def _crop_square(image: Image.Image, face: Box) -> Image.Image:
    return image.crop(compute_square_box(face, image.size).corners)
