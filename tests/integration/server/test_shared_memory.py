"""No other user can open Triton's shared memory, and no image stays in it."""

import base64
import random
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from facejury import Client, Overloaded, Timeout
from facejury.server.launcher import serve
from facejury.server.settings import Settings
from facejury.server.shared_memory import stat_regions
from support.helpers import capture_result, infer_batch, wait_until


@pytest.fixture(scope="module")
def server(small_release):
    with serve(small_release, Settings(max_queue=2, clips=True, explanations=True)) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address, timeout=60) as client:
        yield client


def is_in_shared_memory(server, content):
    """Search for three parts of `content`, since later requests may have overwritten some of it."""
    regions = [path.read_bytes() for path in stat_regions(server.supervisor.process.pid)]
    assert regions
    parts = [content[offset : offset + 64] for offset in (len(content) // 4, len(content) // 2, len(content) - 64)]
    return any(part in region for part in parts for region in regions)


def test_regions_are_private_and_have_no_name(server):
    """Nothing changes a region's mode after its creation."""
    statuses = stat_regions(server.supervisor.process.pid).values()
    assert {(stat.S_IMODE(status.st_mode), status.st_nlink) for status in statuses} == {(0o600, 0)}


def test_photo_is_erased(server, client, selfie):
    client.check(selfie)
    assert not is_in_shared_memory(server, selfie)


def test_photos_that_enlarge_the_region_are_erased(server):
    photos = [random.Random(seed).randbytes(2**21) for seed in (0, 0, 1)]
    infer_batch(server.address, photos)
    assert not any(is_in_shared_memory(server, photo) for photo in photos)


def test_crop_is_erased(server, client):
    crop = np.random.default_rng(0).integers(0, 256, (client.face_size, client.face_size, 3), np.uint8)
    client.check_face(crop)
    assert not is_in_shared_memory(server, crop.tobytes())


def test_burst_is_erased(server, client, selfie):
    client.check_clip([selfie, selfie + b"\0"])
    assert not is_in_shared_memory(server, selfie)


def test_picture_in_a_response_is_erased_by_the_next_probe(server, client, selfie):
    picture = base64.b64encode(client.explain(selfie).picture)
    wait_until(lambda: not is_in_shared_memory(server, picture))


def test_refused_and_cancelled_photos_are_erased(server, client, slow_photo):
    photos = [slow_photo + random.Random(seed).randbytes(30_000 * seed + 64) for seed in range(12)]
    with Client(server.address, timeout=0.03) as short_timeout_client, ThreadPoolExecutor(len(photos)) as executor:
        checks = [client.check, short_timeout_client.check] * (len(photos) // 2)
        outcomes = set()
        while not {Overloaded, Timeout} <= outcomes:
            outcomes |= set(map(type, executor.map(capture_result, checks, photos)))
    wait_until(lambda: not any(is_in_shared_memory(server, photo) for photo in photos))
