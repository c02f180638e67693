"""The models that Triton's Python backend loads. Importable only inside Triton.

Stored repositories refer to this module and to its classes by name.
"""

import json
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, override

import numpy as np
import triton_python_backend_utils as triton

from facejury.errors import FacejuryError
from facejury.explanation import Explanation
from facejury.inference.face_detection import FaceDetector
from facejury.inference.postprocessing import create_verdict
from facejury.inference.preprocessing import PreprocessResult, preprocess_crop, preprocess_image
from facejury.model_config.generator import RELEASE_PARAMETER
from facejury.protocol import QUEUE_FULL_MESSAGE, Stage
from facejury.release import Manifest, Release, generate_probes
from facejury.server.instances import InstanceStatus
from facejury.server.shared_memory import WorkerRegion
from facejury.server.telemetry import LOAD_ERROR_PREFIX, TelemetryRecorder
from facejury.verdict import Verdict

if TYPE_CHECKING:
    from facejury.inference.pipeline import InferencePipeline

_WARMUP_IMAGE_SIZE = 128


class _PythonModel:
    """Implements Triton's model interface by calling `run` on each row of each request.

    `run` takes the row's inputs and returns its outputs, both in the order of the model's config. A failure affects
    only its own request.
    """

    stage: Stage
    run: Callable[..., tuple[Any, ...]]

    def load(self, release_directory: Path) -> Manifest:
        """Load what `run` needs, and return the release's manifest."""
        return Manifest.read(release_directory)

    def initialize(self, arguments: dict[str, str]) -> None:
        self._region = WorkerRegion()
        config = json.loads(arguments["model_config"])
        self._input_names = [tensor["name"] for tensor in config["input"]]
        self._output_names = [tensor["name"] for tensor in config["output"]]
        [self._full_batch_size] = config["dynamic_batching"]["preferred_batch_size"]
        self._was_last_batch_full = False
        repository_root = Path(arguments["model_repository"]).parent
        try:
            self.manifest = self.load(repository_root / config["parameters"][RELEASE_PARAMETER]["string_value"])
        except FacejuryError as error:
            raise triton.TritonModelException(f"{LOAD_ERROR_PREFIX}{error}") from None
        self._recorder = TelemetryRecorder(arguments["model_name"], self.manifest)
        self._status = InstanceStatus() if config["instance_group"][0]["count"] > 1 else None

    def finalize(self) -> None:
        if self._status:
            self._status.close()

    def execute(self, requests: list[Any]) -> list[Any]:
        responses = self._process_batch(requests)
        self._region.erase_images(requests, responses)
        return responses

    def _process_batch(self, requests: list[Any]) -> list[Any]:
        """Process a batch. A full batch after another is a backlog, which is rejected to bound the latency."""
        is_full = len(requests) >= self._full_batch_size
        is_backlog, self._was_last_batch_full = is_full and self._was_last_batch_full, is_full
        if is_backlog:
            return [_create_error_response(QUEUE_FULL_MESSAGE, triton.TritonError.UNAVAILABLE) for _ in requests]
        return [self._handle_request(request, has_waited=index > 0) for index, request in enumerate(requests)]

    def record_stage(self, stage: str, seconds: float) -> None:
        self._recorder.record_stage(self._input_names[0], stage, seconds)

    def _handle_request(self, request: Any, has_waited: bool) -> Any:
        if has_waited and request.is_cancelled():  # a round trip to Triton, so skipped for a batch's first request
            return _create_error_response("Cancelled.", triton.TritonError.CANCELLED)
        try:
            self._recorder.start_request(request.request_id())
            inputs = [triton.get_input_tensor_by_name(request, name).as_numpy() for name in self._input_names]
            outputs = zip(*(self._process_row(row) for row in zip(*inputs, strict=True)), strict=True)
            return triton.InferenceResponse(
                [triton.Tensor(name, _stack_rows(rows)) for name, rows in zip(self._output_names, outputs, strict=True)]
            )
        except Exception as error:
            self._recorder.record_error()
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            triton.Logger.log_error(f"{type(self).__name__} failed: {cause}")
            return _create_error_response("The check failed.", triton.TritonError.INTERNAL)

    def _process_row(self, inputs: tuple[np.ndarray, ...]) -> tuple[Any, ...]:
        start_time = perf_counter()
        with self._status.track_input() if self._status else nullcontext():
            outputs = self.run(*inputs)
        self.record_stage(self.stage, perf_counter() - start_time)
        if isinstance(outputs[0], Verdict):
            self._recorder.record_verdict(outputs[0])
        self._recorder.record_heartbeat()
        return outputs


