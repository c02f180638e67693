"""The complete inference pipeline of the `cpu` target, which runs both in process and inside Triton."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from facejury import protocol
from facejury.errors import InvalidInput
from facejury.explanation import Explanation
from facejury.inference.clip import score_clip
from facejury.inference.ensemble import DetectorEnsemble
from facejury.inference.explainer import Explainer
from facejury.inference.face_detection import FaceDetector
from facejury.inference.image import ImageDecoder
from facejury.inference.postprocessing import Forest, create_verdict
from facejury.inference.preprocessing import (
    PreprocessResult,
    preprocess_crop,
    preprocess_decoded_image,
    preprocess_image,
)
from facejury.protocol import Stage
from facejury.release import FOREST_FILE, Release, Target, generate_probes
from facejury.verdict import Verdict


class InferencePipeline:
    """Scores inputs with a release. Thread-safe.

    Construction raises `InvalidRelease` unless the pipeline reproduces the release's reference scores.
    """

    def __init__(self, release: Release) -> None:
        self.manifest = manifest = release.manifest
        self.on_stage: Callable[[Stage, float], None] = lambda stage, seconds: None
        """Called with the duration of each completed stage."""
        self._release = release
        graphs = (release.files[detector.cpu_graph] for detector in manifest.detectors.values())
        self._ensemble = DetectorEnsemble(graphs, manifest.face_size)
        self._forest = Forest(release.files[FOREST_FILE])
        self._face_detector: FaceDetector | None = None
        self._face_detector_lock = threading.Lock()
        manifest.verify_verdicts(Target.CPU, [self.check_face(probe) for probe in generate_probes(manifest.face_size)])

    @property
    def face_detector(self) -> FaceDetector:
        """The face detector, loaded on first use because the self-check doesn't need it."""
        with self._face_detector_lock:
            if self._face_detector is None:
                self._face_detector = FaceDetector()
            return self._face_detector

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self._release)

    def handle_request[Payload, Response](
        self, endpoint: protocol.Endpoint[Payload, Response], payload: Payload
    ) -> Response:
        """Call the method that implements `endpoint`."""
        handlers: dict[protocol.Endpoint[Any, Any], Callable[[Any], Any]] = {
            protocol.CHECK: self.check,
            protocol.CHECK_FACE: self.check_face,
            protocol.CHECK_CLIP: self.check_clip,
            protocol.EXPLAIN: self.explain,
        }
        return handlers[endpoint](payload)

    def check(self, photo: bytes) -> Verdict:
        preprocessed, crop = self._run_stage(
            Stage.PREPROCESSING, preprocess_image, photo, self.face_detector, self.manifest.face_size
        )
        return self.score_input(preprocessed, crop)

    def check_face(self, face: np.ndarray) -> Verdict:
        expected_shape = (self.manifest.face_size, self.manifest.face_size, 3)
        if face.shape != expected_shape:
            raise InvalidInput(f"face has shape {face.shape}; this release expects {expected_shape}.")
        preprocessed = self._run_stage(Stage.PREPROCESSING, preprocess_crop, face, lambda: self.face_detector)
        return self.score_input(preprocessed, face)

    def check_clip(self, files: Sequence[bytes]) -> Verdict:
        def score_image(decode: ImageDecoder) -> Verdict:
            preprocessed, crop = preprocess_decoded_image(decode, None, self.face_detector, self.manifest.face_size)
            return self.score_input(preprocessed, crop)

        return score_clip(files, self.manifest, score_image)

    def explain(self, photo: bytes) -> Explanation:
        preprocessed, crop = preprocess_image(photo, self.face_detector, self.manifest.face_size)
        verdict = self.score_input(preprocessed, crop)
        return Explanation(verdict=verdict) if verdict.score is None else self.explainer(verdict, crop)

    def score_input(self, preprocessed: PreprocessResult, crop: np.ndarray) -> Verdict:
        if not preprocessed.is_scorable:
            return create_verdict(self.manifest, preprocessed)
        detector_scores = self._run_stage(Stage.DETECTORS, self._ensemble, crop)
        raw_score = self._run_stage(Stage.FOREST, self._forest, detector_scores[None]).item()
        return create_verdict(self.manifest, preprocessed, detector_scores.tolist(), raw_score)

    def _run_stage[*Arguments, Result](
        self, stage: Stage, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """Call `function`, and report its duration to `on_stage`."""
        start_time = perf_counter()
        result = function(*arguments)
        self.on_stage(stage, perf_counter() - start_time)
        return result
