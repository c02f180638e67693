"""The recipe schema: detectors, fusion and operating points. Releases hash the field names, so they are fixed."""

import hashlib
import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    ValidationError,
    model_validator,
)

from facejury.release import Name
from facejury_build.errors import BuildError
from facejury_build.onnx_digest import compute_onnx_digest
from facejury_build.recipe_file import find_recipe_file, read_recipe_file

UNSTATED_TERMS = "Terms not stated."

type Rate = Annotated[float, Field(gt=0, lt=1)]
type Percent = Annotated[float, Field(ge=0, le=100)]


class RecipeModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and (unknown_keys := [key for key in fields if key not in cls.model_fields]):
            raise ValueError(f"unknown key {unknown_keys[0]!r}; expected one of {', '.join(cls.model_fields)}")
        return fields


class AttackMix(RecipeModel):
    """The fakes that a detector trains on. `labelled`, `blended` and `reconstructed` are relative weights."""

    labelled: NonNegativeFloat = 1.0
    blended: NonNegativeFloat = 0.0
    reconstructed: NonNegativeFloat = 0.0
    families: list[str] = []
    """The families of labeled fakes to use, or empty for all."""
    reconstructions: PositiveInt = 700


class TrainingConfig(RecipeModel):
    steps: PositiveInt = 4000
    batch: int = Field(default=32, ge=2)
    gpu_batch: int | None = Field(default=None, ge=2)
    """Replaces `batch` on a GPU."""
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.05
    seed: NonNegativeInt = 0
    forgeries: AttackMix = AttackMix()


class NetworkConfig(RecipeModel):
    """A network from the registry, either trained by the build or loaded from an upstream `checkpoint`."""

    network: str
    options: dict[str, Any] = {}
    training: TrainingConfig = TrainingConfig()
    fine_tuning: TrainingConfig | None = None
    """A second run that continues from the weights of `training`. `focus` and `teacher` apply to the last run."""
    focus: Literal["manipulated", "synthetic"] | None = None
    teacher: Self | None = None
    checkpoint: str | None = None
    int8: bool = False
    terms: str | None = None

    def omit_fine_tuning(self) -> Self:
        """Return the config of the weights that `fine_tuning` starts from."""
        return self.model_copy(update={"fine_tuning": None, "focus": None, "teacher": None})

    @property
    def last_run(self) -> TrainingConfig:
        return self.fine_tuning or self.training

    def get_weight_settings(self) -> dict[str, Any]:
        """Return the settings that determine the weights."""
        return self.model_dump(exclude={"int8", "terms"}, exclude_none=True)


class OnnxConfig(RecipeModel):
    """A third-party ONNX model, whose input is `(pixel / scale - mean) / deviation`."""

    onnx: str
    size: PositiveInt
    scale: PositiveFloat = 255.0
    mean: list[float] = Field(default=[0.0, 0.0, 0.0], min_length=3, max_length=3)
    deviation: list[PositiveFloat] = Field(default=[1.0, 1.0, 1.0], min_length=3, max_length=3)
    channels: Literal["rgb", "bgr"] = "rgb"
    layout: Literal["nchw", "nhwc"] = "nchw"
    output: str | None = None
    activation: Literal["none", "sigmoid", "softmax"]
    index: NonNegativeInt
    means: Literal["fake", "real"] = "fake"
    int8: bool = False
    terms: str | None = None


def _get_config_tag(config: Any) -> str:
    """Return the union tag. The brackets let `format_validation_error` drop it from key paths."""
    is_onnx = isinstance(config, OnnxConfig) or (isinstance(config, dict) and "onnx" in config)
    return "[onnx]" if is_onnx else "[network]"


type DetectorConfig = Annotated[
    Annotated[NetworkConfig, Tag("[network]")] | Annotated[OnnxConfig, Tag("[onnx]")], Discriminator(_get_config_tag)
]


class DataConfig(RecipeModel):
    path: str | None = None
    terms: str = UNSTATED_TERMS
    genuine_only: bool = False
    family_weights: dict[str, PositiveFloat] = {}


