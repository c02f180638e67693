"""Extracts from a photo the one face crop that every detector scores."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from facejury._utils.probes import generate_probes
from facejury.inference.cropping import compute_source_square, compute_square_box, crop_face
from facejury.inference.face_detection import FaceDetector
from facejury.inference.image import DecodedImage, EncodedImage, ImageDecoder, UnscorableError
from facejury.inference.orientation import find_face_in_crop, find_upright_faces
from facejury.inference.quality import MIN_SKIN_TEXTURE, Quality, find_defect, is_underexposed, measure_quality
from facejury.limits import MAX_BYTES, MIN_FACE_SIDE
from facejury.verdict import Box, Reason

__all__ = [
    "PreprocessResult",
    "compute_square_box",
    "crop_with_margin",
    "extract_face",
    "preprocess_crop",
    "preprocess_decoded_image",
    "preprocess_image",
]

_AMBIGUOUS_SIZE_RATIO = 0.5  # a secondary face with this fraction of the largest face's side makes a photo unscorable
_MIN_STANDARD_DEVIATION = 2.0  # in 8-bit levels; a crop with less in every channel is blank
_EXPOSURE_PREVIEW_SIDE = 128


class PreprocessResult(NamedTuple):
    is_scorable: bool
    """Whether there is a face for the detectors to score."""
    sha256: str | None
    reasons: tuple[str, ...] = ()
    face: Box | None = None
    rotation: int = 0
    has_smooth_skin: bool = False

    def to_json(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        is_scorable, sha256, reasons, face, *other_fields = json.loads(text)
        return cls(is_scorable, sha256, tuple(reasons), Box(*face) if face else None, *other_fields)


def preprocess_image(data: bytes, face_detector: FaceDetector, face_size: int) -> tuple[PreprocessResult, np.ndarray]:
    """Hash and decode an image file, and crop its face as `preprocess_decoded_image` does."""
    sha256 = hashlib.sha256(data).hexdigest() if len(data) <= MAX_BYTES else None
    return preprocess_decoded_image(lambda: EncodedImage(data), sha256, face_detector, face_size)


def preprocess_decoded_image(
    decode: ImageDecoder, sha256: str | None, face_detector: FaceDetector, face_size: int
) -> tuple[PreprocessResult, np.ndarray]:
    """Return the result and the face crop of the image that `decode` returns.

    A Triton ensemble can't branch, so an image without a usable face also gets a crop, which is all zeros.
    """
    try:
        result, crop, quality = extract_face(decode(), face_detector, face_size)
    except UnscorableError as error:
        return PreprocessResult(False, sha256, (error.reason,)), np.zeros((face_size, face_size, 3), np.uint8)
    return _apply_quality_limits(result._replace(sha256=sha256), quality), crop


def extract_face(
    image: DecodedImage, face_detector: FaceDetector, face_size: int
) -> tuple[PreprocessResult, np.ndarray, Quality]:
    """Crop the largest face upright, and measure its quality without applying the limits. Raises `UnscorableError`."""
    view, faces = find_upright_faces(image, face_detector)
    if not faces:
        is_dark = is_underexposed(image.create_preview(_EXPOSURE_PREVIEW_SIDE))
        raise UnscorableError(Reason.TOO_DARK if is_dark else Reason.NO_FACE)
    face, *secondary_faces = faces
    if face.box.side < MIN_FACE_SIDE:
        raise UnscorableError(Reason.FACE_TOO_SMALL)
    if secondary_faces and secondary_faces[0].box.side >= _AMBIGUOUS_SIZE_RATIO * face.box.side:
        raise UnscorableError(Reason.MULTIPLE_FACES)
    source_square = compute_source_square(face.box, face.rotation, view.size)
    if not view.is_opaque(source_square):  # the gateway's matcher could read other pixels than a viewer displays
        raise UnscorableError(Reason.TRANSPARENT)
    crop = crop_face(view, face.box, face.rotation, face_size)
    if _is_blank(pixels := np.asarray(crop)):
        raise UnscorableError(Reason.BLANK)
    reasons = (Reason.OTHER_FACES,) if secondary_faces else ()
    result = PreprocessResult(True, None, reasons, view.to_source(face.box), (view.rotation + face.rotation) % 360)
    return result, pixels, measure_quality(crop, face.box if face.rotation else source_square, face, view.size)


@cache
def _load_face_detector() -> FaceDetector:
    return FaceDetector()


def preprocess_crop(
    crop: np.ndarray, get_face_detector: Callable[[], FaceDetector] = _load_face_detector
) -> PreprocessResult:
    """Hash a crop that the caller made, and check that it shows an upright face within the quality limits.

    A release's probes show no face, but self-checks need their scores, so they are recognized by their hash.
    """
    sha256 = _hash_crop(crop)
    if sha256 in _compute_probe_hashes(len(crop)):
        return PreprocessResult(True, sha256, (Reason.PROBE,))
    if _is_blank(crop):
        return PreprocessResult(False, sha256, (Reason.BLANK,))
    image = Image.fromarray(crop)
    try:
        face = find_face_in_crop(image, get_face_detector())
    except UnscorableError as error:
        return PreprocessResult(False, sha256, (Reason.TOO_DARK if is_underexposed(image) else error.reason,))
    quality = measure_quality(image, Box(0, 0, *image.size), face, image.size)
    return _apply_quality_limits(PreprocessResult(True, sha256), quality)


def crop_with_margin(image: EncodedImage, face: Box, zoom: float, max_side: int) -> tuple[Image.Image, Box]:
    """Return a square crop `zoom` times the size of `face`, downscaled to `max_side`, and the face's box in it."""
    square = compute_square_box(face, image.size, zoom)
    side = min(square.side, max_side)
    relative_face = (face.x - square.x, face.y - square.y, face.width, face.height)
    return image.crop_square(square, side), Box(*(round(value * side / square.side) for value in relative_face))


def _apply_quality_limits(result: PreprocessResult, quality: Quality) -> PreprocessResult:
    if defect := find_defect(quality):
        return PreprocessResult(False, result.sha256, (defect,))
    return result._replace(has_smooth_skin=quality.skin_texture < MIN_SKIN_TEXTURE)


def _is_blank(crop: np.ndarray) -> bool:
    return bool(crop[3::7, 3::7].reshape(-1, 3).std(axis=0).max() < _MIN_STANDARD_DEVIATION)


def _hash_crop(crop: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(crop).data).hexdigest()


@cache
def _compute_probe_hashes(face_size: int) -> frozenset[str]:
    return frozenset(map(_hash_crop, generate_probes(face_size)))
