import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from facejury._utils import cache_key
from facejury_build.cache import Cache, EntryKind, read_or_create_entry
from support.helpers import wait_until


def test_path_depends_on_inputs_only(tmp_path):
    first, same, other = (Cache(tmp_path).get_path(EntryKind.GRAPH, content) for content in (b"a", b"a", b"b"))
    assert first == same != other


@pytest.mark.parametrize(
    ("kind", "edited_module"),
    [
        (EntryKind.WEIGHTS, "facejury_build.training"),
        (EntryKind.WEIGHTS, "facejury_build.detectors"),
        (EntryKind.GRAPH, "facejury_build.graphs"),
        (EntryKind.INT8_GRAPH, "facejury_build.graphs"),
        (EntryKind.SCORES, "facejury.inference.ensemble"),
    ],
)
def test_path_depends_on_code_that_computes_entry(tmp_path, monkeypatch, kind, edited_module):
    original_path, hash_source = Cache(tmp_path).get_path(kind), cache_key._hash_source
    monkeypatch.setattr(
        cache_key, "_hash_source", lambda name: "edited" if name == edited_module else hash_source(name)
    )
    assert Cache(tmp_path).get_path(kind) != original_path


def test_concurrent_builds_create_entry_once(tmp_path, capsys):
    path, is_creating = tmp_path / "entry", threading.Event()

    def create_slowly():
        is_creating.set()
        wait_until(lambda: second.done() or "Waiting for another build" in capsys.readouterr().err)
        return b"first"

    def read_after_first_starts():
        is_creating.wait()
        return read_or_create_entry(path, lambda: b"second")

    with ThreadPoolExecutor() as executor:
        second = executor.submit(read_after_first_starts)
        assert read_or_create_entry(path, create_slowly) == second.result() == b"first"


def test_failed_creation_stores_no_entry(tmp_path):
    with pytest.raises(ZeroDivisionError):
        read_or_create_entry(tmp_path / "entry", lambda: 1 / 0)
    assert read_or_create_entry(tmp_path / "entry", lambda: b"retry") == b"retry"
