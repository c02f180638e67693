from pathlib import Path

import pytest

from facejury.server.release_source import ReleaseSource


@pytest.fixture
def link(tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "manifest.json").touch()
    (tmp_path / "current").symlink_to("first")
    return tmp_path / "current"


@pytest.fixture
def source(link):
    source = ReleaseSource(link, Path.resolve)
    source.read_models()
    return source


def poll_twice(source):
    return [source.poll_for_change(), source.poll_for_change()]


def test_unchanged_files_are_not_reported(source):
    assert poll_twice(source) == [False, False]


def test_modified_file_is_reported_once_it_is_stable(source, link):
    (link / "manifest.json").write_text("changed")
    assert poll_twice(source) == [False, True]


def test_retargeted_link_is_reported(source, link):
    link.unlink()
    link.symlink_to("second")
    assert poll_twice(source) == [False, True]


def test_reading_clears_the_change(source, link):
    (link / "manifest.json").write_text("changed")
    source.read_models()
    assert poll_twice(source) == [False, False]
