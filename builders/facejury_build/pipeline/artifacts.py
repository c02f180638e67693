"""Produces each detector's graphs: from an earlier release, a training run, an upstream checkpoint or an ONNX file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import torch

from facejury.release import DetectorSpec, Manifest, Release, generate_probes
from facejury_build.cache import Cache, EntryKind, read_or_create_entry
from facejury_build.data.splits import Split
from facejury_build.detectors.base import Detector
from facejury_build.detectors.registry import create_detector
from facejury_build.errors import BuildError
from facejury_build.graphs.export import export_detector, round_weights_to_fp16
from facejury_build.graphs.int8 import convert_to_int8
from facejury_build.graphs.onnx_import import import_onnx
from facejury_build.graphs.reference import compute_reference_scores
from facejury_build.pipeline import validation
from facejury_build.pipeline.shipping import open_release
from facejury_build.recipe import UNSTATED_TERMS, DetectorConfig, NetworkConfig, OnnxConfig, Recipe, get_provenance
from facejury_build.training.trainer import Trainer

_CALIBRATION_SAMPLE_COUNT = 300


@dataclass(frozen=True)
class DetectorArtifacts:
    source_graph: bytes
    cpu_graph: bytes
    """The int8 graph, or `source_graph` itself."""
    terms: str


type _BuildTask = Callable[[], DetectorArtifacts]


@dataclass
class DetectorArtifactBuilder:
    recipe: Recipe
    train_split: Split
    cache: Cache
    reusable_releases: Sequence[Path]
    """The directories of releases whose trained weights may be reused, in order of preference."""
    checkpoint_directory: Path | None
    trained_configs: dict[str, NetworkConfig] = field(default_factory=dict, init=False)
    """The detectors that `build_artifacts` trains on `train_split`, rather than imports or reuses."""

    def build_artifacts(self) -> dict[str, DetectorArtifacts]:
        """Validate every detector's config and training data, and only then start the slow work."""
        tasks = {name: self._plan_detector(name, config) for name, config in self.recipe.detectors.items()}
        self._trainer.train_detectors(self.trained_configs)
        return {name: task() for name, task in tasks.items()}

    def _plan_detector(self, name: str, config: DetectorConfig) -> _BuildTask:
        if isinstance(config, OnnxConfig):
            return self._plan_import(name, config)
        detector = create_detector(name, config, self.recipe.face_size)
        if config.checkpoint:
            return self._plan_upstream_export(name, config, detector, config.checkpoint)
        if reusable := self._find_reusable_detector(config):
            return self._plan_reuse(name, config, *reusable)
        return self._plan_training(name, config)

    def _plan_import(self, name: str, config: OnnxConfig) -> _BuildTask:
        face_size = self.recipe.face_size
        graph_path = self.cache.get_path(EntryKind.GRAPH, get_provenance(config), face_size)
        graph = read_or_create_entry(graph_path, partial(import_onnx, config, face_size, f"detectors.{name}"))
        return self._plan_quantization(name, config, lambda: graph, UNSTATED_TERMS)

    def _plan_upstream_export(self, name: str, config: NetworkConfig, detector: Detector, file_name: str) -> _BuildTask:
        checkpoint_path = self._find_upstream_checkpoint(name, detector, file_name)
        try:
            detector.load_upstream_checkpoint(checkpoint_path)
        except Exception as error:  # each file format's reader has its own exceptions
            raise BuildError(
                f"detectors.{name}: {checkpoint_path} is not a checkpoint for this network, or holds more than tensors."
            ) from error
        weight_settings = config.get_weight_settings()
        graph_path = self.cache.get_path(EntryKind.GRAPH, weight_settings, self.recipe.face_size, checkpoint_path)
        get_graph = partial(read_or_create_entry, graph_path, partial(self._export_and_validate, name, detector))
        return self._plan_quantization(name, config, get_graph, UNSTATED_TERMS)

    def _plan_reuse(self, name: str, config: NetworkConfig, release: Release, spec: DetectorSpec) -> _BuildTask:
        source_graph = release.files[spec.graph]
        if spec.origin["int8"] == config.int8:
            return lambda: DetectorArtifacts(source_graph, release.files[spec.cpu_graph], config.terms or spec.terms)
        return self._plan_quantization(name, config, lambda: source_graph, spec.terms)

    def _plan_training(self, name: str, config: NetworkConfig) -> _BuildTask:
        self._trainer.check_data(config)
        self.trained_configs[name] = config

        def export() -> bytes:
            detector = self._trainer.load_detector(name, config)
            round_weights_to_fp16(detector)
            return self._export_and_validate(name, detector)

        def get_graph() -> bytes:
            inputs = config.get_weight_settings(), self.recipe.face_size, self._trainer.get_weights_path(config)
            return read_or_create_entry(self.cache.get_path(EntryKind.GRAPH, *inputs), export)

        return self._plan_quantization(name, config, get_graph, self.recipe.data.terms)

    def _plan_quantization(
        self, name: str, config: DetectorConfig, get_source_graph: Callable[[], bytes], default_terms: str
    ) -> _BuildTask:
        """Return the task that gets the source graph, and quantizes it if `config.int8` is set."""
        if config.int8 and not self.train_split.samples:
            raise BuildError(f"detectors.{name}.int8: expected data with a train split to calibrate on.")

        def create_artifacts() -> DetectorArtifacts:
            source_graph = get_source_graph()
            cpu_graph = self._quantize_graph(source_graph) if config.int8 else source_graph
            return DetectorArtifacts(source_graph, cpu_graph, config.terms or default_terms)

        return create_artifacts

    def _quantize_graph(self, graph: bytes) -> bytes:
        split = self.train_split
        path = self.cache.get_path(EntryKind.INT8_GRAPH, graph, split.fingerprint, _CALIBRATION_SAMPLE_COUNT)
        return read_or_create_entry(path, lambda: convert_to_int8(graph, split.load_crops(_CALIBRATION_SAMPLE_COUNT)))

    def _export_and_validate(self, name: str, detector: Detector) -> bytes:
        graph = export_detector(detector, self.recipe.face_size)
        probes = generate_probes(self.recipe.face_size)
        with torch.no_grad():
            pytorch_scores = detector(torch.from_numpy(probes)).numpy()
        onnx_scores = compute_reference_scores(graph, probes)
        validation.check_agreement(f"The graph of {name}", onnx_scores, pytorch_scores, validation.FP32_TOLERANCE)
        return graph

    def _find_reusable_detector(self, config: NetworkConfig) -> tuple[Release, DetectorSpec] | None:
        """Find the first detector in `reusable_releases` that was trained with the same settings and face size."""
        for directory in self.reusable_releases:
            manifest = Manifest.read(directory)
            for spec in manifest.detectors.values():
                settings = "network" in spec.origin and NetworkConfig(**spec.origin).get_weight_settings()
                if manifest.face_size == self.recipe.face_size and settings == config.get_weight_settings():
                    return open_release(directory), spec
        return None

    def _find_reusable_graph(self, config: NetworkConfig) -> bytes | None:
        match self._find_reusable_detector(config):
            case release, spec:
                return release.files[spec.graph]
        return None

    def _find_upstream_checkpoint(self, name: str, detector: Detector, file_name: str) -> Path:
        for path in sorted(self.checkpoint_directory.rglob("*")) if self.checkpoint_directory else ():
            if path.name.lower() == file_name.lower():
                return path
        hint = f"get it from {detector.upstream_url}, and " if detector.upstream_url else ""
        raise BuildError(f"detectors.{name} needs {file_name}: {hint}pass its directory as --checkpoints.")

    @cached_property
    def _trainer(self) -> Trainer:
        return Trainer(self.train_split, self.cache, find_graph=self._find_reusable_graph)
