"""Clients that were created and used before a fork, as under `gunicorn --preload`."""

import sys

from support.helpers import CHECKOUT, run_process

SMALL_RELEASE = CHECKOUT / "tests/data/release-format-1"

# Forks while another thread is checking photos. The children exit normally, so that their destructors run.
FORK_SCRIPT = """
import os, signal, sys, threading
from pathlib import Path
from facejury import Client

photo = Path("selfie.jpg").read_bytes()
{setup}
expected, stop_event = client.check(photo), threading.Event()

def check_repeatedly():
    while not stop_event.wait(0.002):
        assert client.check(photo) == expected

thread = threading.Thread(target=check_repeatedly)
thread.start()
exit_codes = []
for _ in range(2):
    if not (pid := os.fork()):
        signal.alarm(60)
        for child_client in {child_clients}:
            verdict = child_client.check(photo)
            assert verdict.sha256 == expected.sha256 and abs(verdict.score - expected.score) < 1e-4
            child_client.close()
        sys.exit()
    exit_codes.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
stop_event.set()
thread.join()
print(exit_codes, client.check(photo) == expected)
"""


def assert_children_get_verdicts(directory, selfie, **fields):
    (directory / "selfie.jpg").write_bytes(selfie)
    result = run_process(sys.executable, "-c", FORK_SCRIPT.format(**fields), cwd=directory)
    assert result.stdout == "[0, 0] True\n", result.stderr
    assert "Traceback" not in result.stderr


def test_local_clients_work_in_a_forked_child(tmp_path, selfie):
    """The closed client leaves idle thread pools, which OpenVINO would give to the models that a child compiles."""
    create = f"Client.local({str(SMALL_RELEASE)!r})"
    setup = f"client, unused = {create}, {create}; client.check(photo); {create}.check(photo)"
    assert_children_get_verdicts(tmp_path, selfie, setup=setup, child_clients=f"(client, unused, {create})")


def test_grpc_clients_work_in_a_forked_child(server, tmp_path, selfie):
    create = f"Client({server.address!r}, 30)"
    assert_children_get_verdicts(tmp_path, selfie, setup=f"client = {create}", child_clients=f"(client, {create})")
