"""Converts pixels to sRGB, from an ICC profile or from the code points of ITU-T H.273 (CICP)."""

import io
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms

_BT2020, _DISPLAY_P3 = 9, 12  # code points of primaries
_PQ, _HLG = 16, 18  # code points of transfer functions
_MATRIX_TO_SRGB_BY_PRIMARIES = {
    _BT2020: ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)),
    _DISPLAY_P3: ((1.2249, -0.2249, 0.0), (-0.0421, 1.0421, 0.0), (-0.0196, -0.0786, 1.0983)),
}
_BT2020_LUMINANCE_WEIGHTS = np.array([0.2627, 0.6780, 0.0593], np.float32)
# In cd/m2. ITU-R BT.2408 maps SDR white to the first, and renders HLG for a display with the last.
_REFERENCE_WHITE, _PQ_PEAK, _HLG_PEAK = 203, 10_000, 1_000
_HLG_SYSTEM_GAMMA = 1.2
_SIGNAL_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)


class Cicp(NamedTuple):
    """The color tags of a video frame, or of a HEIC, AVIF or PNG image. The defaults mean unspecified."""

    primaries: int = 2
    transfer: int = 2

    @property
    def needs_conversion(self) -> bool:
        """Whether the pixels are HDR or wide-gamut. Pixels with any other tag, even a reserved one, count as sRGB."""
        return self.transfer in (_PQ, _HLG) or self.primaries in _MATRIX_TO_SRGB_BY_PRIMARIES


def convert_from_cicp(pixels: Image.Image, cicp: Cicp) -> Image.Image:
    """Convert `pixels` to sRGB. Highlights above HDR's reference white are clipped, as an SDR camera clips them.

    FFmpeg's scaler can do this too, but takes seconds to build its lookup table.
    """
    pixels = pixels if pixels.mode == "RGB" else pixels.convert("RGB")
    if not cicp.needs_conversion:
        return pixels
    linear = _linearize(_SIGNAL_LEVELS, cicp.transfer)[np.asarray(pixels)]
    if cicp.transfer == _HLG:
        luminance = (linear @ _BT2020_LUMINANCE_WEIGHTS)[..., None]
        linear *= luminance ** (_HLG_SYSTEM_GAMMA - 1) * (_HLG_PEAK / _REFERENCE_WHITE)
    if matrix := _MATRIX_TO_SRGB_BY_PRIMARIES.get(cicp.primaries):
        linear = linear @ np.array(matrix, np.float32).T
    linear = linear.clip(0, 1)
    signal = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return Image.fromarray((255 * signal).round().astype(np.uint8))


def convert_from_icc(pixels: Image.Image, icc_profile: bytes) -> Image.Image:
    """Convert `pixels` to sRGB. As in a browser, a profile that is invalid or doesn't match their mode is ignored."""
    transform = _build_srgb_transform(icc_profile, pixels.mode)
    return transform.apply(pixels) if transform else pixels.convert("RGB")


def _linearize(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Invert the transfer function of ITU-R BT.2100 or of sRGB. SDR white is 1, except in HLG's scene light."""
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        luminance = (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        return luminance * (_PQ_PEAK / _REFERENCE_WHITE)
    if transfer == _HLG:
        return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


@lru_cache(maxsize=4)
def _build_srgb_transform(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from `icc_profile` to sRGB, or None if the profile is unusable or is sRGB already."""
    try:
        source_profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        if ImageCms.getProfileDescription(source_profile).startswith("sRGB"):
            return None
        return ImageCms.buildTransform(source_profile, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
