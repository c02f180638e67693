"""Capture quality measures, and the range of each in which a face is scored.

They follow the components of ISO/IEC 29794-5 as OFIQ implements them, but use five landmarks where OFIQ uses further
networks. All but `highlight_level`, `clipped_fraction` and `noise` are ratios, so skin tone largely cancels out.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from facejury.inference.cropping import rotate_points
from facejury.inference.face_search import Face
from facejury.verdict import Box, Reason

_SIZE = 128  # a crop is measured at this size, so that the limits hold for every release's `face_size`
_INNER_CORNERS = (24, 24, 104, 112)  # from the eyebrows to the chin, without hair, head coverings or background
_MIN_CLIPPED_LEVEL = 247  # as in OFIQ's OverExposurePrevention
_NOISE_GAIN = (
    6 * 0.3186
)  # the lower quartile of the response of Immerkaer's filter to Gaussian noise with a deviation of 1
_DETAIL_EPSILON = 0.1  # gray levels; keeps a ratio finite on a flat region


class Quality(NamedTuple):
    """Levels are 8-bit luminance in the inner face. Lengths are relative to the distance from eyes to mouth."""

    highlight_level: float
    """The 99th percentile. Highlights, teeth and eyes depend less on skin tone than the mean does."""
    clipped_fraction: float
    contrast: float
    """The Michelson contrast between the 1st and the 99th percentile."""
    sharpness: float
    """The RMS Laplacian at 64 px, relative to that at 32 px."""
    noise: float
    """An estimate of the noise's standard deviation, from the smoothest regions, so that wrinkles don't count."""
    skin_texture: float
    """The fraction of fine detail that a median filter would remove. A beauty filter leaves only edges."""
    border_distance: float
    """The distance from the photo's border to the nearest landmark, which is negative outside the photo."""
    yaw: float
    """The nose's distance from the face's axis, relative to the distance between the eyes."""
    eye_distance: float
    box_aspect_ratio: float
    mouth_detail: float
    """The median vertical gradient at the mouth, relative to the mean at the eyes."""
    eye_detail: float
    """The median vertical gradient at the more detailed eye, relative to the mean at the mouth."""
    mouth_color_shift: float
    """How much bluer the mouth is than the eyes' surroundings, in chromaticity."""
    eye_brightness: float
    """The median level at the brighter eye, relative to the upper quartile around the nose and mouth."""


class Limit(NamedTuple):
    reason: Reason
    minimum: float = -math.inf
    maximum: float = math.inf


# By field of `Quality`. The first violation is reported, so a cause precedes the measures that it also disturbs.
LIMITS = {
    "highlight_level": Limit(Reason.TOO_DARK, minimum=36),
    "clipped_fraction": Limit(Reason.TOO_BRIGHT, maximum=0.2),
    "contrast": Limit(Reason.LOW_CONTRAST, minimum=0.3),
    "border_distance": Limit(Reason.FACE_CUT_OFF, minimum=0.03),
    "noise": Limit(Reason.TOO_NOISY, maximum=4.5),
    "sharpness": Limit(Reason.TOO_BLURRY, minimum=0.375),
    "yaw": Limit(Reason.FACE_NOT_FRONTAL, maximum=1.4),
    "mouth_detail": Limit(Reason.FACE_COVERED, minimum=0.08),
    "mouth_color_shift": Limit(Reason.FACE_COVERED, maximum=0.17),
    "eye_detail": Limit(Reason.FACE_COVERED, minimum=0.08),
    "eye_brightness": Limit(Reason.FACE_COVERED, minimum=0.125),
    "eye_distance": Limit(Reason.FACE_DISTORTED, maximum=1.32),
    "box_aspect_ratio": Limit(Reason.FACE_DISTORTED, minimum=0.61, maximum=1.15),
}
_MIN_UNCLIPPED_DISTANCE = 0.3  # at a lower `border_distance`, the border is the likely cause of wrong proportions
# Below this, a face is at most reviewed: to the detectors, a beauty filter looks like the blending of a face swap.
MIN_SKIN_TEXTURE = 0.14


def find_defect(quality: Quality) -> Reason | None:
    """Return the reason of the first limit that `quality` violates."""
    for name, (reason, minimum, maximum) in LIMITS.items():
        if not minimum <= getattr(quality, name) <= maximum:  # also true for NaN
            is_clipped = reason is Reason.FACE_DISTORTED and quality.border_distance < _MIN_UNCLIPPED_DISTANCE
            return Reason.FACE_CUT_OFF if is_clipped else reason
    return None


def is_underexposed(image: Image.Image) -> bool:
    """Return whether all of `image` is too dark for a face to be detected in it. A uniform image is not."""
    darkest_level, brightest_level = image.convert("L").getextrema()
    return bool(darkest_level < brightest_level < 2 * LIMITS["highlight_level"].minimum)  # type: ignore[operator]


