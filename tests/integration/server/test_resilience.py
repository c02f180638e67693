"""Conditions that break an unsupervised Triton: short deadlines, overload, dead workers and oversized requests."""

import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import samples
from facejury import Client, FacejuryError, Overloaded, Verdict
from facejury.server import health
from facejury.server.launcher import serve
from facejury.server.settings import Settings
from resilience import find_photo_worker, list_workers, measure_memory_mb, run_deadline_scenario
from support.helpers import (
    capture_result,
    create_face_crop,
    http_get,
    infer_batch,
    open_served_models,
    read_metric,
    wait_until,
)
from support.tcp_proxy import run_tcp_proxy


@pytest.fixture(scope="module")
def server():
    with serve(open_served_models(), Settings(max_queue=8)) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address, timeout=60) as client:
        yield client


@pytest.fixture
def assert_no_restart(server):
    restart_count = server.supervisor.restart_count
    yield
    assert server.supervisor.restart_count == restart_count


@pytest.mark.usefixtures("assert_no_restart")
def test_short_deadlines_and_corrupt_photos_cause_no_incorrect_verdict(server, client):
    photos = [samples.encode_image(samples.load_astronaut().crop((130, 20, 330 + offset, 240))) for offset in range(8)]
    photos += [photos[0][:3000], b"not a photo"]
    expected = [client.check(photo) for photo in photos]
    outcomes = run_deadline_scenario(server.address, photos, requests_per_client=60, max_pause_seconds=0.08)
    assert outcomes.keys() <= {"correct", "Timeout", "Overloaded"}
    assert outcomes["Timeout"]
    assert [client.check(photo) for photo in photos] == expected


@pytest.mark.usefixtures("assert_no_restart")
def test_overload_raises_overloaded_without_memory_growth(server, client, selfie):
    def send_concurrently(request_count):
        with ThreadPoolExecutor(64) as executor:
            return Counter(executor.map(lambda _: type(capture_result(client.check, selfie)), range(request_count)))

    send_concurrently(500)
    before_mb = measure_memory_mb(server)
    assert send_concurrently(3000).keys() == {Verdict, Overloaded}
    assert measure_memory_mb(server) < before_mb + 30


@pytest.mark.parametrize(
    ("process_name", "signal_number"),
    [("worker", signal.SIGKILL), ("worker", signal.SIGSTOP), ("triton", signal.SIGKILL)],
)
def test_supervisor_restarts_triton_after_a_fault(server, selfie, process_name, signal_number):
    supervisor = server.supervisor
    old_workers, restart_count = list_workers(server), supervisor.restart_count
    with Client(server.address, timeout=5) as client:
        wait_until(lambda: isinstance(capture_result(client.check, selfie), Verdict))
        expected = client.check(selfie)
        process = find_photo_worker(server) if process_name == "worker" else psutil.Process(supervisor.process.pid)
        process.send_signal(signal_number)
        assert (
            isinstance(capture_result(client.check, selfie), FacejuryError) or supervisor.restart_count > restart_count
        )
        wait_until(lambda: supervisor.restart_count > restart_count)
        assert http_get(server.metrics_address, "/health")[0] == 503
        wait_until(lambda: capture_result(client.check, selfie) == expected)
    wait_until(lambda: http_get(server.metrics_address, "/health")[0] == 200)
    assert read_metric(server, "facejury_restarts_total") == restart_count + 1
    assert all(not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE for worker in old_workers)


@pytest.mark.usefixtures("assert_no_restart")
def test_busy_worker_does_not_trigger_the_hang_timeout(server, slow_photo, monkeypatch):
    monkeypatch.setattr(health, "HANG_TIMEOUT_SECONDS", 3.0)
    end_time = time.monotonic() + 6

    def send_batches(_):
        while time.monotonic() < end_time:
            assert {verdict.reasons for verdict in infer_batch(server.address, [slow_photo] * 16)} == {("no_face",)}

    with ThreadPoolExecutor(3) as executor:
        list(executor.map(send_batches, range(3)))


@pytest.mark.usefixtures("assert_no_restart")
def test_oversized_request_is_rejected_and_its_memory_is_freed(server, client, selfie):
    before_mb, process = measure_memory_mb(server), server.supervisor.process
    assert infer_batch(server.address, [bytes(200 * 2**20)])[0].reasons == ("too_large",)
    wait_until(lambda: client.check(selfie).score is not None and process.get_shared_memory_bytes() < 100e6)
    wait_until(lambda: measure_memory_mb(server) < before_mb + 100)


def test_connected_client_reaches_a_new_replica_after_the_connection_age(server, small_release, selfie):
    """No request may fail while the connection is replaced."""
    with (
        serve(small_release, Settings(max_connection_age=1)) as old_replica,
        run_tcp_proxy(old_replica.address) as proxy,
        Client(proxy.address, timeout=60) as client,
    ):
        assert client.check(selfie).release == small_release.manifest.name
        proxy.backend_address = server.address
        wait_until(lambda: client.check(selfie).release == server.supervisor.repository.manifest.name)


def test_client_balances_over_replicas_and_survives_the_loss_of_one(server):
    def count_inputs(replica):
        return read_metric(replica, "facejury_stage_seconds_count", stage="intake")

    def both_replicas_have_served():
        client.check_face(crop)
        return min(count_inputs(server) - initial_count, count_inputs(second_server)) >= 3

    def send_requests():
        while not stop_event.wait(0.005):
            client.check_face(crop)

    stop_event = threading.Event()
    with serve(open_served_models()) as second_server:
        client = Client(f"ipv4:{server.address},{second_server.address}", timeout=60)
        crop, initial_count = create_face_crop(client.face_size), count_inputs(server)
        wait_until(both_replicas_have_served)
        sender = ThreadPoolExecutor(1).submit(send_requests)
    time.sleep(0.3)
    stop_event.set()
    sender.result()
