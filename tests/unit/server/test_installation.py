import platform

import pytest

from facejury import MissingDependency
from facejury.server.installation import find_worker_environment, is_nvidia_container

pytestmark = pytest.mark.skipif(is_nvidia_container(), reason="NVIDIA's container has its own Triton")


def test_missing_bash_is_reported(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingDependency, match="bash, which is not on PATH"):
        find_worker_environment()


@pytest.mark.parametrize(("function", "value"), [("machine", "aarch64"), ("libc_ver", ("glibc", "2.31"))])
def test_unsupported_platform_is_reported(monkeypatch, function, value):
    monkeypatch.setattr(platform, function, lambda: value)
    with pytest.raises(MissingDependency, match=r"Linux x86-64 with glibc 2\.35"):
        find_worker_environment()
