"""Finds the rotation that makes a face upright.

YuNet also detects a sideways or upside-down face, and gives it the landmarks of an upright one. It reports about half
of a small roll, and less of a large one. Its confidence does peak when the face is upright, so the confidence selects
among coarse rotations, and the landmarks only refine the best one.
"""

import numpy as np
from PIL import Image

from facejury.inference.cropping import (
    TurnedImage,
    compute_square_box,
    create_centered_box,
    rotate_points,
    rotate_square,
)
from facejury.inference.face_detection import CROP_PREVIEW_SIZE, FaceDetector
from facejury.inference.face_search import Face, detect_faces, find_faces, select_face_at
from facejury.inference.image import DecodedImage, UnscorableError
from facejury.verdict import Box, Reason

MIN_FACE_CONFIDENCE = 0.8  # at its best rotation, a detection under this is a texture, such as stars or coins
_UPRIGHT_CONFIDENCE = 0.925  # a face that is upside down, or tilted by 35 degrees, rarely reaches this
_MAX_UPRIGHT_ROLL = 8  # degrees, as the landmarks report it
_MAX_IGNORED_ROTATION = 12  # degrees; the detectors are trained on up to 20, and rotating interpolates the pixels
_MAX_CROP_ROTATION = 25  # degrees: those 20, and the estimate's error

# Opposite rotations are tested together, since an upside-down face is the closest in confidence to an upright one.
_COARSE_ROTATION_GROUPS = ((0, 180), (90, 270), (45, 225, 315, 135))
_VERTICAL_CONFIDENCE = 0.9  # a sideways face rarely reaches this, so the remaining groups are skipped
_VIEW_SIZE, _VIEW_ZOOM = 96, 1.4  # each rotation is tested on a view of this many pixels and face sides
_ROLL_GAIN = 1.5  # degrees of rotation for each degree of reported roll
_MAX_REFINEMENT_COUNT = 3
_ROLL_TOLERANCE = 2  # degrees
_CONFIDENCE_TOLERANCE = 0.005  # a refinement that lowers the confidence by more is discarded


def find_upright_faces(image: DecodedImage, face_detector: FaceDetector) -> tuple[TurnedImage, list[Face]]:
    """Return `image` at the quarter turn of its largest face, and the faces in it, largest first.

    The first face has the remaining `rotation`. A clearly upright face costs no detection beyond `find_faces`.
    """
    for rotation in (0, 90, 270, 180):
        view = TurnedImage(image, rotation)
        if not (faces := find_faces(view, face_detector, find_small_faces=rotation == 0)):
            continue
        face = level_face(view, faces[0], face_detector)
        if face.rotation and not face.rotation % 90:  # search again, so that the crop is that of the upright photo
            turned_view = TurnedImage(image, rotation + face.rotation)
            if turned_faces := find_faces(turned_view, face_detector):
                view, faces = turned_view, turned_faces
                face = level_face(view, faces[0], face_detector)
        if face.confidence >= MIN_FACE_CONFIDENCE:
            return view, [face, *faces[1:]]
    return TurnedImage(image, 0), []


def find_face_in_crop(crop: Image.Image, face_detector: FaceDetector) -> Face:
    """Return the face in a caller's `crop`, which is scored as it is. Raises `UnscorableError` unless it is upright."""
    bounds = Box(0, 0, *crop.size)
    preview = crop.resize((CROP_PREVIEW_SIZE, CROP_PREVIEW_SIZE), Image.Resampling.BOX)
    face = select_face_at(detect_faces(face_detector, preview, bounds), bounds.center)
    if face and face.confidence >= _VERTICAL_CONFIDENCE and abs(face.roll) <= _MAX_UPRIGHT_ROLL:
        return face
    view, faces = find_upright_faces(DecodedImage(crop), face_detector)
    if not faces:
        raise UnscorableError(Reason.NO_FACE)
    face = faces[0]
    rotation = (view.rotation + face.rotation) % 360
    if min(rotation, 360 - rotation) > _MAX_CROP_ROTATION:
        raise UnscorableError(Reason.FACE_NOT_FRONTAL)
    return Face(view.to_source(face.box), rotate_points(face.landmarks, -rotation), face.confidence)


def level_face(image: DecodedImage, face: Face, face_detector: FaceDetector) -> Face:
    """Return `face` if it is nearly upright, or else the face as it is detected at its best rotation."""
    if face.confidence >= _UPRIGHT_CONFIDENCE and abs(face.roll) <= _MAX_UPRIGHT_ROLL:
        return face
    views = _RotatedViews(image, face.box, face_detector)
    if not (best := _search_coarse_rotations(views)):
        return face
    for _ in range(_MAX_REFINEMENT_COUNT):
        if abs(best.roll) <= _ROLL_TOLERANCE:
            break
        candidate = views.detect_face(best.rotation + round(_ROLL_GAIN * best.roll))
        if not candidate or candidate.confidence < best.confidence - _CONFIDENCE_TOLERANCE:
            break
        best = candidate
    quarter_turn = 90 * round(best.rotation / 90)
    if abs(best.rotation - quarter_turn) > _MAX_IGNORED_ROTATION:
        return best
    return best._replace(rotation=quarter_turn) if quarter_turn % 360 else face


class _RotatedViews:
    """Small views of the surroundings of `box`, rotated about its center."""

    def __init__(self, image: DecodedImage, box: Box, face_detector: FaceDetector) -> None:
        region = compute_square_box(box, image.size, _VIEW_ZOOM * 2**0.5)
        self._pixels = image.crop_square(region, max(1, round(_VIEW_SIZE * region.side / (_VIEW_ZOOM * box.side))))
        scale = self._pixels.width / region.side
        self._center = np.array(box.center)
        self._center_in_pixels = (self._center - region[:2]) * scale
        view_side = max(1, round(_VIEW_SIZE / scale))
        self._view_region = Box(0, 0, view_side, view_side)
        self._face_detector = face_detector

    def detect_face(self, rotation: int) -> Face | None:
        """Return the face in the center of the view at `rotation`, in image coordinates."""
        view = rotate_square(self._pixels, self._center_in_pixels, rotation, _VIEW_SIZE, Image.Resampling.BILINEAR)
        view_center = self._view_region.center
        if not (face := select_face_at(detect_faces(self._face_detector, view, self._view_region), view_center)):
            return None
        center = self._center + rotate_points(np.subtract(face.box.center, view_center), -rotation)
        return face._replace(box=create_centered_box(center, *face.box[2:]), rotation=rotation % 360)


def _search_coarse_rotations(views: _RotatedViews) -> Face | None:
    best = None
    for rotations in _COARSE_ROTATION_GROUPS:
        for candidate in filter(None, map(views.detect_face, rotations)):
            if candidate.confidence >= _UPRIGHT_CONFIDENCE:
                return candidate
            if not best or candidate.confidence > best.confidence:
                best = candidate
        if best and best.confidence >= _VERTICAL_CONFIDENCE:
            break
    return best
