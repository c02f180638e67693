"""Training faces, located by the same preprocessing as in serving."""

from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from facejury.audit.dataset import Sample
from facejury.audit.score_cache import preprocess_samples
from facejury.inference.image import EncodedImage
from facejury.inference.preprocessing import crop_with_margin
from facejury.verdict import Box

_MAX_ROLL = 45  # degrees; training crops are not leveled, since augmentation adds roll anyway
_MARGIN_ZOOM = 1.25  # leaves room for a randomly shifted crop


@dataclass(frozen=True)
class TrainingFace:
    sample: Sample
    face: Box

    def load_with_margin(self, max_side: int) -> tuple[Image.Image, Box]:
        """Decode the face with a margin, at up to `max_side` pixels. Also returns the face's box in that image."""
        return crop_with_margin(EncodedImage(self.sample.path.read_bytes()), self.face, _MARGIN_ZOOM, max_side)


def find_faces(samples: Sequence[Sample], face_size: int) -> list[TrainingFace]:
    """Locate the face in each sample. Unscorable samples are omitted, and so are sideways and upside-down faces."""
    results = (result for result, _ in preprocess_samples(samples, face_size, "Finding faces"))
    return [
        TrainingFace(sample, result.face)
        for sample, result in zip(samples, results, strict=True)
        if result.face and not _MAX_ROLL < result.rotation < 360 - _MAX_ROLL
    ]