def measure_quality(crop: Image.Image, square: Box, face: Face, image_size: tuple[int, int]) -> Quality:
    """Measure `crop`, which shows the `square` around `face` in an image of `image_size`."""
    original_size = crop.width
    crop = crop if original_size == _SIZE else crop.resize((_SIZE, _SIZE), Image.Resampling.BICUBIC)
    gray = crop.convert("L")
    inner = gray.crop(_INNER_CORNERS)
    inner_levels = np.asarray(inner, np.int16)
    texture_step = math.ceil(_SIZE / original_size)  # interpolated pixels would look like smooth skin
    cumulative_fractions = np.cumsum(inner.histogram()) / inner_levels.size
    shadow_level, highlight_level = np.searchsorted(cumulative_fractions, (0.01, 0.99)).tolist()
    fine_edges, coarse_edges = (_compute_edge_strength(inner.reduce(factor)) for factor in (2, 4))
    residuals = np.abs(np.diff(np.diff(inner_levels, 2, axis=0)[::2], 2, axis=1))

    right_eye, left_eye, nose, right_corner, left_corner = (complex(*point) for point in face.landmarks.tolist())
    eyes, mouth = (right_eye + left_eye) / 2, (right_corner + left_corner) / 2
    axis, eye_distance = (mouth - eyes) or 1j, abs(left_eye - right_eye) or 1
    points = rotate_points(face.landmarks, -face.rotation) + face.box.center

    regions = _Regions(gray, crop, complex(*face.box.center) - complex(*square.center), square.side, abs(axis))
    eye_levels = [regions.get_levels(eye, 0.2, 0.12) for eye in (right_eye, left_eye)]
    eye_gradients = [np.abs(levels[1:] - levels[:-1]) for levels in eye_levels]
    mouth_gradients = np.abs(np.diff(regions.get_levels(mouth, 0.4, 0.2), axis=0))
    lower_face_level = _compute_quantile(regions.get_levels((nose + 2 * mouth) / 3, 0.5, 0.3), 0.75)

    return Quality(
        highlight_level=highlight_level,
        clipped_fraction=1 - cumulative_fractions[_MIN_CLIPPED_LEVEL - 1],
        contrast=(highlight_level - shadow_level) / (highlight_level + shadow_level + 1),
        sharpness=_compute_rms(fine_edges) / (_compute_rms(coarse_edges) + 1e-3),
        noise=_compute_quantile(residuals, 0.25) / _NOISE_GAIN,
        skin_texture=_measure_skin_texture(inner_levels[::texture_step, ::texture_step]),
        border_distance=np.minimum(points, image_size - points).min() / abs(axis),
        yaw=abs(((nose - eyes) / axis).imag) * abs(axis) / eye_distance,
        eye_distance=eye_distance / abs(axis),
        box_aspect_ratio=face.box.width / face.box.height,
        mouth_detail=_compute_quantile(mouth_gradients) / (max(map(_compute_mean, eye_gradients)) + _DETAIL_EPSILON),
        eye_detail=max(map(_compute_quantile, eye_gradients)) / (_compute_mean(mouth_gradients) + _DETAIL_EPSILON),
        mouth_color_shift=regions.compute_redness(eyes, 0.6, 0.3) - regions.compute_redness(mouth, 0.4, 0.2),
        eye_brightness=max(map(_compute_quantile, eye_levels)) / (lower_face_level + 1),
    )


class _Regions:
    """Rectangles of a crop around landmarks, at half resolution. Points are complex numbers, x + iy."""

    def __init__(self, gray: Image.Image, rgb: Image.Image, offset: complex, square_side: int, unit: float) -> None:
        """`offset` is the face's center relative to the crop's, and `unit` scales the rectangles' half sides."""
        self._levels, self._rgb = np.asarray(gray.reduce(2), np.int16), rgb
        self._scale = len(self._levels) / square_side
        self._origin = offset * self._scale + len(self._levels) * (0.5 + 0.5j)
        self._unit = unit * self._scale

    def get_levels(self, center: complex, half_width: float, half_height: float) -> np.ndarray:
        left, top, right, bottom = self._get_corners(center, half_width, half_height)
        return self._levels[top:bottom, left:right]

    def compute_redness(self, center: complex, half_width: float, half_height: float) -> float:
        """Return red minus blue, relative to the sum of the channels. An offset damps the noise of dark regions."""
        left, top, right, bottom = (2 * value for value in self._get_corners(center, half_width, half_height))
        red, green, blue = self._rgb.reduce(_SIZE, (left, top, right, bottom)).tobytes()
        return (red - blue) / (red + green + blue + 30)

    def _get_corners(self, center: complex, half_width: float, half_height: float) -> tuple[int, int, int, int]:
        """Return a rectangle of at least 2 by 2 pixels, inside the crop."""
        point, size = self._origin + center * self._scale, len(self._levels)
        x, y = (min(max(0.0, value), size - 2) for value in (point.real, point.imag))
        x_radius, y_radius = half_width * self._unit, half_height * self._unit
        left, top = max(0, int(x - x_radius)), max(0, int(y - y_radius))
        return left, top, min(size, int(x + x_radius) + 2), min(size, int(y + y_radius) + 2)


def _measure_skin_texture(levels: np.ndarray) -> float:
    """Return the residual of a three-pixel median filter, relative to the second difference, over both axes."""
    residual_sum = detail_sum = 0
    for rows in (levels, levels.T):
        previous, current, following = rows[:-2, ::2], rows[1:-1, ::2], rows[2:, ::2]
        medians = np.maximum(np.minimum(previous, following), np.minimum(np.maximum(previous, following), current))
        residual_sum += int(np.abs(current - medians).sum())
        detail_sum += int(np.abs(2 * current - previous - following).sum())
    return 2 * residual_sum / (detail_sum + 1)


def _compute_edge_strength(gray: Image.Image) -> np.ndarray:
    """Return the absolute Laplacian."""
    levels = np.asarray(gray, np.float32)
    return np.abs(4 * levels[1:-1, 1:-1] - levels[:-2, 1:-1] - levels[2:, 1:-1] - levels[1:-1, :-2] - levels[1:-1, 2:])


# On arrays this small, NumPy's own quantile and mean spend most of their time on checking arguments.
def _compute_quantile(values: np.ndarray, fraction: float = 0.5) -> float:
    index = int(fraction * values.size)
    return float(np.partition(values.ravel(), index)[index])


def _compute_mean(values: np.ndarray) -> float:
    return float(values.sum()) / values.size


def _compute_rms(values: np.ndarray) -> float:
    return math.sqrt(_compute_mean(values * values))
