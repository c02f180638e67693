"""The synchronous and asyncio clients."""

import math
import os
from typing import Self

import numpy as np

from facejury import protocol
from facejury._utils.extras import require_extra
from facejury._utils.files import SeededFiles, read_file
from facejury.errors import FacejuryError, InvalidInput
from facejury.explanation import Explanation
from facejury.limits import MAX_BURST_BYTES, MAX_BURST_PHOTOS, MAX_BYTES, MAX_REQUEST_ID_LENGTH
from facejury.tls import Tls
from facejury.transports import Request, Transport
from facejury.verdict import Verdict

type Photo = bytes | bytearray | memoryview | str | os.PathLike[str]
type Clip = Photo | list[Photo] | tuple[Photo, ...]

_DEFAULT_SERVER = "127.0.0.1:8001"
_DEFAULT_TIMEOUT = 2.0


class _BaseClient:
    def __init__(
        self,
        server: str = _DEFAULT_SERVER,
        timeout: float = _DEFAULT_TIMEOUT,
        *,
        tls: Tls | None = None,
        transport: Transport | None = None,
    ) -> None:
        """Connect to `server`, given as `HOST:PORT`. Every call ends within `timeout` seconds, retries included.

        A `transport` replaces the gRPC connection that the other arguments configure. The client closes it.
        """
        if transport is None:
            transport = _create_grpc_transport(server, timeout, tls)
        elif (server, timeout, tls) != (_DEFAULT_SERVER, _DEFAULT_TIMEOUT, None):
            raise InvalidInput("transport can't be combined with server, timeout or tls.")
        self._transport: Transport | None = transport
        self._is_local = False

    @classmethod
    def local(cls, release: str | os.PathLike[str] | None = None) -> Self:
        """Create a client that runs inference in this process, on the `release` directory or the default release."""
        with require_extra("local"):
            from facejury.inference.transport import LocalTransport

        client = cls(transport=LocalTransport(release))
        client._is_local = True
        return client

    @property
    def face_size(self) -> int:
        """The side length of the crop that `check_face` takes. The first access blocks on a request to the server."""
        return self._get_transport().get_face_size()

    def _get_transport(self) -> Transport:
        if self._transport is None:
            raise FacejuryError("This client is closed.")
        return self._transport

    def _create_clip_payload(self, clip: Clip, seed: str | None) -> list[bytes]:
        if seed is None:
            return _read_clip(clip)
        if not (isinstance(seed, str) and self._is_local):
            raise InvalidInput("seed must be a verdict's seed, and needs a local client: a server draws its own.")
        return SeededFiles(_read_clip(clip), seed)


class Client(_BaseClient):
    """Checks photos and clips. Thread-safe. A `request_id` is written to the server's decision log."""

    def check(self, photo: Photo, *, request_id: str = "") -> Verdict:
        """Check a photo, given as its bytes or its path."""
        return self._send_request(protocol.CHECK, _read_photo(photo), request_id)

    def check_face(self, face: np.ndarray, *, request_id: str = "") -> Verdict:
        """Check a face that is already cropped: uint8 RGB, `face_size` pixels square."""
        return self._send_request(protocol.CHECK_FACE, _validate_crop(face), request_id)

    def check_clip(self, clip: Clip, *, request_id: str = "", seed: str | None = None) -> Verdict:
        """Check an MP4, MOV or WebM clip, or a burst given as a list of photos.

        `seed` replays the frame sampling of an earlier verdict, on a local client. Never pass it for a login.
        """
        return self._send_request(protocol.CHECK_CLIP, self._create_clip_payload(clip, seed), request_id)

    def explain(self, photo: Photo) -> Explanation:
        """Return a photo's verdict with each detector's contribution and a heat map."""
        return self._send_request(protocol.EXPLAIN, _read_photo(photo))

    def close(self) -> None:
        transport, self._transport = self._transport, None
        if transport is not None:
            transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_request[Payload, Response](
        self, endpoint: protocol.Endpoint[Payload, Response], payload: Payload, request_id: str = ""
    ) -> Response:
        return self._get_transport().send_request(Request(endpoint, payload, _validate_request_id(request_id)))


