"""Labeled photos, read from a CSV manifest or from `real/` and `fake/` directories."""

import csv
import hashlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from os.path import isfile
from pathlib import Path

import numpy as np

from facejury._utils.files import list_files, read_file
from facejury.errors import InvalidInput
from facejury.inference.image import is_image

FOLD_COUNT = 5

_IS_FAKE_BY_LABEL = {
    **dict.fromkeys(["real", "reals", "genuine", "0", "0.0"], False),
    **dict.fromkeys(["fake", "fakes", "forged", "1", "1.0"], True),
}
_STANDARD_COLUMNS = {"", "path", "label", "source", "family", "method", "group", "split"}
_IMAGE_SUFFIXES = {".avif", ".bmp", ".gif", ".heic", ".heif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_DELIMITERS = ",;\t|"


@dataclass(frozen=True, slots=True)
class Sample:
    path: Path
    is_fake: bool
    source: str = "all"
    family: str = "all"
    method: str = "all"
    """The generator of a fake photo."""
    group: str = ""
    """Shared by related photos. A group is never divided between splits or folds."""
    split: str = ""
    traits: dict[str, str] = field(default_factory=dict)
    """The manifest's other columns, such as gender or age."""


def read_dataset(path: Path, unlabeled_are_real: bool = False) -> list[Sample]:
    """Read a manifest file, a directory that contains `manifest.csv`, or one that contains `real/` and `fake/`."""
    if not path.exists():
        raise InvalidInput(f"{path} does not exist.")
    manifests = [path] if path.is_file() else [file for file in path.iterdir() if file.name.lower() == "manifest.csv"]
    samples = list(_read_manifest(manifests[0]) if manifests else _read_directory(path, unlabeled_are_real))
    if not samples:
        raise InvalidInput(f"{path} contains no photos: expected manifest rows, or real/ and fake/ directories.")
    return samples


def get_column(samples: Sequence[Sample], field: str) -> np.ndarray:
    """Return one field of every sample: a bool array for `is_fake`, and a str array for any other."""
    return np.array([getattr(sample, field) for sample in samples], dtype=bool if field == "is_fake" else str)


def filter_splits(samples: list[Sample], splits: list[str] | None) -> list[Sample]:
    """Return the samples in `splits`, or all samples if `splits` is empty."""
    requested, available = {split.lower() for split in splits or ()}, {sample.split for sample in samples}
    if missing := requested - available:
        raise InvalidInput(f"No photo is in split {min(missing)!r}. The dataset has: {', '.join(sorted(available))}.")
    return [sample for sample in samples if not requested or sample.split in requested]


def sample_subset(samples: Sequence[Sample], max_count: int) -> list[Sample]:
    """Return up to `max_count` samples, drawn with a fixed seed."""
    return [samples[index] for index in np.random.default_rng(0).permutation(len(samples))[:max_count]]


def split_grouped_folds(is_fake: np.ndarray, groups: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the training and test indices of each fold, stratified by label, with no group divided.

    Groups are sorted by label and size, then assigned round-robin. scikit-learn's `StratifiedGroupKFold` loops over
    groups in Python, and takes about 150 times as long on 4,000 of them.
    """
    _, group_indices, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    fake_fractions = np.bincount(group_indices, is_fake) / group_sizes
    tie_breakers = np.random.default_rng(0).random(len(group_sizes))
    group_ranks = np.argsort(np.lexsort((tie_breakers, group_sizes, fake_fractions)))
    folds = (group_ranks % FOLD_COUNT)[group_indices]
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(FOLD_COUNT)]


def _read_directory(root: Path, unlabeled_are_real: bool) -> Iterator[Sample]:
    """Read `LABEL/[SOURCE/]...` paths, skipping files that have neither an image's suffix nor its header."""
    files = map(Path, list_files(root))
    paths = [path for path in files if path.suffix.lower() in _IMAGE_SUFFIXES or is_image(read_file(path))]
    parents = {path: path.relative_to(root).parts[:-1] for path in paths}
    has_labels = any(name.lower() in _IS_FAKE_BY_LABEL for names in parents.values() for name in names)
    if unlabeled_are_real and not has_labels:
        yield from (_create_sample(path, False, {}) for path in paths)
        return
    for path, names in parents.items():
        if not names:
            continue
        label, *sources = names
        if label.lower() not in _IS_FAKE_BY_LABEL:
            raise InvalidInput(f"{root / label} contains photos, but its name is not a label: expected real or fake.")
        yield _create_sample(path, _IS_FAKE_BY_LABEL[label.lower()], {"source": sources[0]} if sources else {})


def _read_manifest(manifest_path: Path) -> Iterator[Sample]:
    first_occurrences: dict[Path, tuple[int, Sample]] = {}
    for line_number, row in _read_rows(manifest_path):
        location = f"{manifest_path}, line {line_number}"
        if row["label"].lower() not in _IS_FAKE_BY_LABEL:
            raise InvalidInput(f"{location}: the label is {row['label']!r}; expected real or fake (or 0 or 1).")
        path = manifest_path.parent / row["path"].replace("\\", "/")
        if not isfile(path):  # noqa: PTH113 (before Python 3.14, Path.is_file raises for a name that is too long)
            raise InvalidInput(f"{location}: there is no file {row['path']!r}.")
        sample = _create_sample(path, _IS_FAKE_BY_LABEL[row["label"].lower()], row)
        first_line_number, first = first_occurrences.setdefault(path, (line_number, sample))
        if (first.is_fake, first.split) != (sample.is_fake, sample.split):
            raise InvalidInput(f"{location}: {row['path']!r} has another label or split on line {first_line_number}.")
        yield sample


def _read_rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row with its line number. The header is the first line with `path` and `label`, in any delimiter."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in _DELIMITERS:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            candidates = ([cell.strip().lower() for cell in cells] for cells in reader)
            header = next((names for names in candidates if {"path", "label"} <= set(names)), None)
            if header is None:
                continue
            if duplicates := [name for name in header if name and header.count(name) > 1]:
                raise InvalidInput(f"{path} has two columns named {duplicates[0]!r}.")
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if any(cells[len(header) :]):
                    raise InvalidInput(f"{path}, line {reader.line_num}: there are more cells than columns.")
                if any(cells):
                    yield reader.line_num, dict(zip(header, cells + [""] * len(header), strict=False))
            return
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise InvalidInput(f"{path} is not valid CSV: {error}.") from error
    raise InvalidInput(f"{path} has no header row with the columns 'path' and 'label'.")


def _create_sample(path: Path, is_fake: bool, row: dict[str, str]) -> Sample:
    cells = {column: cell.lower() for column, cell in row.items() if cell}
    source = cells.get("source", "all")
    return Sample(
        path=path,
        is_fake=is_fake,
        source=source,
        family=cells.get("family", source) if is_fake else "genuine",
        method=cells.get("method", source),
        group=cells.get("group") or hashlib.sha256(read_file(path)).hexdigest(),  # so that duplicates share a group
        split=cells.get("split", ""),
        traits={column: cell for column, cell in cells.items() if column not in _STANDARD_COLUMNS},
    )
