"""Trains the networks of a recipe, on the whole train split or without some of its faces, and caches their weights."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

import torch

from facejury._utils.cache_key import compute_cache_key
from facejury._utils.console import create_progress_bar
from facejury_build.cache import Cache, EntryKind, lock_entry
from facejury_build.data.splits import Split
from facejury_build.detectors.base import Detector, Label
from facejury_build.detectors.clip import Clip
from facejury_build.detectors.registry import create_detector
from facejury_build.errors import BuildError
from facejury_build.graphs.export import load_weights
from facejury_build.recipe import NetworkConfig
from facejury_build.training.device import get_training_device
from facejury_build.training.loop import get_trained_state, save_state, train
from facejury_build.training.objectives import DistillationObjective, FrozenFeatures, HeadObjective, Objective
from facejury_build.training.sampler import PairSampler, TrainingSet, get_fake_label

_CACHED_BATCH_COUNT = 512  # the distinct batches of a CPU run that needs a large backbone's features


class Trainer:
    """Trains on `split`, without the samples for which `is_excluded` is true.

    `find_graph` returns an already trained graph for a config, if there is one, for fine-tuning to start from.
    """

    def __init__(
        self,
        split: Split,
        cache: Cache,
        is_excluded: Sequence[bool] = (),
        find_graph: Callable[[NetworkConfig], bytes | None] = lambda config: None,
    ) -> None:
        self._split, self._cache, self._find_graph = split, cache, find_graph
        self._excluded_indices = [index for index, excluded in enumerate(is_excluded) if excluded]
        self._device = get_training_device()

    def check_data(self, config: NetworkConfig) -> None:
        """Raise if `config` still needs training and the data can't supply its fakes."""
        if not self.get_weights_path(config).exists():
            PairSampler(self._training_set, config.last_run.forgeries)
            if config.fine_tuning and not self._find_initial_graph(config):
                self.check_data(config.omit_fine_tuning())
            if config.teacher:
                self.check_data(config.teacher)

    def get_weights_path(self, config: NetworkConfig) -> Path:
        """Return the cache entry of the trained weights. One from a GPU serves on a machine without a GPU too."""
        inputs = (
            config.get_weight_settings(),
            self._split.fingerprint,
            self._excluded_indices,
            self._find_initial_graph(config),
        )
        gpu_path = self._cache.get_path(EntryKind.WEIGHTS, *inputs, "cuda")
        return gpu_path if gpu_path.exists() else self._cache.get_path(EntryKind.WEIGHTS, *inputs, self._device.type)

    def train_detectors(self, configs: Mapping[str, NetworkConfig]) -> None:
        """Train those of `configs` that aren't cached. Detectors with the same schedule and teacher share one run."""
        runs: dict[str, dict[str, NetworkConfig]] = defaultdict(dict)
        for name, config in configs.items():
            runs[compute_cache_key(config.last_run, config.teacher)][name] = config
        for run in runs.values():
            if pending := {name: config for name, config in run.items() if not self.get_weights_path(config).exists()}:
                self._run_training(pending)

    def load_detector(self, name: str, config: NetworkConfig) -> Detector:
        """Return the trained detector in evaluation mode, training it first if necessary."""
        self.train_detectors({name: config})
        detector = create_detector(name, config, self._split.face_size)
        if not all(parameter.requires_grad for parameter in detector.parameters()):
            detector.load_pretrained()
        detector.load_state_dict(torch.load(self.get_weights_path(config), weights_only=True), strict=False)
        return detector.eval()

    def _run_training(self, configs: Mapping[str, NetworkConfig]) -> None:
        weights_paths = [self.get_weights_path(config) for config in configs.values()]
        first_config, description = next(iter(configs.values())), f"Training {', '.join(configs)}"
        teacher = self._load_teacher(first_config.teacher) if first_config.teacher else None
        run_directory = self._cache.get_path(EntryKind.CHECKPOINT, [path.name for path in weights_paths])
        with lock_entry(run_directory), create_progress_bar() as progress:
            if all(path.exists() for path in weights_paths):  # a concurrent build has finished this run
                return
            run_directory.mkdir(exist_ok=True)
            objectives = self._create_objectives(configs, teacher, run_directory)
            trained_names = [set(get_trained_state(objective.detector)) for objective in objectives]
            for objective, config in zip(objectives, configs.values(), strict=True):
                if config.fine_tuning:
                    objective.detector.freeze_early_layers()
            has_cached_features = self._device.type == "cpu" and any(type(o) is not Objective for o in objectives)
            schedule, period = first_config.last_run, _CACHED_BATCH_COUNT if has_cached_features else None
            task = progress.add_task(description, total=schedule.steps)
            for step_count, loss in train(objectives, self._training_set, schedule, run_directory / "state.pt", period):
                progress.update(task, completed=step_count, description=f"{description}, loss {loss:.2f}")
            for path, objective, names in zip(weights_paths, objectives, trained_names, strict=True):
                save_state(
                    path, {name: value for name, value in objective.detector.state_dict().items() if name in names}
                )
            shutil.rmtree(run_directory)

    def _load_teacher(self, config: NetworkConfig) -> Clip:
        if config.network != "clip":
            raise BuildError(f"teacher.network: expected 'clip' (got {config.network!r})")
        teacher = self.load_detector("teacher", config)
        assert isinstance(teacher, Clip)
        return teacher.to(self._device)

    def _create_objectives(
        self, configs: Mapping[str, NetworkConfig], teacher: Clip | None, run_directory: Path
    ) -> list[Objective]:
        """A CPU is too slow to fine-tune a large backbone, or to run one at every step, so it caches the features."""

        @cache
        def freeze_backbone(detector: Detector, name: str) -> FrozenFeatures:
            (run_directory / name).mkdir(exist_ok=True)
            return FrozenFeatures(detector, run_directory / name if self._device.type == "cpu" else None)

        objectives: list[Objective] = []
        for name, config in configs.items():
            detector, focus = self._create_initial_detector(name, config), self._select_focus(config)
            if detector.has_large_backbone and self._device.type == "cpu":
                objectives.append(HeadObjective(detector, focus, freeze_backbone(detector, name)))
            elif teacher:
                features = freeze_backbone(teacher, "_teacher")
                objectives.append(DistillationObjective(detector, focus, teacher, features, self._split.face_size))
            else:
                objectives.append(Objective(detector, focus))
        return objectives

    def _create_initial_detector(self, name: str, config: NetworkConfig) -> Detector:
        if graph := self._find_initial_graph(config):
            return load_weights(create_detector(name, config, self._split.face_size), graph)
        if config.fine_tuning:
            return self.load_detector(name, config.omit_fine_tuning())
        detector = create_detector(name, config, self._split.face_size)
        detector.load_pretrained()
        return detector

    def _find_initial_graph(self, config: NetworkConfig) -> bytes | None:
        return self._find_graph(config.omit_fine_tuning()) if config.fine_tuning else None

    def _select_focus(self, config: NetworkConfig) -> Label | None:
        """A detector whose focus has no fake in the data learns from all fakes instead."""
        labels = set(map(get_fake_label, self._training_set.fake_faces))
        return next((label for label in labels if label.name.lower() == config.focus), None)

    @cached_property
    def _training_set(self) -> TrainingSet:
        excluded_ids = {id(self._split.samples[index]) for index in self._excluded_indices}
        faces = [face for face in self._split.faces if id(face.sample) not in excluded_ids]
        return TrainingSet(faces, self._split.face_size)
