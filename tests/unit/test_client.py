import asyncio
import base64
import traceback

import numpy as np
import pytest

import facejury
from facejury import AsyncClient, Client, Decision, FacejuryError, InvalidInput, Tls, Verdict, limits, protocol
from facejury.transports import Request

VERDICT = Verdict(decision=Decision.ACCEPT, release="test", sha256=None)
CROP = np.zeros((8, 8, 3), np.uint8)
CALLS = [
    ("check", b"photo", Request(protocol.CHECK, b"photo")),
    ("check_clip", b"video", Request(protocol.CHECK_CLIP, [b"video"])),
    ("check_clip", (b"first", b"second"), Request(protocol.CHECK_CLIP, [b"first", b"second"])),
    ("check_face", CROP, Request(protocol.CHECK_FACE, CROP)),
    ("explain", b"photo", Request(protocol.EXPLAIN, b"photo")),
]
TEXT_ENCODINGS = {
    "base64": lambda data: base64.b64encode(data).decode(),
    "short base64": lambda data: base64.b64encode(data[:900]).decode(),
    "data URL": lambda data: f"data:image/jpeg;base64,{base64.b64encode(data).decode()}",
    "latin-1": lambda data: data.decode("latin-1"),
    "repr": str,
}


class RecordingTransport:
    def __init__(self):
        self.requests = []
        self.close_count = 0

    def get_face_size(self):
        return len(CROP)

    def send_request(self, request):
        self.requests.append(request)
        return VERDICT

    async def send_request_async(self, request):
        return self.send_request(request)

    def close(self):
        self.close_count += 1

    async def close_async(self):
        self.close()


@pytest.fixture
def transport():
    return RecordingTransport()


@pytest.fixture
def client(transport):
    return Client(transport=transport)


def test_public_names_are_stable():
    classes = {"AsyncClient", "Client", "Tls", "Box", "Decision", "Explanation", "Frame", "Reason", "Verdict"}
    errors = {"InvalidInput", "InvalidRelease", "MissingDependency", "Overloaded", "Timeout", "Unavailable"}
    assert set(facejury.__all__) == {*classes, "FacejuryError", *errors}


@pytest.mark.parametrize(("method", "argument", "expected"), CALLS)
def test_method_sends_request_to_its_endpoint(client, transport, method, argument, expected):
    assert getattr(client, method)(argument) is VERDICT
    assert transport.requests == [expected]


@pytest.mark.parametrize(("method", "argument", "expected"), CALLS)
def test_async_method_sends_request_to_its_endpoint(transport, method, argument, expected):
    assert asyncio.run(getattr(AsyncClient(transport=transport), method)(argument)) is VERDICT
    assert transport.requests == [expected]


def test_face_size_comes_from_transport(client):
    assert client.face_size == len(CROP)


def test_request_id_is_forwarded(client, transport):
    client.check(b"", request_id="login-42")
    assert transport.requests[0].request_id == "login-42"


@pytest.mark.parametrize("request_id", ["two\nlines", "x" * (limits.MAX_REQUEST_ID_LENGTH + 1), 7], ids=range(3))
def test_invalid_request_id_raises(client, request_id):
    with pytest.raises(InvalidInput, match="request id"):
        client.check(b"", request_id=request_id)


def test_photo_may_be_a_path_or_a_buffer(client, transport, tmp_path):
    path = tmp_path / "自撮り é.heic"
    path.write_bytes(b"photo")
    for photo in (path, str(path), bytearray(b"photo"), memoryview(b"photo")):
        client.check(photo)
    assert transport.requests == [Request(protocol.CHECK, b"photo")] * 4


@pytest.mark.parametrize("photo", ["no/such/photo.jpg", ".", CROP, None, 7])
def test_invalid_photo_raises(client, photo):
    with pytest.raises(InvalidInput):
        client.check(photo)


@pytest.mark.parametrize("method", ["check", "check_clip", "explain"])
@pytest.mark.parametrize("encoding", TEXT_ENCODINGS)
def test_error_for_a_photo_passed_as_text_omits_the_photo(client, selfie, method, encoding):
    text = TEXT_ENCODINGS[encoding](selfie)
    with pytest.raises(InvalidInput, match="decode base64") as raised:
        getattr(client, method)(text)
    assert text[100:140] not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None


def test_error_for_a_missing_file_names_it(client):
    with pytest.raises(InvalidInput, match=r"no/such/photo\.jpg"):
        client.check("no/such/photo.jpg")


def test_seed_is_never_sent_to_a_server(client, transport):
    with pytest.raises(InvalidInput, match="local client"):
        client.check_clip(b"video", seed="0f")
    assert not transport.requests


@pytest.mark.parametrize("crop", [CROP / 255, CROP[..., 0], b"bytes", None])
def test_crop_of_wrong_type_raises(client, crop):
    with pytest.raises(InvalidInput):
        client.check_face(crop)


def test_empty_burst_raises(client):
    with pytest.raises(InvalidInput, match="at least one photo"):
        client.check_clip([])


@pytest.mark.parametrize("server", ["", "localhost", "http://127.0.0.1:8001", None])
def test_server_must_be_host_and_port(server):
    with pytest.raises(InvalidInput, match="expected HOST:PORT"):
        Client(server)


@pytest.mark.parametrize("options", [{"server": "127.0.0.1:1"}, {"timeout": 5}, {"tls": Tls()}])
def test_transport_excludes_connection_options(transport, options):
    with pytest.raises(InvalidInput, match="can't be combined"):
        Client(transport=transport, **options)


def test_transport_is_closed_once(client, transport):
    with client:
        client.close()
    assert transport.close_count == 1


def test_closed_client_raises(client):
    client.close()
    with pytest.raises(FacejuryError, match="closed"):
        client.check(b"")
