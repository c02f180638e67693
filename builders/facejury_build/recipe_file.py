"""Locates and reads recipe TOML files, and resolves `extends`."""

import tomllib
from pathlib import Path
from typing import Any

from facejury_build.errors import BuildError

_SHIPPED_RECIPE_DIRECTORY = Path(__file__).with_name("recipes")
_DCT_DETECTOR = {
    "network": "dct",
    "training": {"steps": 1000, "batch": 64, "learning_rate": 1e-3, "weight_decay": 5.0},
}


def find_recipe_file(name_or_path: str, base_directory: Path) -> Path:
    """Return the shipped recipe of that name, or else the file at that path relative to `base_directory`."""
    shipped_paths = {path.stem: path for path in sorted(_SHIPPED_RECIPE_DIRECTORY.glob("*.toml"))}
    path = shipped_paths.get(name_or_path, base_directory / name_or_path)
    if not path.is_file():
        raise BuildError(f"Recipe {name_or_path!r} not found: expected {', '.join(shipped_paths)}, or a TOML file.")
    return path


def read_recipe_file(path: Path, descendants: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Return the file's fields merged over those of the recipe that it extends, with absolute paths."""
    if path.resolve() in descendants:
        raise BuildError(f"{path}: extends: expected another recipe, but this one extends itself.")
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise BuildError(f"{path} is not TOML in UTF-8: {error}.") from error
    _make_paths_absolute(fields, path.parent.absolute())
    if "extends" not in fields:
        return fields
    parent_path = find_recipe_file(str(fields.pop("extends")), path.parent)
    parent_fields = read_recipe_file(parent_path, (*descendants, path.resolve()))
    parent_fields.pop("name", None)
    _restore_dct_detector(parent_fields, fields)
    return _merge_tables(parent_fields, fields)


def _restore_dct_detector(parent: dict[str, Any], child: dict[str, Any]) -> None:
    """Migrate a `child` that removes or adjusts `detectors.dct`, which the default recipe had in facejury 0.1."""
    detectors = child.get("detectors")
    table = detectors.get("dct") if isinstance(detectors, dict) else None
    if table is False or (isinstance(table, dict) and "onnx" not in table):
        parent.setdefault("detectors", {}).setdefault("dct", _DCT_DETECTOR)


def _make_paths_absolute(fields: dict[str, Any], base_directory: Path) -> None:
    """Rewrite `data.path` and `detectors.*.onnx`. Values of the wrong type are left for the schema to report."""
    detectors = fields.get("detectors")
    detector_tables = detectors.values() if isinstance(detectors, dict) else ()
    for table, key in [(fields.get("data"), "path"), *((table, "onnx") for table in detector_tables)]:
        if isinstance(table, dict) and isinstance(table.get(key), str):
            table[key] = str(base_directory / Path(table[key]).expanduser())


def _merge_tables(parent: dict[str, Any], child: dict[str, Any]) -> dict[str, Any]:
    """Merge recursively. Setting a table to `false` in `child` removes it."""
    merged = dict(parent)
    for key, value in child.items():
        if isinstance(parent.get(key), dict) and value is False:
            del merged[key]
        elif isinstance(parent.get(key), dict) and isinstance(value, dict):
            merged[key] = _merge_tables(parent[key], value)
        else:
            merged[key] = value
    return merged
