"""The load test's logic. Every latency budget here is one that any machine meets, or that none does."""

import re
import sys

import pytest

from facejury._utils.http_server import find_free_port
from support.helpers import CHECKOUT, run_process
from support.sockets import reserve_refusing_address

LOCUST = (sys.executable, "-m", "locust", "-f", CHECKOUT / "benchmarks/locustfile.py", "--headless", "--only-summary")
ACCEPTANCE = (sys.executable, CHECKOUT / "benchmarks/acceptance.py")
SHORT_RUN = ("--run-time", "2s", "--rate", 20, "--mix", "2:1:1", "--crop-budget", 60_000, "--selfie-budget", 60_000)


@pytest.mark.parametrize(("overrides", "exit_code"), [((), 0), (("--crop-budget", 0.001), 1)])
def test_acceptance_verifies_scores_and_then_budgets(server, overrides, exit_code):
    process = run_process(*ACCEPTANCE, "--host", server.address, *SHORT_RUN, *overrides)
    assert process.returncode == exit_code, process.stdout + process.stderr
    assert "gives the expected scores" in process.stdout
    assert ("over its budget" in process.stdout) == bool(exit_code)


def test_master_reports_the_latencies_of_its_workers(server, tmp_path):
    port, plot_path = find_free_port("127.0.0.1"), tmp_path / "load.png"
    workers = ("--processes", 2, "--users", 2, "--spawn-rate", 2)
    master = ("--master-bind-host", "127.0.0.1", "--master-bind-port", port, "--master-port", port)
    process = run_process(*LOCUST, "--host", server.address, *SHORT_RUN, *workers, *master, "--plot", plot_path)
    assert process.returncode == 0, process.stdout + process.stderr
    assert re.search(r"^crop +[1-9]\d* +\d+\.\d\d", process.stdout, re.MULTILINE)
    assert plot_path.exists()


def test_run_without_any_verdict_fails():
    with reserve_refusing_address() as address:
        process = run_process(*LOCUST, "--host", address, *SHORT_RUN)
    assert process.returncode == 1
    assert "No crop or selfie was scored" in process.stdout
