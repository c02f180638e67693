import sys

import pytest

from facejury import MissingDependency
from facejury._utils.files import get_cache_directory


def test_cache_directory_follows_xdg_cache_home(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert get_cache_directory() == tmp_path / "facejury"


def test_cache_directory_defaults_to_home(monkeypatch, tmp_path):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert get_cache_directory().is_relative_to(tmp_path)


def test_cache_directory_without_platformdirs_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "platformdirs", None)
    with pytest.raises(MissingDependency, match=r"facejury\[local\]"):
        get_cache_directory()
