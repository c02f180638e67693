"""The probes that the supervisor and `facejury health` share. Imports only the client's dependencies.

`probe.jpg` is NASA's public-domain portrait of Eileen Collins. Its face is detected, but is too small to be scored.
"""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np

from facejury._utils.probes import generate_probes
from facejury.client import Client
from facejury.errors import Unavailable
from facejury.verdict import Reason, Verdict

HEALTH_REQUEST_ID = "facejury-health"
"""Exempts a request from the decision log and the metrics, but only if its input is one of the two probes."""
PROBE_PHOTO = Path(__file__).with_name("probe.jpg").read_bytes()


def send_photo_probe(client: Client, request_id: str) -> Verdict:
    """Check a photo, which runs decoding and face detection. Raises `Unavailable` unless its face is detected."""
    verdict = client.check(PROBE_PHOTO, request_id=request_id)
    if {Reason.UNREADABLE, Reason.NO_FACE} & set(verdict.reasons):
        raise Unavailable(f"The server responds, but detects no face in the probe photo: {', '.join(verdict.reasons)}.")
    return verdict


def send_crop_probe(client: Client, request_id: str) -> Verdict:
    """Check a synthetic crop, which runs every detector. Raises `Unavailable` unless it gets their scores."""
    verdict = client.check_face(_create_probe_crop(client.face_size), request_id=request_id)
    if not verdict.detectors:
        raise Unavailable(f"The server responds, but returns no scores for a crop: {', '.join(verdict.reasons)}.")
    return verdict


def compute_probe_hashes(face_size: int) -> set[str]:
    """Return the `sha256` of the verdicts on the two probes."""
    return {hashlib.sha256(content).hexdigest() for content in (PROBE_PHOTO, _create_probe_crop(face_size).tobytes())}


@cache
def _create_probe_crop(face_size: int) -> np.ndarray:
    return generate_probes(face_size)[0]
