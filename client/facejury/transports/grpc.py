"""The transport for Triton's standard gRPC protocol."""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast, override

import grpc
import numpy as np
from tritonclient.grpc import service_pb2, service_pb2_grpc

from facejury import protocol
from facejury.errors import FacejuryError, InvalidInput, Overloaded, Timeout, Unavailable
from facejury.explanation import Explanation
from facejury.limits import MAX_BYTES
from facejury.tls import Tls
from facejury.transports.base import Request, Transport
from facejury.verdict import Verdict

# Requests are idempotent, so retries are safe; round robin sends each retry to the next replica.
_RETRY_POLICY = {
    "maxAttempts": 3,
    "initialBackoff": "0.005s",
    "maxBackoff": "0.02s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE", "NOT_FOUND"],  # Triton unloads its models while it shuts down
}
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [{"name": [{}], "retryPolicy": _RETRY_POLICY}],
    "retryThrottling": {"maxTokens": 20, "tokenRatio": 1.0},  # retries stop while most attempts fail
}
_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # a proxy that is configured for downloads must not receive photos
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.per_rpc_retry_buffer_size", 2 * MAX_BYTES),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 5000),  # the default of 30 s could skip a connection's lookup
    ("grpc.use_local_subchannel_pool", 1),  # a new client must not inherit another client's reconnect backoff
]
_LENGTH_PREFIX = struct.Struct("<I")  # precedes each element of a BYTES tensor
_ENABLING_FLAGS = {protocol.CLIP_MODEL: "--clips", protocol.EXPLAIN_MODEL: "--explanations"}


def open_channel(server: str, tls: Tls | None = None, api: Any = grpc) -> Any:
    """Open a channel with retries and load balancing. `api` is the module `grpc` or `grpc.aio`."""
    if tls is None:
        return api.insecure_channel(server, _CHANNEL_OPTIONS)
    name_override = [("grpc.ssl_target_name_override", tls.server_name)] if tls.server_name else []
    return api.secure_channel(server, grpc.ssl_channel_credentials(*tls.read()), [*_CHANNEL_OPTIONS, *name_override])


class GrpcTransport(Transport):
    def __init__(self, server: str, timeout: float, tls: Tls | None) -> None:
        self._server, self._timeout, self._tls = server, timeout, tls
        self._channel = open_channel(server, tls)
        self._stub = service_pb2_grpc.GRPCInferenceServiceStub(self._channel)
        self._async_channel: grpc.aio.Channel | None = None  # opened on first use, since it binds to an event loop
        self._face_size: int | None = None

    @override
    def get_face_size(self) -> int:
        face_size = self._face_size  # read once: another thread may reset it
        if face_size is None:
            message = service_pb2.ModelMetadataRequest(name=protocol.FACE_MODEL)
            with self._translate_errors(protocol.FACE_MODEL):
                metadata = self._stub.ModelMetadata(message, timeout=self._timeout)
            face_size = self._face_size = int(metadata.inputs[0].shape[1])
        return face_size

    @override
    def send_request[Payload, Response](self, request: Request[Payload, Response]) -> Response:
        with self._translate_errors(request.endpoint.model):
            message = self._stub.ModelInfer(_encode_request(request), timeout=self._timeout)
        return _decode_response(request.endpoint, message)

    @override
    async def send_request_async[Payload, Response](self, request: Request[Payload, Response]) -> Response:
        if self._async_channel is None:
            self._async_channel = open_channel(self._server, self._tls, grpc.aio)
            self._async_stub = service_pb2_grpc.GRPCInferenceServiceStub(self._async_channel)
        with self._translate_errors(request.endpoint.model):
            message = await self._async_stub.ModelInfer(_encode_request(request), timeout=self._timeout)
        return _decode_response(request.endpoint, message)

    @override
    def close(self) -> None:
        self._channel.close()

    @override
    async def close_async(self) -> None:
        self.close()
        if self._async_channel is not None:
            await self._async_channel.close()

    @contextmanager
    def _translate_errors(self, model: str) -> Iterator[None]:
        """Raise the `FacejuryError` that corresponds to the status of a failed call to `model`."""
        try:
            yield
        except grpc.RpcError as error:
            details = error.details() or ""
            if protocol.QUEUE_FULL_MESSAGE in details:
                raise Overloaded(f"{self._server} is overloaded: its request queue is full.") from error
            match error.code():
                case grpc.StatusCode.DEADLINE_EXCEEDED:
                    raise Timeout(f"No verdict from {self._server} within {self._timeout:g} s.") from error
                case grpc.StatusCode.NOT_FOUND if model in _ENABLING_FLAGS and "is not found" in details:
                    raise Unavailable(f"{self._server} was started without {_ENABLING_FLAGS[model]}.") from error
                case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.NOT_FOUND | grpc.StatusCode.UNIMPLEMENTED:
                    raise Unavailable(f"No facejury server is ready at {self._server}: {details}") from error
                case grpc.StatusCode.INVALID_ARGUMENT:
                    self._face_size = None  # the server may have switched to a release with another face size
                    raise InvalidInput(f"{self._server} rejected the request: {details}") from error
            raise FacejuryError(f"The request to {self._server} failed: {details}") from error


def _encode_request(request: Request[Any, Any]) -> service_pb2.ModelInferRequest:
    endpoint, payload, request_id = request
    if isinstance(payload, np.ndarray):
        datatype, shape, content = "UINT8", payload.shape, payload.tobytes()
    else:
        files = [payload] if isinstance(payload, bytes) else payload
        content = b"".join(part for file in files for part in (_LENGTH_PREFIX.pack(len(file)), file))
        datatype, shape = "BYTES", (len(files),)
    tensor = {"name": endpoint.input, "datatype": datatype, "shape": (1, *shape)}
    return service_pb2.ModelInferRequest(
        model_name=endpoint.model, id=request_id, inputs=[tensor], raw_input_contents=[content]
    )


def _decode_response[Response](
    endpoint: protocol.Endpoint[Any, Response], message: service_pb2.ModelInferResponse
) -> Response:
    parse_json = Explanation.from_json if endpoint.output == protocol.EXPLANATION else Verdict.from_json
    try:
        return cast(Response, parse_json(message.raw_output_contents[0][_LENGTH_PREFIX.size :]))
    except (LookupError, TypeError, ValueError) as error:
        raise FacejuryError(f"The response of model {endpoint.model} is not a valid {endpoint.output}.") from error