class FusionConfig(RecipeModel):
    forest: Literal["search", "paper"] = "search"
    max_source_weight: PositiveInt | None = None
    """In fitting the forest, the real faces of one source count as at most this many samples, and so do its fakes."""
    source_folds: int = Field(default=0, ge=0)
    """With 2 or more, the forest is fitted on scores from detectors that were trained without the scored source."""


class OperatingPoints(RecipeModel):
    """The maximum fractions of real faces that are flagged (review or reject), and that are rejected."""

    review_rate: Rate = 0.10
    reject_rate: Rate = 0.01

    @model_validator(mode="after")
    def _check_rate_order(self) -> Self:
        if self.reject_rate > self.review_rate:
            raise ValueError("expected reject_rate to be no more than review_rate")
        return self


class MetricMinimums(RecipeModel):
    """The lowest dev metrics that a release may have, in percentage points of AUC."""

    auc: Percent = 0.0
    source_auc: Percent = 0.0
    gain_over_best_detector: float = -100.0


class Recipe(RecipeModel):
    format: Literal[1] = 1
    name: Name
    face_size: int = Field(default=128, ge=64, le=512)
    data: DataConfig = DataConfig()
    detectors: dict[Name, DetectorConfig] = Field(min_length=1)
    fusion: FusionConfig = FusionConfig()
    thresholds: OperatingPoints = OperatingPoints()
    floors: MetricMinimums = MetricMinimums()

    @model_validator(mode="before")
    @classmethod
    def _resolve_teacher(cls, fields: Any) -> Any:
        """Substitute the `[teacher]` table for `teacher = true` in a detector, and for the detector `"teacher"`."""
        if not (isinstance(fields, dict) and "teacher" in fields and isinstance(fields.get("detectors"), dict)):
            return fields
        teacher, detectors = (fields := dict(fields)).pop("teacher"), {}
        for name, table in fields["detectors"].items():
            if isinstance(table, dict) and isinstance(table.get("teacher"), bool):
                table = table | {"teacher": teacher if table["teacher"] else None}
            detectors[name] = teacher if table == "teacher" else table
        return fields | {"detectors": detectors}

    @classmethod
    def load(cls, name_or_path: str) -> Self:
        """Load a shipped recipe by name, or a TOML file by path."""
        path = find_recipe_file(name_or_path, Path())
        default_name = re.sub(r"[^A-Za-z0-9]+", "-", path.stem).strip("-")[:40] or "recipe"
        try:
            return cls.model_validate({"name": default_name, **read_recipe_file(path)})
        except ValidationError as error:
            raise BuildError(f"{path}: {format_validation_error(error)}") from error

    def compute_digest(self) -> str:
        """Hash every setting and imported model, but no data or path. Manifests store it, so the encoding is fixed."""
        fields = self.model_dump(exclude={"data": {"path"}}, exclude_defaults=True)
        fields["detectors"] = [[name, get_provenance(config)] for name, config in self.detectors.items()]
        return hashlib.sha256(json.dumps([fields], sort_keys=True, default=str).encode()).hexdigest()


def get_provenance(config: DetectorConfig) -> dict[str, Any]:
    """Return `config` as a manifest's `origin` records it, with a digest instead of an ONNX path."""
    fields = config.model_dump(exclude={"terms"}, exclude_none=True)
    if isinstance(config, OnnxConfig):
        fields["onnx"] = compute_onnx_digest(Path(config.onnx))
    elif config.checkpoint:
        del fields["training"]
    return fields


def format_validation_error(error: ValidationError, key_prefix: str = "") -> str:
    """Format each error as its dotted recipe key, the expected value and the actual value."""
    messages = []
    for detail in error.errors():
        key_parts = map(str, (key_prefix, *detail["loc"]))
        key = ".".join(part for part in key_parts if part and not part.startswith("["))
        message = detail["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        actual = "" if isinstance(detail["input"], dict) else f" (got {detail['input']!r})"
        messages.append(f"{key}: {message}{actual}" if key else message)
    return "; ".join(messages)
