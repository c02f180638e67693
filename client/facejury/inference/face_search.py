"""Finds the faces in an image at the lowest sufficient resolution."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from facejury.inference.cropping import compute_square_box
from facejury.inference.face_detection import FaceDetector
from facejury.inference.image import PREVIEW_SIDE, DecodedImage
from facejury.verdict import Box

# The image sizes at which faces are searched. YuNet detects faces of about 10 to 250 px, so the coarse size finds one
# that fills the frame. Its run time grows with the area, so larger sizes are searched only when necessary.
_COARSE_SIZE, _MEDIUM_SIZE = 128, 320

# Thresholds on the side of the largest face, in pixels of the resized image in which it was detected.
_TARGET_DETECTED_SIDE = 80  # at this size, a bystander a sixth as large is detected too
_MIN_PRECISE_DETECTED_SIDE = 48  # below this, the box is refined on an enlarged region
_MIN_RELIABLE_DETECTED_SIDE = 24  # below this, a secondary face of comparable size could be missed


class Face(NamedTuple):
    box: Box
    landmarks: np.ndarray
    """`[5, 2]`, in the order of `Detections.landmarks`, relative to the center of `box` and after `rotation`."""
    confidence: float
    rotation: int = 0
    """As `Verdict.rotation`."""

    @property
    def roll(self) -> float:
        """The clockwise angle in degrees from the vertical to the line from the mouth to the eyes."""
        x, y = (self.landmarks[:2] - self.landmarks[3:]).sum(axis=0).tolist()
        return math.degrees(math.atan2(x, -y))


def find_faces(image: DecodedImage, face_detector: FaceDetector, find_small_faces: bool = True) -> list[Face]:
    """Search at increasing resolutions, and return the faces, largest first.

    `find_small_faces` allows the highest resolution, which takes about nine times as long as the one below it.
    """
    bounds = Box(0, 0, *image.size)
    faces: list[Face] = []
    detected_side = 0.0  # of the largest face, in pixels of the preview in which it was detected

    def search_preview(side: int) -> None:
        nonlocal faces, detected_side
        if detected_faces := detect_faces(face_detector, image.create_preview(side), bounds):
            faces, detected_side = detected_faces, detected_faces[0].box.side * side / bounds.side

    search_preview(_COARSE_SIZE)
    if detected_side < 0.9 * _TARGET_DETECTED_SIDE and bounds.side > _COARSE_SIZE:
        required_size = round(_COARSE_SIZE * _TARGET_DETECTED_SIDE / max(detected_side, 1))
        search_preview(min(required_size, _MEDIUM_SIZE, bounds.side))
    if find_small_faces and detected_side < _MIN_RELIABLE_DETECTED_SIDE and bounds.side > _MEDIUM_SIZE:
        search_preview(min(PREVIEW_SIDE, bounds.side))
    if faces and detected_side < _MIN_PRECISE_DETECTED_SIDE:
        region = compute_square_box(faces[0].box, image.size, zoom=2.0)
        refined_faces = detect_faces(face_detector, image.crop_square(region, _COARSE_SIZE), region)
        faces[0] = select_face_at(refined_faces, faces[0].box.center) or faces[0]
    return sorted(faces, key=lambda face: -face.box.side)


def detect_faces(face_detector: FaceDetector, view: Image.Image, region: Box) -> list[Face]:
    """Detect faces in `view`, a resized copy of `region`. Return them in image coordinates, largest first."""
    (view_boxes, view_landmarks, confidences), view_side = face_detector(np.asarray(view)), max(view.size)
    starts = (view_boxes[:, :2] * region.side / view_side).round().clip(0, region[2:])
    ends = ((view_boxes[:, :2] + view_boxes[:, 2:]) * region.side / view_side).round().clip(0, region[2:])
    boxes = (Box(*row) for row in np.hstack([starts + region[:2], ends - starts]).astype(int).tolist())
    landmarks = view_landmarks * region.side / view_side - (starts + ends)[:, None] / 2
    faces = (face for face in map(Face, boxes, landmarks, confidences.tolist()) if min(face.box[2:]) > 0)
    return sorted(faces, key=lambda face: -face.box.side)


def select_face_at(faces: list[Face], point: tuple[float, float]) -> Face | None:
    """Return the first of `faces` whose box contains `point`."""
    for face in faces:
        left, top, right, bottom = face.box.corners
        if left <= point[0] <= right and top <= point[1] <= bottom:
            return face
    return None
