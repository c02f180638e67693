"""The transport that runs inference in the caller's process."""

import asyncio
import os
from typing import override

from facejury.errors import FacejuryError
from facejury.inference.pipeline import InferencePipeline
from facejury.release import Release
from facejury.transports import Request, Transport


class LocalTransport(Transport):
    def __init__(self, release_directory: str | os.PathLike[str] | None = None) -> None:
        self._pipeline = InferencePipeline(Release.open(release_directory))

    @override
    def get_face_size(self) -> int:
        return self._pipeline.manifest.face_size

    @override
    def send_request[Payload, Response](self, request: Request[Payload, Response]) -> Response:
        try:
            return self._pipeline.handle_request(request.endpoint, request.payload)
        except FacejuryError:
            raise
        except Exception as error:
            raise FacejuryError(f"Inference failed: {error!r}") from error

    @override
    async def send_request_async[Payload, Response](self, request: Request[Payload, Response]) -> Response:
        return await asyncio.to_thread(self.send_request, request)

    @override
    def close(self) -> None:
        """Do nothing, since there is no connection."""

    @override
    async def close_async(self) -> None:
        self.close()
