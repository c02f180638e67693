"""Compares a running ensemble with its release's source graphs and forest, computed on the CPU.

`portrait.jpg` is NASA's public-domain portrait of Eileen Collins.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton

from facejury import protocol
from facejury.client import Client
from facejury.errors import InvalidRelease
from facejury.inference.ensemble import DetectorEnsemble
from facejury.inference.face_detection import FaceDetector
from facejury.inference.postprocessing import Forest, calibrate_score
from facejury.inference.preprocessing import preprocess_crop, preprocess_image
from facejury.release import FOREST_FILE, Release, generate_probes
from facejury.verdict import Verdict

REQUEST_TIMEOUT_SECONDS = 60
_PHOTO_PATH = Path(__file__).with_name("portrait.jpg")
_DETECTOR_TOLERANCE = 0.1  # twice the FP16 error that a build allows
_FOREST_TOLERANCE = 1e-4
_SHIFTS = range(-4, 4)  # pixels
_THREAD_COUNT, _ROUND_COUNT = 8, 2


def check_ensemble(release: Release, address: str, request_id: str) -> None:
    """Raise `InvalidRelease` unless a photo, concurrent crops and a batch of crops each get their own scores."""
    manifest, photo, face_detector = release.manifest, _PHOTO_PATH.read_bytes(), FaceDetector()
    photo_crop = preprocess_image(photo, face_detector, manifest.face_size)[1]
    crops = _create_distinct_crops(photo_crop, face_detector)
    graphs = (release.files[spec.graph] for spec in manifest.detectors.values())
    photo_scores, *crop_scores = map(DetectorEnsemble(graphs, manifest.face_size), [photo_crop, *crops])

    with Client(address, REQUEST_TIMEOUT_SECONDS) as client, ThreadPoolExecutor(_THREAD_COUNT) as executor:
        photo_verdict = client.check(photo, request_id=request_id)
        verdicts = executor.map(lambda crop: client.check_face(crop, request_id=request_id), crops * _ROUND_COUNT)
        _compare_verdicts(release, "concurrent crops", list(verdicts), crop_scores * _ROUND_COUNT)
    if photo_verdict.score is None:
        raise InvalidRelease(f"The ensemble gives no score for a valid photo: {', '.join(photo_verdict.reasons)}.")
    _compare_verdicts(release, "a photo", [photo_verdict], [photo_scores])
    with create_triton_client(address) as triton_client:  # a batch runs the engines' other optimization profile
        _compare_verdicts(release, "a batch", check_batch(triton_client, np.stack(crops), request_id), crop_scores)


def create_triton_client(address: str) -> triton.InferenceServerClient:
    return triton.InferenceServerClient(address, channel_args=[("grpc.enable_http_proxy", 0)])


def check_batch(client: triton.InferenceServerClient, crops: np.ndarray, request_id: str = "") -> list[Verdict]:
    """Check `crops` in one request, which `Client` can't send."""
    tensor = triton.InferInput(protocol.FACE, crops.shape, "UINT8").set_data_from_numpy(crops)
    response = client.infer(
        protocol.FACE_MODEL, [tensor], request_id=request_id, client_timeout=REQUEST_TIMEOUT_SECONDS
    )
    return [Verdict.from_json(text) for [text] in response.as_numpy(protocol.VERDICT)]


def _create_distinct_crops(face: np.ndarray, face_detector: FaceDetector) -> list[np.ndarray]:
    """Alternate shifted copies of `face` with the probes, so that consecutive requests differ in their scores."""
    probes = generate_probes(len(face))
    crops = (crop for shift in _SHIFTS for crop in (np.roll(face, shift, axis=1), probes[shift % len(probes)]))
    return [crop for crop in crops if preprocess_crop(crop, lambda: face_detector).is_scorable]


def _compare_verdicts(
    release: Release, description: str, verdicts: Sequence[Verdict], expected_scores: Sequence[np.ndarray]
) -> None:
    manifest, forest = release.manifest, Forest(release.files[FOREST_FILE])
    for verdict, expected in zip(verdicts, expected_scores, strict=True):
        actual = np.array([verdict.detectors.get(name, np.nan) for name in manifest.detectors], np.float32)
        errors = [*zip(manifest.detectors, np.abs(actual - expected), [_DETECTOR_TOLERANCE] * len(actual), strict=True)]
        if verdict.score is not None:
            expected_score = calibrate_score(forest(actual[None]).item(), manifest.calibration)
            errors.append(("the forest", abs(verdict.score - expected_score), _FOREST_TOLERANCE))
        for name, error, tolerance in errors:
            if not error <= tolerance:  # also true for NaN, which stands for a missing score
                raise InvalidRelease(
                    f"Release {manifest.name} gives wrong scores for {description} here: {name} is off by {error:.3g}, "
                    f"and the tolerance is {tolerance:g}."
                )
