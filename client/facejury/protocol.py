"""Model names, tensor names and endpoints, shared by the client and both targets."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from facejury.explanation import Explanation
from facejury.verdict import Verdict

PHOTO_MODEL, PHOTO = "facejury", "photo"
FACE_MODEL, FACE = "facejury_face", "face"
CLIP_MODEL, CLIP = "facejury_clip", "clip"
EXPLAIN_MODEL = "facejury_explain"
VERDICT, EXPLANATION = "verdict", "explanation"
MAX_BATCH = 32
QUEUE_FULL_MESSAGE = "Exceeds maximum queue size"  # Triton's wording; distinguishes overload from an outage


class Stage(StrEnum):
    """A timed part of a request. The values are metric labels, so they must not change."""

    PREPROCESSING = "intake"
    DETECTORS = "jury"
    FOREST = "forest"
    POSTPROCESSING = "policy"
    TOTAL = "whole"
    EXPLANATION = "explanation"


class Endpoint[Payload, Response](NamedTuple):
    """A public Triton model, whose `input` tensor holds a `Payload` and whose `output` holds a `Response` as JSON."""

    model: str
    input: str
    output: str = VERDICT


CHECK: Endpoint[bytes, Verdict] = Endpoint(PHOTO_MODEL, PHOTO)
CHECK_FACE: Endpoint[np.ndarray, Verdict] = Endpoint(FACE_MODEL, FACE)
CHECK_CLIP: Endpoint[Sequence[bytes], Verdict] = Endpoint(CLIP_MODEL, CLIP)
EXPLAIN: Endpoint[bytes, Explanation] = Endpoint(EXPLAIN_MODEL, PHOTO, EXPLANATION)
ENDPOINTS: tuple[Endpoint[Any, Any], ...] = (CHECK, CHECK_FACE, CHECK_CLIP, EXPLAIN)
