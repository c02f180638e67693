"""The installed worker environment, on its own Python."""

import importlib.metadata
import json
import os
import subprocess
import sys

import psutil
import pytest
from filelock import FileLock, Timeout

from facejury.server.installation import is_nvidia_container, prepare_triton
from facejury.server.worker_environment import CACHE_VARIABLE, WorkerEnvironment
from support.helpers import FACEJURY, run_process, wait_until

pytestmark = pytest.mark.skipif(is_nvidia_container(), reason="NVIDIA's container has no worker environment")

IMPORT_WORKER_MODULES = """
import importlib, pkgutil, sys
sys.path.insert(0, "backends/python")
import facejury.inference, facejury.server.models
for module in pkgutil.walk_packages(facejury.inference.__path__, "facejury.inference."):
    importlib.import_module(module.name)
"""
INSTALL_WITH_FAKE_UV = """
import sys, uv
from facejury.server import worker_environment
uv.find_uv_bin = lambda: sys.argv[1]
worker_environment.WorkerEnvironment.locate().ensure_installed(worker_environment._resolve_packages)
"""


@pytest.fixture
def run_on_worker_python(tmp_path):
    installation = prepare_triton(tmp_path, {})

    def run_on_worker_python(source):
        result = run_process(installation.python, "-I", "-c", source, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run_on_worker_python


def test_workers_run_python_3_12_and_numpy_1(run_on_worker_python):
    source = "import platform, numpy; print(platform.python_version(), numpy.__version__)"
    python_version, numpy_version = run_on_worker_python(source).split()
    assert python_version.startswith("3.12.")
    assert numpy_version.startswith("1.")


def test_every_module_that_triton_loads_imports_on_the_worker_python(run_on_worker_python):
    """Some models import inference modules lazily, so all of those are imported too."""
    module_names = run_on_worker_python(IMPORT_WORKER_MODULES + "print(*sys.modules)").split()
    assert {"facejury.server.models", "facejury.inference.pipeline", "facejury.inference.video"} <= set(module_names)


def test_libraries_that_affect_scores_have_the_launchers_versions(run_on_worker_python):
    names = ["av", "openvino", "pillow", "pillow-heif", "treelite"]
    source = f"import importlib.metadata, json; print(json.dumps([*map(importlib.metadata.version, {names})]))"
    assert json.loads(run_on_worker_python(source)) == [importlib.metadata.version(name) for name in names]


def test_prepare_option_prints_the_environment_and_exits():
    result = run_process(FACEJURY, "serve", "--prepare")
    assert result.returncode == 0, result.stderr
    assert WorkerEnvironment.locate().is_installed
    assert str(WorkerEnvironment.locate().prefix) in result.stdout


def test_lock_is_held_by_uv_after_the_installing_process_is_killed(tmp_path, monkeypatch):
    fake_uv, pid_path = tmp_path / "uv", tmp_path / "pid"
    fake_uv.write_text(f"#!/bin/sh\necho $$ > {pid_path}\nexec sleep 60")
    fake_uv.chmod(0o755)
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "workers"))
    with subprocess.Popen([sys.executable, "-c", INSTALL_WITH_FAKE_UV, fake_uv]) as installer:
        wait_until(lambda: pid_path.exists() and pid_path.read_text())
        installer.kill()
    lock = FileLock(WorkerEnvironment.locate().prefix.with_suffix(".lock"))
    try:
        with pytest.raises(Timeout):
            lock.acquire(blocking=False)
    finally:
        psutil.Process(int(pid_path.read_text())).kill()
    with lock.acquire(timeout=60):
        pass


def test_doctor_reports_a_missing_environment_without_installing_it(tmp_path):
    result = run_process(FACEJURY, "doctor", env=os.environ | {CACHE_VARIABLE: str(tmp_path), "COLUMNS": "300"})
    assert "facejury serve --prepare" in result.stdout
    assert not list(tmp_path.iterdir())
