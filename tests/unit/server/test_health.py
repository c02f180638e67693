"""The health checker, with inference in process."""

import time
from types import SimpleNamespace

import pytest

from facejury import Timeout
from facejury.inference.face_detection import FaceDetector
from facejury.inference.transport import LocalTransport
from facejury.model_config.repository import Repository, write_cpu_repository
from facejury.release import Release
from facejury.server import health
from facejury.server.workspace import Workspace
from support.helpers import CHECKOUT

RELEASE_DIRECTORY = CHECKOUT / "tests/data/release-format-1"


@pytest.fixture(scope="module")
def transport():
    return LocalTransport(RELEASE_DIRECTORY)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("repository")
    write_cpu_repository(Release.open(RELEASE_DIRECTORY), root)
    return Repository.open(root)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(health, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.fixture
def checker(transport, repository, clock, tmp_path):
    checker = health.HealthChecker(transport, Workspace(tmp_path), "probe")
    assert checker.find_fault(repository) is None
    assert checker.is_healthy(repository)
    return checker


@pytest.mark.parametrize("fault", ["raises", "detects nothing"])
def test_broken_face_detection_is_unhealthy(checker, repository, monkeypatch, fault):
    detect_faces = FaceDetector.__call__

    def detect_faces_with_fault(self, rgb):
        if fault == "raises":
            raise RuntimeError
        return detect_faces(self, 0 * rgb)

    monkeypatch.setattr(FaceDetector, "__call__", detect_faces_with_fault)
    checker.find_fault(repository)
    assert not checker.is_healthy(repository)


@pytest.mark.parametrize(("timeout_count", "is_healthy"), [(1, True), (2, False)])
def test_only_repeated_timeouts_are_unhealthy(
    checker, transport, repository, clock, monkeypatch, timeout_count, is_healthy
):
    def raise_timeout(_):
        raise Timeout("The probe timed out.")

    monkeypatch.setattr(transport, "send_request", raise_timeout)
    clock.now += health.HANG_TIMEOUT_SECONDS - 1
    for _ in range(timeout_count):
        assert checker.find_fault(repository) is None
    assert checker.is_healthy(repository) == is_healthy
