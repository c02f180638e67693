import os
import signal
import subprocess

import pytest

from facejury.server.instances import InstanceStatus, find_instance_fault
from support.helpers import wait_until


@pytest.fixture
def status(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return InstanceStatus()


def test_idle_instance_is_no_fault(status, tmp_path):
    with status.track_input():
        pass
    assert find_instance_fault(tmp_path, os.getppid(), hang_timeout_seconds=0) is None


def test_input_that_exceeds_the_hang_timeout_is_a_fault(status, tmp_path):
    with status.track_input():
        assert find_instance_fault(tmp_path, os.getppid(), hang_timeout_seconds=3600) is None
        assert "on one input" in find_instance_fault(tmp_path, os.getppid(), hang_timeout_seconds=0)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_killed_or_stopped_instance_is_a_fault(tmp_path, signal_number):
    with subprocess.Popen(["sleep", "60"]) as process:
        (tmp_path / "instances/1").mkdir(parents=True)
        (tmp_path / f"instances/1/{process.pid}").touch()
        try:
            assert find_instance_fault(tmp_path, 1, 8) is None
            process.send_signal(signal_number)
            wait_until(lambda: find_instance_fault(tmp_path, 1, 8))
        finally:
            process.kill()
