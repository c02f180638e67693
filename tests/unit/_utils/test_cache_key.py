import importlib.metadata
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from facejury._utils import cache_key
from facejury._utils.cache_key import compute_cache_key


@dataclass
class DataclassInput:
    value: object


class ModelInput(BaseModel):
    value: object


@pytest.mark.parametrize(
    "create_input",
    [
        pytest.param(lambda value: value, id="number"),
        pytest.param(str, id="string"),
        pytest.param(bytes, id="bytes"),
        pytest.param(lambda value: {"outer": [{"inner": value}]}, id="nested JSON"),
        pytest.param(DataclassInput, id="dataclass"),
        pytest.param(lambda value: ModelInput(value=value), id="pydantic model"),
        pytest.param(lambda value: DataclassInput(ModelInput(value=bytes(value))), id="nested bytes"),
    ],
)
def test_key_depends_on_input_value(create_input):
    assert compute_cache_key(create_input(1)) == compute_cache_key(create_input(1))
    assert compute_cache_key(create_input(1)) != compute_cache_key(create_input(2))


def test_key_depends_on_input_order_and_boundaries():
    assert len({compute_cache_key(*inputs) for inputs in (("a", "bc"), ("bc", "a"), ("ab", "c"))}) == 3


def test_key_ignores_dictionary_order():
    assert compute_cache_key({"a": 1, "b": 2}) == compute_cache_key({"b": 2, "a": 1})


def test_key_depends_on_file_content(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(b"old")
    old_key = compute_cache_key(path)
    path.write_bytes(b"new")
    assert compute_cache_key(path) != old_key


def test_key_ignores_file_name(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(b"content")
    assert compute_cache_key(path) == compute_cache_key(path.rename(tmp_path / "renamed"))


@pytest.mark.parametrize("edited_file", ["keyed_module.py", "keyed_package/nested/module.py"])
def test_key_depends_on_module_source(monkeypatch, tmp_path, edited_file):
    (tmp_path / "keyed_package/nested").mkdir(parents=True)
    for name in ("keyed_module.py", "keyed_package/__init__.py", "keyed_package/nested/module.py"):
        (tmp_path / name).write_text("VALUE = 1")
    monkeypatch.syspath_prepend(tmp_path)

    def compute_key_as_new_process():
        cache_key._hash_source.cache_clear()
        return compute_cache_key(modules=["keyed_module", "keyed_package"])

    old_key = compute_key_as_new_process()
    assert compute_key_as_new_process() == old_key
    (tmp_path / edited_file).write_text("VALUE = 2")
    assert compute_key_as_new_process() != old_key


def test_key_depends_on_library_version(monkeypatch):
    old_key = compute_cache_key(libraries=["numpy"])
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "0.0")
    assert compute_cache_key(libraries=["numpy"]) != old_key


def test_unknown_module_raises():
    with pytest.raises(ModuleNotFoundError, match="no_such_module"):
        compute_cache_key(modules=["no_such_module"])


def test_unsupported_input_raises():
    with pytest.raises(TypeError):
        compute_cache_key(object())
