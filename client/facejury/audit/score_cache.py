"""Runs a dataset through the inference pipeline, with a persistent cache of verdicts."""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from facejury._utils.cache_key import compute_cache_key
from facejury._utils.console import track_progress
from facejury._utils.files import read_file
from facejury._utils.parallel import ordered_map
from facejury.audit.dataset import Sample
from facejury.audit.score_table import ScoreTable
from facejury.errors import FacejuryError
from facejury.inference.face_detection import FaceDetector, get_model_path
from facejury.inference.pipeline import InferencePipeline
from facejury.inference.preprocessing import PreprocessResult, preprocess_image
from facejury.release import Release
from facejury.verdict import Verdict

PREPROCESSING_MODULES = (
    "facejury._utils.probes",
    "facejury.inference.color",
    "facejury.inference.cropping",
    "facejury.inference.face_detection",
    "facejury.inference.face_search",
    "facejury.inference.fork_safety",
    "facejury.inference.image",
    "facejury.inference.image_file",
    "facejury.inference.openvino_backend",
    "facejury.inference.orientation",
    "facejury.inference.preprocessing",
    "facejury.inference.quality",
    "facejury.limits",
    "facejury.verdict",
)
_PREPROCESSING_LIBRARIES = ("numpy", "openvino", "pillow", "pillow-heif")
_LOCK_TIMEOUT_SECONDS = 60


def get_preprocessing_version() -> str:
    """Return the cache key of everything that maps a photo to its crop: code, face detector weights and libraries."""
    return compute_cache_key(get_model_path(), modules=PREPROCESSING_MODULES, libraries=_PREPROCESSING_LIBRARIES)


def preprocess_samples(
    samples: Sequence[Sample], face_size: int, description: str
) -> Iterator[tuple[PreprocessResult, np.ndarray]]:
    """Yield each sample's preprocessing result and crop, in order, with a progress bar."""
    face_detector = FaceDetector()
    results = ordered_map(lambda sample: preprocess_image(read_file(sample.path), face_detector, face_size), samples)
    return track_progress(results, description, len(samples))


@dataclass(frozen=True)
class Condition:
    """A way to get a photo's verdict, such as directly or after a perturbation."""

    description: str
    check: Callable[[bytes], Verdict]
    cache_key: str
    """Covers everything except the photo that determines the result of `check`."""


class Scorer:
    """Scores photos with one release. The cache stores verdicts, and never pixels. Thread-safe."""

    def __init__(self, release: Release, cache_directory: Path) -> None:
        self.pipeline = InferencePipeline(release)
        self.cache_key = compute_cache_key(
            release.manifest, get_preprocessing_version(), modules=["facejury.inference"], libraries=["treelite"]
        )
        self._unperturbed = Condition("Scoring", self.pipeline.check, self.cache_key)
        self._lock = threading.Lock()
        self._cache_directory = cache_directory
        self._database = _open_database(cache_directory / "scores.sqlite")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._database.close()
        if isinstance(error, sqlite3.Error):  # such as a full disk
            raise FacejuryError(f"Can't update the score cache in {self._cache_directory}: {error}.") from error

    def get_verdict(self, photo: bytes, condition: Condition | None = None) -> Verdict:
        """Return the cached verdict, computing and storing it on a miss."""
        condition = condition or self._unperturbed
        key = f"{condition.cache_key} {hashlib.sha256(photo).hexdigest()}"
        with self._lock:
            row = self._database.execute("SELECT verdict FROM verdicts WHERE key = ?", [key]).fetchone()
        if row:
            return Verdict.from_json(row[0])
        verdict = condition.check(photo)
        with self._lock:
            self._database.execute("INSERT OR IGNORE INTO verdicts VALUES (?, ?)", [key, verdict.to_json()])
        return verdict

    def score_samples(self, samples: Sequence[Sample], condition: Condition | None = None) -> ScoreTable:
        condition = condition or self._unperturbed
        verdicts = ordered_map(lambda sample: self.get_verdict(read_file(sample.path), condition), samples)
        return ScoreTable.from_verdicts(
            samples,
            track_progress(verdicts, condition.description, len(samples)),
            list(self.pipeline.manifest.detectors),
        )


def _open_database(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        database = sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS, autocommit=True, check_same_thread=False)
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS verdicts (key TEXT PRIMARY KEY, verdict TEXT) WITHOUT ROWID;"
        )
    except sqlite3.Error as error:
        raise FacejuryError(f"Can't open the score cache {path} ({error}). It is safe to delete.") from error
    return database
