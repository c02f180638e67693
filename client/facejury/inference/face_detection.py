"""Face detection with YuNet (Wu, Peng and Yu 2023), whose ONNX file and licence are in `yunet/`."""

import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facejury.errors import MissingDependency
from facejury.inference import openvino_backend
from facejury.inference.openvino_backend import opset13, ov

MODEL_DIRECTORY_VARIABLE = "FACEJURY_YUNET"
_MIN_CONFIDENCE = 0.7
_MAX_IOU = 0.3  # two boxes that overlap more are the same face
_STRIDES = (8, 16, 32)
CROP_PREVIEW_SIZE = 64  # the face fills a caller's crop, so a small preview is enough
_FIXED_SHAPE = (1, 3, CROP_PREVIEW_SIZE, CROP_PREVIEW_SIZE)  # compiled separately, which halves its time
_OUTPUT_WIDTHS = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}  # YuNet has each of these outputs at each stride


class Detections(NamedTuple):
    """The faces in one image, in its pixels, by descending confidence."""

    boxes: np.ndarray
    """`[count, 4]`: x, y, width and height. A box may extend outside the image."""
    landmarks: np.ndarray
    """`[count, 5, 2]`: x and y of the subject's right eye, left eye, nose tip, and right and left mouth corner."""
    confidences: np.ndarray


def get_model_path() -> Path:
    """Return the packaged YuNet file, or the one in the directory that `FACEJURY_YUNET` names."""
    directory = Path(os.environ.get(MODEL_DIRECTORY_VARIABLE) or Path(__file__).with_name("yunet"))
    paths = sorted(directory.glob("*yunet*.onnx"))
    if not paths:
        raise MissingDependency(f"{directory} contains no *yunet*.onnx file; check {MODEL_DIRECTORY_VARIABLE}.")
    return paths[0]


class FaceDetector:
    """Detects faces in RGB images of any size. Thread-safe. A `thread_count` of 0 uses every core."""

    def __init__(self, thread_count: int = 0) -> None:
        path = get_model_path()
        try:
            model = _concatenate_outputs(openvino_backend.read_model(path.read_bytes(), [1, 3, -1, -1]))
        except (OSError, RuntimeError) as error:
            raise MissingDependency(f"{path} is not a readable YuNet model.") from error
        self._session = openvino_backend.Session(model, thread_count)
        model.reshape(_FIXED_SHAPE)
        self._fixed_shape_session = openvino_backend.Session(model, thread_count)

    def __call__(self, rgb: np.ndarray) -> Detections:
        pad_bottom, pad_right = (-length % _STRIDES[-1] for length in rgb.shape[:2])
        height, width = rgb.shape[:2]
        bgr = np.zeros((1, 3, height + pad_bottom, width + pad_right), np.float32)
        bgr[0, :, :height, :width] = rgb.transpose(2, 0, 1)[::-1]
        cells = (self._fixed_shape_session if bgr.shape == _FIXED_SHAPE else self._session)(bgr)[0]
        confidences = np.sqrt(cells[:, 0] * cells[:, 1])
        indices = np.flatnonzero(confidences > _MIN_CONFIDENCE)
        cells, confidences, grid = cells[indices], confidences[indices], _create_grid(*bgr.shape[2:])[indices]
        anchors, strides = grid[:, :2], grid[:, 2:]
        sizes = np.exp(cells[:, 4:6]) * strides
        boxes = np.hstack([(anchors + cells[:, 2:4]) * strides - sizes / 2, sizes])
        indices = np.array(_suppress_non_maxima(boxes, confidences), int)
        landmarks = (anchors[indices, None] + cells[indices, 6:].reshape(-1, 5, 2)) * strides[indices, None]
        return Detections(boxes[indices], landmarks, confidences[indices])


def _concatenate_outputs(model: ov.Model) -> ov.Model:
    """Return `model` with one output, which has a row for each cell. Reading twelve outputs is slower."""

    def get_columns(name: str, width: int) -> ov.Node:
        outputs = (model.output(f"{name}_{stride}").node.input_value(0) for stride in _STRIDES)
        return opset13.concat([opset13.reshape(output, [-1, width], False) for output in outputs], 0)

    table = opset13.concat([get_columns(*item) for item in _OUTPUT_WIDTHS.items()], 1)
    return ov.Model([table], model.get_parameters())


@lru_cache(maxsize=32)
def _create_grid(height: int, width: int) -> np.ndarray:
    """Return the column, row and stride of each cell of an input, in the order of the model's output."""
    grids = []
    for stride in _STRIDES:
        rows, columns = np.indices((height // stride, width // stride), float).reshape(2, -1)
        grids.append(np.column_stack([columns, rows, np.full_like(rows, stride)]))
    return np.vstack(grids)


def _suppress_non_maxima(boxes: np.ndarray, confidences: np.ndarray) -> list[int]:
    """Return the index of the most confident box of each face."""
    starts, ends, areas = boxes[:, :2], boxes[:, :2] + boxes[:, 2:], boxes[:, 2:].prod(axis=1)
    remaining, selected = np.argsort(-confidences), []
    while len(remaining):
        best, remaining = remaining[0], remaining[1:]
        extents = np.minimum(ends[best], ends[remaining]) - np.maximum(starts[best], starts[remaining])
        intersections = extents.clip(min=0).prod(axis=1)
        remaining = remaining[intersections < _MAX_IOU * (areas[best] + areas[remaining] - intersections)]
        selected.append(best)
    return selected
