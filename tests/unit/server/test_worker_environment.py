import importlib.metadata
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from facejury import MissingDependency
from facejury.server.worker_environment import (
    CACHE_VARIABLE,
    WorkerEnvironment,
    WorkerRequirements,
    install_environment,
)
from support.helpers import wait_until

REQUIREMENTS = WorkerRequirements(specifiers=("pillow>=13",), preferred_versions=("pillow==13.1",))


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "workers"))
    return WorkerEnvironment.locate(REQUIREMENTS)


def install_file(environment):
    (environment.prefix / "installed").touch()


def fail_if_called(_):
    pytest.fail("The installer ran again.")


def test_requirements_are_those_of_the_local_extra_on_python_3_12(monkeypatch):
    requirements = [
        "rich>=15",
        "tritonclient>=2.76; python_version < '3.15'",
        "tritonclient==2.69.0; python_version >= '3.15'",
        "pillow>=13; extra == 'local'",
        "torch; extra == 'build'",
    ]
    monkeypatch.setattr(importlib.metadata, "requires", {"facejury": requirements}.get)
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "99")
    assert WorkerRequirements.from_metadata() == WorkerRequirements(
        specifiers=("numpy<2", "pillow>=13", "rich>=15", "tritonclient>=2.76"),
        preferred_versions=("pillow==99", "rich==99", "tritonclient==99"),
    )


@pytest.mark.parametrize("change", [{"specifiers": ("pillow>=14",)}, {"preferred_versions": ("pillow==13.2",)}])
def test_changed_requirements_select_another_prefix(environment, change):
    assert WorkerEnvironment.locate(replace(REQUIREMENTS, **change)).prefix != environment.prefix


def test_installation_is_announced_and_runs_once(environment, capsys):
    environment.ensure_installed(install_file)
    WorkerEnvironment.locate(REQUIREMENTS).ensure_installed(fail_if_called)
    assert capsys.readouterr().err.count(str(environment.prefix)) == 1


def test_installed_environment_is_used_without_writing_to_the_cache(environment):
    environment.ensure_installed(install_file)
    environment.prefix.with_suffix(".lock").unlink(missing_ok=True)
    environment.ensure_installed(fail_if_called)
    assert list(environment.prefix.parent.iterdir()) == [environment.prefix]


def test_interrupted_installation_is_discarded_and_repeated(environment):
    def interrupt(environment):
        (environment.prefix / "partial").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        environment.ensure_installed(interrupt)
    assert not environment.is_installed
    environment.ensure_installed(install_file)
    assert environment.is_installed
    assert not (environment.prefix / "partial").exists()


def test_concurrent_installation_waits_for_the_first(environment, capsys):
    """Each call opens the lock file separately, so two threads contend as two processes do."""
    started, resume = threading.Event(), threading.Event()

    def install_slowly(environment):
        started.set()
        resume.wait(60)
        install_file(environment)

    with ThreadPoolExecutor() as executor:
        first = executor.submit(environment.ensure_installed, install_slowly)
        started.wait(60)
        second = executor.submit(environment.ensure_installed, fail_if_called)
        try:
            wait_until(lambda: second.done() or "Waiting for another process" in capsys.readouterr().err)
            assert not second.done()
        finally:
            resume.set()
        first.result()
        second.result()
    assert (environment.prefix / "installed").exists()


def test_download_failure_names_the_cause_and_the_prepare_option(environment, monkeypatch):
    async def fail_to_connect(*_, **__):
        raise ConnectionError("dns\nerror")

    monkeypatch.setattr("rattler.solve", fail_to_connect)
    with pytest.raises(MissingDependency, match=r"conda-forge .*\(dns error\).*facejury serve --prepare"):
        environment.ensure_installed(install_environment)
    assert not environment.is_installed


def test_unwritable_cache_names_the_variable(environment):
    environment.prefix.parent.touch()
    with pytest.raises(MissingDependency, match=f"Set {CACHE_VARIABLE} to a writable directory"):
        environment.ensure_installed(fail_if_called)


def test_non_ascii_cache_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "josé"))
    with pytest.raises(MissingDependency, match=f"ASCII paths.*{CACHE_VARIABLE}"):
        WorkerEnvironment.locate(REQUIREMENTS)
