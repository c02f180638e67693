"""Checking a photo opens no connection except to the server. `strace` also covers native code and child processes."""

import os
import re
import shutil
import subprocess

import psutil
import pytest

from facejury.server.installation import find_worker_environment
from facejury.server.worker_environment import CACHE_VARIABLE
from support.helpers import FACEJURY, run_process

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace (on Debian: apt install strace)")

STRACE = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-s", "0", "-o", "syscalls"]
TRACED_CHECK = [*STRACE, FACEJURY, "check", "selfie.jpg", "--json"]


@pytest.fixture
def environment(tmp_path, selfie):
    """A new user's variables: an empty home directory, no telemetry opt-out, and an HTTP proxy."""
    (tmp_path / "selfie.jpg").write_bytes(selfie)
    (tmp_path / "home").mkdir()
    inherited = {name: value for name, value in os.environ.items() if name.startswith(("FACEJURY_", "OPENBLAS_"))}
    return inherited | {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"], "http_proxy": "http://127.0.0.1:9"}


def read_destination_ports(directory):
    syscalls = (directory / "syscalls").read_text()
    assert "exited with" in syscalls
    return set(re.findall(r"sin6?_port=htons\((\d+)\)", syscalls))


def test_local_check_opens_no_connection_and_writes_no_file(environment, tmp_path):
    assert '"score": 0.' in run_process(*TRACED_CHECK, cwd=tmp_path, env=environment).stdout
    assert read_destination_ports(tmp_path) == set()
    assert not list((tmp_path / "home").iterdir())


def test_client_and_prepared_server_connect_only_to_the_grpc_port(environment, tmp_path):
    if worker_environment := find_worker_environment():
        worker_environment.ensure_installed()
        environment[CACHE_VARIABLE] = str(worker_environment.prefix.parent)
    server_directory = tmp_path / "server"
    server_directory.mkdir()
    command = [*STRACE, FACEJURY, "serve", "--grpc-port", "0", "--metrics-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, cwd=server_directory) as strace:
        try:
            address = next(line for line in strace.stdout if line.startswith("Ready")).split()[-1]
            result = run_process(*TRACED_CHECK, "--server", address, cwd=tmp_path, env=environment)
        finally:
            for launcher in psutil.Process(strace.pid).children():
                launcher.terminate()
    assert '"score": 0.' in result.stdout
    assert read_destination_ports(tmp_path) == read_destination_ports(server_directory) == {address.split(":")[1]}
