"""The schema of a release's manifest. Field names are stored and hashed, so they must not change."""

import hashlib
import json
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, StringConstraints, ValidationError

from facejury.errors import InvalidRelease
from facejury.verdict import Verdict

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
FileName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
Probability = Annotated[float, Field(ge=0, le=1)]


class Target(StrEnum):
    """The runtime that a release is compiled for."""

    CPU = "cpu"
    TENSORRT = "tensorrt"


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class DetectorSpec(FrozenModel):
    graph: FileName
    """The source graph, which computes in float32."""
    cpu_graph: FileName
    """The graph that the `cpu` target runs: the source graph or its int8 quantization."""
    origin: dict[str, Any]
    """The recipe's entry for this detector."""
    terms: str
    """The terms of use of the weights."""


class Calibration(FrozenModel):
    """Platt scaling: logit(score) = slope * logit(raw_score) + intercept, where `raw_score` is the forest's output."""

    slope: float = Field(gt=0)
    intercept: float


class Thresholds(FrozenModel):
    """The minimum score of each decision."""

    review: Probability
    reject: Probability


class ReferenceScores(FrozenModel):
    """Each target's scores on `generate_probes`: a row per probe, with each detector's score, then the final score."""

    cpu: list[list[Probability]]
    tensorrt: list[list[Probability]]
    tolerance: list[Probability]
    """The maximum absolute error of each column."""


class Manifest(FrozenModel):
    format: int = FORMAT_VERSION
    recipe: Name
    recipe_sha256: str
    face_size: PositiveInt
    detectors: dict[Name, DetectorSpec] = Field(min_length=1)
    """In the order of the forest's features."""
    forest: dict[str, Any]
    calibration: Calibration
    thresholds: Thresholds
    data_terms: str
    files: dict[FileName, str]
    """The SHA-256 of each file."""
    expected: ReferenceScores
    target_gap: dict[str, float]
    """The difference between the two targets' final scores on a sample of faces."""
    figures: dict[str, Any]
    """The metrics that the build measured."""
    name: str = ""
    """The recipe's name and a digest of all other fields, which makes it unique to this release."""

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the manifest in `directory`, and verify its format, its schema and its digest."""
        path = directory / MANIFEST_FILE
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT_VERSION:
                raise InvalidRelease(
                    f"{directory} is a release in format {fields['format']}, and this facejury reads up to format "
                    f"{FORMAT_VERSION}. Upgrade facejury."
                )
            manifest = cls.model_validate(fields)
        except OSError as error:
            raise InvalidRelease(f"{directory} is not a release: can't read its {MANIFEST_FILE}.") from error
        except ValidationError as error:
            first_error = error.errors()[0]
            key = ".".join(map(str, first_error["loc"]))
            raise InvalidRelease(f"{path} is invalid at {key}: {first_error['msg']}.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise InvalidRelease(f"{path} is not a release manifest.") from error
        if manifest.name != _compute_release_name(fields):
            raise InvalidRelease(f"{path} has been edited: its digest doesn't match its name. Build a new release.")
        return manifest

    def with_computed_name(self) -> Self:
        """Return a copy whose `name` is computed from its other fields."""
        return self.model_copy(update={"name": _compute_release_name(self.model_dump(mode="json"))})

    def format_terms(self) -> list[str]:
        """Return one line for each distinct terms of use, with the models that they apply to."""
        names_by_terms: dict[str, list[str]] = {}
        for name, detector in self.detectors.items():
            names_by_terms.setdefault(detector.terms, []).append(name)
        names_by_terms.setdefault(self.data_terms, []).append("forest")
        return [f"{', '.join(names)}: {terms}" for terms, names in names_by_terms.items()]

    def verify_verdicts(self, target: Target, verdicts: Sequence[Verdict]) -> None:
        """Raise `InvalidRelease` unless the `verdicts` on the probes match the reference scores of `target`."""
        actual = np.array([[*map(verdict.detectors.get, self.detectors), verdict.score] for verdict in verdicts], float)
        errors = np.abs(actual - np.array(getattr(self.expected, target))).max(axis=0)
        for name, error, tolerance in zip(
            [*self.detectors, "the forest"], errors, self.expected.tolerance, strict=True
        ):
            if not error <= tolerance:  # also true for NaN, which stands for a missing score
                raise InvalidRelease(
                    f"Release {self.name} doesn't give its expected scores here: {name} is off by {error:.3g}, "
                    f"and the tolerance is {tolerance:.3g}."
                )


def _compute_release_name(fields: dict[str, Any]) -> str:
    content = {**fields, "name": "", "order": list(fields["detectors"])}  # sorting keys discards the detectors' order
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    return f"{fields['recipe']}-{digest[:8]}"
