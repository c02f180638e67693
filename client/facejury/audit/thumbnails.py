"""Face thumbnails of the most confident misclassifications."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from facejury._utils.files import read_file
from facejury.audit.score_table import ScoreTable
from facejury.inference.face_detection import FaceDetector
from facejury.inference.preprocessing import preprocess_image

_THUMBNAIL_SIDE = 128


@dataclass(frozen=True)
class Thumbnail:
    file_name: str
    score: float
    jpeg: bytes


def create_error_thumbnails(table: ScoreTable, face_detector: FaceDetector, count: int) -> dict[str, list[Thumbnail]]:
    """Return, by heading, the `count` highest-scoring false positives and lowest-scoring false negatives."""

    def create_thumbnail(index: int) -> Thumbnail:
        path = table.samples[index].path
        _, crop = preprocess_image(read_file(path), face_detector, _THUMBNAIL_SIDE)
        Image.fromarray(crop).save(buffer := io.BytesIO(), "JPEG", quality=85)
        return Thumbnail(path.name, table.scores[index], buffer.getvalue())

    is_error = table.is_scorable & (table.is_flagged != table.is_fake)
    errors = [index for index in np.argsort(table.scores).tolist() if is_error[index]]
    false_positives = [index for index in reversed(errors) if not table.is_fake[index]]
    false_negatives = [index for index in errors if table.is_fake[index]]
    return {
        "Real photos stopped": [create_thumbnail(index) for index in false_positives[:count]],
        "Fakes accepted": [create_thumbnail(index) for index in false_negatives[:count]],
    }
