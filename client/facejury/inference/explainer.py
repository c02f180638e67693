"""Explains a verdict with the detectors' Shapley values and a heat map of their evidence."""

import io

import numpy as np
from PIL import Image

from facejury.explanation import Explanation
from facejury.inference import openvino_backend
from facejury.inference.tree_shap import TreeShapExplainer
from facejury.release import FOREST_FILE, Release
from facejury.verdict import Verdict

_GRID_SIZE = 16  # cells on each side of the heat map
_PANEL_SIZE = 320  # pixels on each side of the picture's two panels
_SATURATION_LOGIT = 4.0  # maps to a heat of 1, unless the activation map has a higher logit
_COLOR_STOPS = {30: (255, 210, 0, 0), 130: (255, 210, 0, 130), 255: (235, 20, 0, 190)}  # heat level: RGBA
_PALETTE = np.column_stack(
    [np.interp(np.arange(256), list(_COLOR_STOPS), channel) for channel in zip(*_COLOR_STOPS.values(), strict=True)]
).astype(np.uint8)


class Explainer:
    def __init__(self, release: Release) -> None:
        manifest = release.manifest
        self._tree_shap = TreeShapExplainer(release.files[FOREST_FILE])
        self._cam_sessions: dict[str, openvino_backend.Session] = {}
        input_shape = [1, manifest.face_size, manifest.face_size, 3]
        for name, detector in manifest.detectors.items():
            if model := openvino_backend.build_cam_model(release.files[detector.graph], input_shape):
                self._cam_sessions[name] = openvino_backend.Session(model)

    def __call__(self, verdict: Verdict, crop: np.ndarray) -> Explanation:
        """Explain `verdict`, which must be the scorable verdict on `crop`."""
        shapley_values = self._tree_shap(np.array(list(verdict.detectors.values())))
        heat = np.zeros((_GRID_SIZE, _GRID_SIZE))
        for name, session in self._cam_sessions.items():
            # Weighted by score, so that a detector that classifies the face as real adds little.
            heat = np.maximum(heat, verdict.detectors[name] * _normalize_activations(session(crop[None])[0]))
        return Explanation(
            verdict=verdict,
            vote=self._tree_shap.baseline + float(shapley_values.sum()),
            baseline=self._tree_shap.baseline,
            shares=dict(zip(verdict.detectors, shapley_values.tolist(), strict=True)),
            heat=heat.round(3).tolist(),
            picture=_render_picture(crop, heat),
        )


def _normalize_activations(logits: np.ndarray) -> np.ndarray:
    heat = logits.clip(min=0) / max(_SATURATION_LOGIT, logits.max())
    return _resize_heat(heat, _GRID_SIZE, Image.Resampling.BILINEAR)


def _resize_heat(heat: np.ndarray, size: int, resampling: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(heat.astype(np.float32)).resize((size, size), resampling)).clip(0, 1)


def _render_picture(crop: np.ndarray, heat: np.ndarray) -> bytes:
    """Return a PNG of `crop`, next to a grayscale copy with `heat` overlaid."""
    face = Image.fromarray(crop).resize((_PANEL_SIZE, _PANEL_SIZE), Image.Resampling.BICUBIC)
    levels = (255 * _resize_heat(heat, _PANEL_SIZE, Image.Resampling.BICUBIC)).astype(np.uint8)
    overlay = Image.fromarray(_PALETTE[levels])
    picture = Image.new("RGB", (2 * _PANEL_SIZE, _PANEL_SIZE))
    picture.paste(face)
    picture.paste(face.convert("L"), (_PANEL_SIZE, 0))
    picture.paste(overlay, (_PANEL_SIZE, 0), mask=overlay)
    picture.save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()