class FaceEntry(_PythonModel):
    """Runs the whole pipeline on a face crop."""

    stage = Stage.TOTAL

    @override
    def load(self, release_directory: Path) -> Manifest:
        self._pipeline = _load_pipeline(release_directory)
        self._pipeline.on_stage = self.record_stage
        return self._pipeline.manifest

    def run(self, face: np.ndarray) -> tuple[Verdict]:
        return (self._pipeline.check_face(face),)


class PhotoEntry(_PythonModel):
    """Runs the whole pipeline on an encoded photo."""

    stage = Stage.TOTAL

    @override
    def load(self, release_directory: Path) -> Manifest:
        self._pipeline = _load_pipeline(release_directory)
        self._pipeline.on_stage = self.record_stage
        return self._pipeline.manifest

    def run(self, photo: np.ndarray) -> tuple[Verdict]:
        return (self._pipeline.check(photo.item()),)


class ClipEntry(_PythonModel):
    """Runs the whole pipeline on a video or a burst of photos."""

    stage = Stage.TOTAL

    @override
    def load(self, release_directory: Path) -> Manifest:
        import facejury.inference.video  # noqa: F401 (loads FFmpeg before the first request)

        self._pipeline = _load_pipeline(release_directory)
        self._pipeline.on_stage = self.record_stage
        return self._pipeline.manifest

    def run(self, files: np.ndarray) -> tuple[Verdict]:
        return (self._pipeline.check_clip(files.tolist()),)


class ExplainEntry(_PythonModel):
    """Explains the verdict on an encoded photo."""

    stage = Stage.EXPLANATION

    @override
    def load(self, release_directory: Path) -> Manifest:
        self._pipeline = _load_pipeline(release_directory)
        self._pipeline.explainer  # noqa: B018 (builds the lazy explainer before the first request)
        return self._pipeline.manifest

    def run(self, photo: np.ndarray) -> tuple[Explanation]:
        return (self._pipeline.explain(photo.item()),)


class _Preprocessor(_PythonModel):
    """A preprocessing step of the ensemble, which has one instance for each core."""

    stage = Stage.PREPROCESSING

    @override
    def load(self, release_directory: Path) -> Manifest:
        self._face_detector = FaceDetector(thread_count=1)
        _warm_up(self._face_detector)
        return super().load(release_directory)


class PhotoIntake(_Preprocessor):
    """Crops the face in an encoded photo."""

    def run(self, photo: np.ndarray) -> tuple[np.ndarray, PreprocessResult]:
        result, crop = preprocess_image(photo.item(), self._face_detector, self.manifest.face_size)
        return crop, result


class FaceIntake(_Preprocessor):
    """Checks a face crop, while the detectors score it."""

    def run(self, face: np.ndarray) -> tuple[PreprocessResult]:
        return (preprocess_crop(face, lambda: self._face_detector),)


class Policy(_PythonModel):
    """The ensemble's postprocessing step."""

    stage = Stage.POSTPROCESSING

    def run(self, preprocess_result: np.ndarray, detector_scores: np.ndarray, raw_score: np.ndarray) -> tuple[Verdict]:
        result = PreprocessResult.from_json(preprocess_result.item())
        return (create_verdict(self.manifest, result, detector_scores.tolist(), raw_score.item()),)


def _load_pipeline(release_directory: Path) -> "InferencePipeline":
    from facejury.inference.pipeline import InferencePipeline  # the ensemble's steps don't need its memory

    pipeline = InferencePipeline(Release.open(release_directory))
    _warm_up(pipeline.face_detector)
    return pipeline


def _warm_up(face_detector: FaceDetector) -> None:
    face_detector(generate_probes(_WARMUP_IMAGE_SIZE)[0])


def _create_error_response(message: str, code: Any) -> Any:
    """Create a response with its own error object: sharing one between responses crashes Triton."""
    return triton.InferenceResponse(error=triton.TritonError(message, code))


def _stack_rows(rows: tuple[Any, ...]) -> np.ndarray:
    """Stack arrays into a batch, or serialize records into a batch of JSON strings."""
    if isinstance(rows[0], np.ndarray):
        return np.stack(rows)
    return np.array([[row.to_json().encode()] for row in rows], dtype=object)
