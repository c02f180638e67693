"""The clients, in process and against a Triton server."""

import asyncio
import hashlib
import sys

import numpy as np
import pytest

from facejury import AsyncClient, InvalidInput, Verdict
from support.helpers import assert_same_verdict, create_face_crop, run_process


@pytest.fixture(params=["local", "remote"])
def client(request):
    return request.getfixturevalue(request.param)


def test_verdict_has_every_field(client, release, selfie):
    verdict = client.check(selfie)
    assert 0 < verdict.score < 1
    assert list(verdict.detectors) == list(release.manifest.detectors)
    assert (verdict.release, verdict.sha256) == (release.manifest.name, hashlib.sha256(selfie).hexdigest())


def test_verdict_survives_json_round_trip(client, selfie):
    verdict = client.check(selfie)
    assert Verdict.from_json(verdict.to_json()) == verdict


def test_crop_memory_layout_does_not_affect_verdict(client):
    crop = create_face_crop(client.face_size)
    verdict = client.check_face(crop)
    assert verdict.score is not None
    assert client.check_face(np.asfortranarray(crop)) == verdict


@pytest.mark.parametrize("crop", [create_face_crop(100), create_face_crop()[:, :64]], ids=["small", "not square"])
def test_crop_of_wrong_size_raises(client, crop):
    with pytest.raises(InvalidInput):
        client.check_face(crop)


@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "remote"])
def test_async_client_matches_sync_client(request, local, photos, is_remote):
    client = AsyncClient(request.getfixturevalue("server").address, timeout=60) if is_remote else AsyncClient.local()

    async def check_concurrently():
        async with client:
            crop = create_face_crop(client.face_size)
            return await asyncio.gather(client.check_face(crop), *map(client.check, photos))

    expected_verdicts = [local.check_face(create_face_crop()), *map(local.check, photos)]
    for actual, expected in zip(asyncio.run(check_concurrently()), expected_verdicts, strict=True):
        assert_same_verdict(actual, expected)


def test_bare_client_needs_no_optional_package_and_names_the_missing_extra():
    script = """
import socket, sys
sys.modules.update(dict.fromkeys(["PIL", "openvino", "platformdirs", "pydantic", "scipy", "torch", "treelite"]))
import facejury.cli
with socket.create_server(("127.0.0.1", 0)) as listener:
    facejury.Client(f"127.0.0.1:{listener.getsockname()[1]}").close()
sys.exit(facejury.cli.main(["check", sys.executable]))
"""
    result = run_process(sys.executable, "-c", script)
    assert result.returncode == 2
    assert "pip install 'facejury[local]'" in result.stderr and "Traceback" not in result.stderr
