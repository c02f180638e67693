import shutil
from types import SimpleNamespace

import pytest

from facejury.server.shared_memory import find_capacity_problem


@pytest.mark.parametrize(("free_mb", "is_too_small"), [(64, True), (1024, False)], ids=["Docker's default", "1 GB"])
def test_small_shared_memory_is_reported(monkeypatch, free_mb, is_too_small):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_mb * 2**20))
    assert ("--shm-size" in (find_capacity_problem() or "")) == is_too_small
