"""The interface between a client and its transport."""

from typing import NamedTuple, Protocol

from facejury.protocol import Endpoint


class Request[Payload, Response](NamedTuple):
    endpoint: Endpoint[Payload, Response]
    payload: Payload
    request_id: str = ""


class Transport(Protocol):
    """Sends requests and returns their responses. Every failure raises a `FacejuryError`."""

    def get_face_size(self) -> int:
        """Return the side length of the crop that `protocol.CHECK_FACE` takes."""

    def send_request[Payload, Response](self, request: Request[Payload, Response]) -> Response: ...

    async def send_request_async[Payload, Response](self, request: Request[Payload, Response]) -> Response: ...

    def close(self) -> None: ...

    async def close_async(self) -> None: ...
