"""Release changes under load."""

import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from facejury import Client, Verdict, protocol
from facejury.model_config.repository import Repository, write_cpu_repository, write_models
from facejury.release import Release
from facejury.server import rollout
from facejury.server.launcher import serve
from facejury.server.release_source import ReleaseSource
from facejury_build.pipeline.store import ReleaseStore
from support.helpers import (
    assert_same_verdict,
    capture_result,
    http_get,
    infer_batch,
    read_metric,
    run_serve_command,
    wait_until,
)

SENDER_COUNT = 3


@pytest.fixture(scope="module")
def store(release, tmp_path_factory):
    store = ReleaseStore(tmp_path_factory.mktemp("releases"))
    store.publish(release)
    return store


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    return tmp_path_factory.mktemp("log") / "stderr"


@pytest.fixture(scope="module")
def server(store, log_path):
    """`facejury serve` on the store's link. Every test leaves the default release current."""
    with log_path.open("w") as log, run_serve_command("--release", store.current, stderr=log) as server:
        yield server
        assert read_metric(server, "facejury_restarts_total") == 0
    assert "Traceback" not in log_path.read_text()


@pytest.fixture
def assert_rollout(server, local, small_release_directory, selfie):
    """Keep the server under load, in which no request may fail, and provide an assertion on one rollout."""
    clients = (local, Client.local(small_release_directory))
    expected = {verdict.release: verdict for verdict in (client.check(selfie) for client in clients)}
    stop_event, release_names = threading.Event(), []

    def send_requests():
        while not stop_event.wait(0.03):
            [verdict] = infer_batch(server.address, [selfie])  # NVIDIA's client, which never retries
            assert_same_verdict(verdict, expected[verdict.release])
            release_names.append(verdict.release)

    def assert_rollout(trigger, outcome, active_release):
        count = read_metric(server, "facejury_rollouts_total", outcome=outcome)
        trigger()
        wait_until(lambda: read_metric(server, "facejury_rollouts_total", outcome=outcome) == count + 1)
        release_names.clear()
        wait_until(lambda: len(release_names) > 4 * SENDER_COUNT or any(sender.done() for sender in senders))
        assert set(release_names[2 * SENDER_COUNT :]) == {active_release.manifest.name}  # skips requests in flight
        assert http_get(server.metrics_address, "/health")[0] == 200

    with ThreadPoolExecutor() as executor:
        senders = [executor.submit(send_requests) for _ in range(SENDER_COUNT)]
        yield assert_rollout
        stop_event.set()
        for sender in senders:
            sender.result()


def test_publish_and_rollback_switch_the_release(assert_rollout, store, release, small_release):
    assert_rollout(lambda: store.publish(small_release), "live", small_release)
    assert_rollout(store.roll_back, "live", release)


def test_release_with_wrong_scores_is_refused(assert_rollout, store, release, irreproducible_release, log_path):
    assert_rollout(lambda: store.publish(irreproducible_release), "refused", release)
    store.roll_back()
    assert "doesn't give its expected scores" in log_path.read_text()


def test_damaged_release_is_refused_and_sighup_retries_it(assert_rollout, server, store, release, log_path):
    forest_path = store.current / "forest.tl"
    assert_rollout(forest_path.unlink, "refused", release)
    assert "is missing forest.tl" in log_path.read_text()
    assert_rollout(lambda: server.process.send_signal(signal.SIGHUP), "refused", release)
    forest_path.write_bytes(release.files["forest.tl"])


@pytest.fixture(scope="module")
def repository_server(small_release, tmp_path_factory):
    """A server whose source repository has been deleted."""
    root = tmp_path_factory.mktemp("repository")
    write_cpu_repository(small_release, root)
    with serve(Repository.open(root)) as server:
        shutil.rmtree(root)
        yield server


def test_restart_succeeds_after_the_source_repository_is_deleted(repository_server, small_release, selfie):
    """A running Triton has its weights in memory, so only a restart shows whether it reads a private copy."""
    psutil.Process(repository_server.supervisor.process.pid).kill()
    supervisor, task = repository_server.supervisor, repository_server.supervisor_task
    wait_until(lambda: task.done() or (supervisor.restart_count == 1 and supervisor.is_healthy))
    with Client(repository_server.address, timeout=60) as client:
        verdict = capture_result(client.check, selfie)
    assert isinstance(verdict, Verdict)
    assert verdict.release == small_release.manifest.name


def test_switching_to_the_active_release_does_nothing(repository_server, small_release_directory):
    repository_server.rollout.switch_release(Release.open(small_release_directory))
    assert repository_server.rollout.outcome_counts == {"live": 0, "refused": 0, "pending": 0}


def test_config_change_that_loads_late_is_pending_and_then_live(
    repository_server, small_release, tmp_path, monkeypatch
):
    """The release's name is unchanged."""
    write_cpu_repository(small_release, tmp_path)
    config = Repository.open(tmp_path).configs[protocol.FACE_MODEL]
    config.dynamic_batching.preferred_batch_size[:] = [7]
    write_models([config], tmp_path)
    source, outcome_counts = ReleaseSource(tmp_path, Repository.open), repository_server.rollout.outcome_counts
    monkeypatch.setattr(rollout, "_ACTIVATION_TIMEOUT_SECONDS", 0)
    task = repository_server.executor.submit(repository_server.rollout.watch_release, source)
    wait_until(lambda: task.done() or outcome_counts["live"] or outcome_counts["refused"])
    assert outcome_counts == {"live": 1, "refused": 0, "pending": 1}
    served_config = repository_server.supervisor.process.get_model_config(protocol.FACE_MODEL)
    assert served_config.dynamic_batching.preferred_batch_size == [7]
