"""What a training run minimizes for each detector."""

import io
from pathlib import Path
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from facejury_build.detectors.base import Detector, Label, compute_soft_targets, to_channels_first
from facejury_build.detectors.clip import Clip
from facejury_build.files import write_atomically
from facejury_build.training.sampler import Batch

_TEACHER_WEIGHT = 0.5  # of the teacher's probability in a student's target; the label has the rest
_EMBEDDING_WEIGHT = 1.0  # of the cosine distance to the teacher's embedding


class FrozenFeatures:
    """The pooled features of a frozen backbone. Each batch is computed once, and stored if there is a `directory`."""

    def __init__(self, detector: Detector, directory: Path | None) -> None:
        self._detector, self._directory = detector, directory
        self._latest: dict[int, Tensor] = {}

    def __call__(self, batch: Batch) -> Tensor:
        if batch.number not in self._latest:  # the students of one run share each batch
            self._latest = {batch.number: self._load_or_compute(batch)}
        return self._latest[batch.number]

    def _load_or_compute(self, batch: Batch) -> Tensor:
        path = self._directory and self._directory / f"{batch.number}.pt"
        if path and path.exists():
            return torch.load(path, weights_only=True)
        with torch.no_grad():
            features = self._detector.feature_map(to_channels_first(batch.crops)).float().mean((2, 3), keepdim=True)
        if path:
            torch.save(features, file := io.BytesIO())
            write_atomically(path, file.getvalue())
        return features


class Objective(nn.Module):
    """The detector's own loss. With a `focus`, fakes of the other class are ignored."""

    def __init__(self, detector: Detector, focus: Label | None = None) -> None:
        super().__init__()
        self.detector, self.focus = detector, focus

    @override
    def forward(self, batch: Batch) -> Tensor:
        is_relevant = self._select_relevant(batch.labels)
        return self.detector.compute_loss(batch.crops[is_relevant], batch.labels[is_relevant])

    def _select_relevant(self, labels: Tensor) -> Tensor:
        return (labels == Label.REAL) | (labels == (self.focus or labels))


class HeadObjective(Objective):
    """Trains only the head, on frozen features."""

    def __init__(self, detector: Detector, focus: Label | None, features: FrozenFeatures) -> None:
        super().__init__(detector, focus)
        self._features = features

    @override
    def forward(self, batch: Batch) -> Tensor:
        is_relevant = self._select_relevant(batch.labels)
        return self.detector.compute_head_loss(self._features(batch)[is_relevant], batch.labels[is_relevant])


class DistillationObjective(Objective):
    """Fits the labels, the teacher's probabilities (Hinton et al. 2015) and, through a projection, its embeddings."""

    def __init__(
        self, detector: Detector, focus: Label | None, teacher: Clip, features: FrozenFeatures, face_size: int
    ) -> None:
        super().__init__(detector, focus)
        self._features = features
        # Bound methods, so that the teacher is not a submodule that training would update.
        self._compute_class_logits, self._compute_embedding = teacher.compute_class_logits, teacher.compute_embedding
        channel_count = detector.eval().feature_map(torch.zeros(1, 3, face_size, face_size)).shape[1]
        self.projection = nn.Linear(channel_count, teacher.embedding_size)
        nn.init.normal_(self.projection.weight, std=channel_count**-0.5, generator=torch.Generator().manual_seed(0))
        nn.init.zeros_(self.projection.bias)

    @override
    def forward(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            teacher_features = self._features(batch)
            teacher_probabilities = 1 - self._compute_class_logits(teacher_features).softmax(dim=1)[:, :1]
            teacher_embeddings = self._compute_embedding(teacher_features)
        features = self.detector.feature_map(to_channels_first(batch.crops))
        logits = self.detector.forward_head(features).float()
        targets = compute_soft_targets(batch.labels).lerp(teacher_probabilities, _TEACHER_WEIGHT).expand_as(logits)
        weights = self._select_relevant(batch.labels)[:, None].float()
        similarities = functional.cosine_similarity(self.projection(features.mean((2, 3))).float(), teacher_embeddings)
        label_loss = functional.binary_cross_entropy_with_logits(logits, targets, weights)
        return label_loss + _EMBEDDING_WEIGHT * (1 - similarities.mean())
