"""Startup errors and shutdown of `facejury serve`."""

import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from facejury.server.shared_memory import stat_regions
from facejury.server.watchdog import SHARED_MEMORY_DIRECTORY
from support.helpers import FACEJURY, infer_batch, read_metric, run_process, run_serve_command, wait_until


@pytest.mark.parametrize(
    ("signal_number", "workers_hang"),
    [(signal.SIGTERM, False), (signal.SIGINT, False), (signal.SIGKILL, False), (signal.SIGKILL, True)],
)
def test_shutdown_drains_requests_and_releases_all_resources(signal_number, workers_hang, slow_photo, tmp_path):
    temporary_directory = tmp_path / "josé"
    temporary_directory.mkdir()
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    with run_serve_command(env=environment) as server, ThreadPoolExecutor() as executor:
        assert "Research and evaluation only" in server.output
        descendants = watchdog, triton, *workers = psutil.Process(server.process.pid).children(recursive=True)
        region_pattern = re.search(r"prefix-name=(\S+)", " ".join(watchdog.cmdline()))[1] + "*"
        assert stat_regions(triton.pid)
        request = executor.submit(infer_batch, server.address, [slow_photo] * 16)
        wait_until(lambda: read_metric(server, "facejury_decisions_total"))
        if workers_hang:
            for worker in workers:
                worker.suspend()
        server.process.send_signal(signal_number)
        if workers_hang:
            assert request.exception()
        else:
            assert len(request.result()) == 16
        assert server.process.wait() == (-signal.SIGKILL if signal_number == signal.SIGKILL else 0)
    _, remaining = psutil.wait_procs(descendants, timeout=30)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in remaining)
    assert not list(SHARED_MEMORY_DIRECTORY.glob(region_pattern))
    assert not list(temporary_directory.glob("facejury-*"))


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--grpc-port", "{used_port}", "already in use"),
        ("--metrics-port", "{used_port}", "already in use"),
        ("--decision-log", "{empty_directory}", "Can't write the decision log"),
        ("--release", "{empty_directory}", "is not a release"),
        ("--repository", "{empty_directory}", "is not a facejury repository"),
        ("--host", "0.0.0.0", "--trusted-network"),
        ("--max-queue", "33", "from 2 to 32"),
        ("--max-connection-age", "-1", "from 0 to"),
    ],
)
def test_invalid_option_fails_with_a_one_line_error(option, value, message, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        value = value.format(used_port=listener.getsockname()[1], empty_directory=tmp_path)
        result = run_process(FACEJURY, "serve", "--grpc-port", 0, "--metrics-port", 0, option, value)
    assert result.returncode == 2
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
