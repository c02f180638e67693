"""The demo, the Flask gateway and the Node client, against a real Triton."""

import io
import json
import os
import shutil
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

import samples
from facejury import Client, Verdict
from gateway import create_app
from support.helpers import CHECKOUT, run_process
from support.sockets import reserve_refusing_address


def post_login(client, photo, match_identity=lambda user, face: True):
    """Return the gateway's retake code or action, after asserting that it reveals nothing else about the verdict."""
    http_client = create_app(client, match_identity).test_client()
    response = http_client.post("/login", data={"user": "ada", "selfie": (io.BytesIO(photo), "selfie.jpg")})
    assert response.json.keys() - {"retake"} == {"action", "attempt"}
    return response.json.get("retake", response.json["action"])


@pytest.fixture(scope="module")
def run_node_client(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("requires Node.js and npm")
    directory = shutil.copytree(CHECKOUT / "examples/node", tmp_path_factory.mktemp("examples") / "node")
    process = run_process("npm", "install", "--no-audit", "--no-fund", "--prefer-offline", cwd=directory)
    assert process.returncode == 0, process.stderr

    def run_client(address, photo):
        (photo_path := directory / "photo").write_bytes(photo)
        return run_process(
            "node", directory / "check.mjs", address, photo_path, env=os.environ | {"TIMEOUT_MS": "60000"}
        )

    return run_client


def test_demo_prints_verdicts_from_triton():
    process = run_process(sys.executable, CHECKOUT / "examples/demo.py", env=os.environ | {"COLUMNS": "140"})
    assert (process.returncode, process.stderr) == (0, "")
    for expected in ("over gRPC", "made by this demo", "multiple_faces", "no_face"):
        assert expected in process.stdout


def test_gateway_allows_a_real_face_that_matches(remote, selfie):
    assert post_login(remote, selfie) == "allow"


def test_gateway_denies_a_real_face_that_does_not_match(remote, selfie):
    assert post_login(remote, selfie, lambda user, face: False) == "deny"


def test_gateway_does_not_allow_a_fake(remote):
    assert post_login(remote, samples.encode_image(samples.create_face_swap())) != "allow"


def test_gateway_says_what_to_change_for_a_retake(remote):
    assert post_login(remote, samples.encode_image(samples.create_two_faces())) == "multiple_faces"


def test_gateway_steps_up_on_an_unreadable_photo(remote):
    assert post_login(remote, b"not an image") == "step_up"


def test_gateway_steps_up_when_the_server_is_unavailable(selfie):
    with reserve_refusing_address() as address, Client(address) as client:
        assert post_login(client, selfie) == "step_up"


def test_matcher_receives_only_the_upright_scored_face(remote):
    upright, exif, received_faces = samples.load_astronaut().crop((0, 0, 512, 400)), Image.Exif(), []
    exif[ExifTags.Base.Orientation] = 6
    photo = samples.encode_image(upright.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif)
    post_login(remote, photo, lambda user, face: received_faces.append(face.tobytes()))
    assert received_faces == [upright.crop(remote.check(photo).face.corners).tobytes()]


@pytest.mark.parametrize("exif", [Image.Exif().tobytes(), b"Exif\0\0" + bytes(20)], ids=["empty", "damaged"])
def test_matcher_receives_a_turned_face_upright_despite_xmp(remote, exif):
    upright, received_faces = samples.load_astronaut(), []
    photo = samples.encode_image(upright.rotate(90), exif=exif, xmp=b'<x tiff:Orientation="3"/>')
    post_login(remote, photo, lambda user, face: received_faces.append(face))
    expected = upright.crop(remote.check(samples.encode_image(upright)).face.corners)
    assert np.corrcoef(np.ravel(received_faces[0].resize(expected.size)), np.ravel(expected))[0, 1] > 0.9


def test_node_client_verdicts_match_the_python_client(run_node_client, server, remote, selfie):
    for photo, exit_code in ((selfie, 0), (b"not an image", 1)):
        process = run_node_client(server.address, photo)
        assert process.returncode == exit_code, process.stderr
        assert Verdict.from_dict(json.loads(process.stdout)) == remote.check(photo)


def test_node_client_exits_2_when_the_server_is_unavailable(run_node_client, selfie):
    with reserve_refusing_address() as address:
        assert run_node_client(address, selfie).returncode == 2