class AsyncClient(_BaseClient):
    """The asyncio counterpart of `Client`, with the same methods. An instance belongs to one event loop."""

    async def check(self, photo: Photo, *, request_id: str = "") -> Verdict:
        return await self._send_request(protocol.CHECK, _read_photo(photo), request_id)

    async def check_face(self, face: np.ndarray, *, request_id: str = "") -> Verdict:
        return await self._send_request(protocol.CHECK_FACE, _validate_crop(face), request_id)

    async def check_clip(self, clip: Clip, *, request_id: str = "", seed: str | None = None) -> Verdict:
        return await self._send_request(protocol.CHECK_CLIP, self._create_clip_payload(clip, seed), request_id)

    async def explain(self, photo: Photo) -> Explanation:
        return await self._send_request(protocol.EXPLAIN, _read_photo(photo))

    async def close(self) -> None:
        transport, self._transport = self._transport, None
        if transport is not None:
            await transport.close_async()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send_request[Payload, Response](
        self, endpoint: protocol.Endpoint[Payload, Response], payload: Payload, request_id: str = ""
    ) -> Response:
        request = Request(endpoint, payload, _validate_request_id(request_id))
        return await self._get_transport().send_request_async(request)


def _create_grpc_transport(server: str, timeout: float, tls: Tls | None) -> Transport:
    from facejury.transports.grpc import GrpcTransport  # a local client never pays for importing gRPC

    if not (isinstance(server, str) and ":" in server) or server.startswith(("http://", "https://")):
        raise InvalidInput(f"server is {server!r}; expected HOST:PORT, such as {_DEFAULT_SERVER}.")
    if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise InvalidInput(f"timeout is {timeout!r}; expected a positive number of seconds.")
    if not isinstance(tls, Tls | None):
        raise InvalidInput(f"tls is {tls!r}; expected facejury.Tls(...).")
    return GrpcTransport(server, timeout, tls)


def _read_photo(photo: Photo) -> bytes:
    if isinstance(photo, str | os.PathLike):
        return read_file(photo)
    if isinstance(photo, bytes | bytearray | memoryview):
        return bytes(photo[: MAX_BYTES + 1])  # one byte over the limit is enough for a `too_large` verdict
    raise InvalidInput(f"photo has type {type(photo).__name__}; expected bytes or a path. For pixels, use check_face.")


def _read_clip(clip: Clip) -> list[bytes]:
    photos = clip if isinstance(clip, list | tuple) else [clip]
    if not photos:
        raise InvalidInput("clip is an empty burst; expected at least one photo.")
    files: list[bytes] = []
    for photo in photos:
        files.append(_read_photo(photo))
        if len(files) > MAX_BURST_PHOTOS or sum(map(len, files)) > MAX_BURST_BYTES:
            break  # already over a limit, so the remaining files can't change the verdict
    return files


def _validate_crop(face: np.ndarray) -> np.ndarray:
    if not isinstance(face, np.ndarray):
        raise InvalidInput(f"face has type {type(face).__name__}; expected a NumPy array. For a photo, use check.")
    if face.dtype != np.uint8 or face.ndim != 3 or face.shape[2] != 3:
        raise InvalidInput(f"face is {face.dtype} of shape {face.shape}; expected uint8 RGB of shape (side, side, 3).")
    return np.ascontiguousarray(face)


def _validate_request_id(request_id: str) -> str:
    if not (isinstance(request_id, str) and request_id.isprintable() and len(request_id) <= MAX_REQUEST_ID_LENGTH):
        raise InvalidInput(f"The request id must be a printable string of at most {MAX_REQUEST_ID_LENGTH} characters.")
    return request_id
