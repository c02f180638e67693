"""Measure the error rates on each side of every capture quality limit, and who is asked for a retake.

The faces are scored without the limits, unedited and after each edit of the audit. A limit is justified if the faces
beyond it are judged worse than those within all limits.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table

from facejury._utils.console import create_table, track_progress
from facejury._utils.files import read_file
from facejury._utils.parallel import ordered_map
from facejury.audit.dataset import Sample, filter_splits, read_dataset, sample_subset
from facejury.audit.edits import EDITS
from facejury.audit.metrics import compute_percent
from facejury.audit.robustness import prepare_for_edits
from facejury.inference.image import DecodedImage, EncodedImage, UnscorableError
from facejury.inference.pipeline import InferencePipeline
from facejury.inference.preprocessing import extract_face
from facejury.inference.quality import LIMITS, MIN_SKIN_TEXTURE, Quality, find_defect
from facejury.release import Release
from facejury.verdict import Decision

_SPLITS = ["train", "dev"]  # limits are never set on `unseen`


class Measurement(NamedTuple):
    is_fake: bool
    quality: Quality
    decision: Decision
    """Without the limits."""


def measure_unedited(pipeline: InferencePipeline, sample: Sample) -> Quality | None:
    """Return the quality of the sample's face, or None if it has no usable face."""
    try:
        image = EncodedImage(read_file(sample.path))
        return extract_face(image, pipeline.face_detector, pipeline.manifest.face_size)[2]
    except UnscorableError:
        return None


def measure_edits(pipeline: InferencePipeline, sample: Sample) -> list[Measurement]:
    """Score the sample unedited and after each edit, omitting the images that have no usable face."""
    photo, measurements = read_file(sample.path), []
    if not (face := pipeline.check(photo).face):
        return []
    image, face = prepare_for_edits(photo, face)
    for edited in (image, *(edit(image, face) for edit in EDITS.values())):
        try:
            result, crop, quality = extract_face(
                DecodedImage(edited), pipeline.face_detector, pipeline.manifest.face_size
            )
        except UnscorableError:
            continue
        measurements.append(Measurement(sample.is_fake, quality, pipeline.score_input(result, crop).decision))
    return measurements


def create_limit_table(unedited: Sequence[Quality], measurements: Sequence[Measurement]) -> Table:
    columns = ("Unedited real, %", "Edited faces", "Fakes accepted, %", "Real rejected, %")
    table = create_table("Range", *columns, numeric_columns=columns)
    ranges = {"Within all limits": lambda quality: not find_defect(quality)}
    for name, limit in LIMITS.items():
        bounds = (f"{sign} {bound:g}" for sign, bound in zip("<>", limit[1:], strict=True) if np.isfinite(bound))
        ranges[f"{name} {' or '.join(bounds)}"] = partial(_is_beyond_limit, name)
    ranges[f"skin_texture < {MIN_SKIN_TEXTURE:g}"] = lambda quality: quality.skin_texture < MIN_SKIN_TEXTURE
    for label, contains in ranges.items():
        rows = [row for row in measurements if contains(row.quality)]
        table.add_row(
            label,
            _format_percent([contains(quality) for quality in unedited]),
            str(len(rows)),
            _format_percent([row.decision is Decision.ACCEPT for row in rows if row.is_fake]),
            _format_percent([row.decision is Decision.REJECT for row in rows if not row.is_fake]),
        )
    return table


def create_retake_table(samples: Sequence[Sample], qualities: Sequence[Quality | None]) -> Table:
    retakes_by_group = defaultdict(list)
    for sample, quality in zip(samples, qualities, strict=True):
        for group in ("All", *(f"{trait}: {value}" for trait, value in sample.traits.items() if value)):
            retakes_by_group[group].append(not quality or bool(find_defect(quality)))
    table = create_table("Unedited real photos", "Count", "Retake, %", numeric_columns=("Count", "Retake, %"))
    for group, retakes in sorted(retakes_by_group.items()):
        table.add_row(group, str(len(retakes)), _format_percent(retakes))
    return table


def _is_beyond_limit(name: str, quality: Quality) -> bool:
    return not LIMITS[name].minimum <= getattr(quality, name) <= LIMITS[name].maximum


def _format_percent(flags: list[bool]) -> str:
    percent = compute_percent(np.array(flags, bool))
    return "-" if percent is None else f"{percent:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a dataset with the splits train and dev")
    parser.add_argument("--release", metavar="DIR")
    parser.add_argument("--real", type=int, default=3000, metavar="N", help="unedited real photos, of both splits")
    parser.add_argument("--edited", type=int, default=400, metavar="N", help="photos of dev to edit")
    options = parser.parse_args()
    pipeline, samples = InferencePipeline(Release.open(options.release)), read_dataset(options.data)
    real_samples = [sample for sample in filter_splits(samples, _SPLITS) if not sample.is_fake]
    real_samples = sample_subset(real_samples, options.real)
    qualities = list(ordered_map(partial(measure_unedited, pipeline), real_samples))
    edited_samples = sample_subset(filter_splits(samples, ["dev"]), options.edited)
    results = ordered_map(partial(measure_edits, pipeline), edited_samples)
    measurements = [row for rows in track_progress(results, "Editing", len(edited_samples)) for row in rows]
    limit_table = create_limit_table([quality for quality in qualities if quality], measurements)
    Console().print(limit_table, "", create_retake_table(real_samples, qualities), sep="\n")


if __name__ == "__main__":
    main()
