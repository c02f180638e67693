"""The operator's settings for a server."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path

from facejury._utils.http_server import LOOPBACK
from facejury.errors import InvalidInput
from facejury.protocol import MAX_BATCH
from facejury.tls import Tls

_MAX_CONNECTION_AGE_SECONDS = 86_400
_MIN_QUEUE = 2  # with 1, every batch is full, so every request but the first would count as a backlog


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `facejury serve`, validated on construction. A port of 0 selects any free port."""

    host: str = LOOPBACK
    grpc_port: int = 0
    metrics_host: str | None = None
    metrics_port: int = 0
    tls: Tls | None = None
    trusted_network: bool = False
    clips: bool = False
    explanations: bool = False
    max_queue: int | None = None
    decision_log: Path | None = None
    max_connection_age: int = 30
    """Seconds after which a client reconnects, and so discovers new replicas. 0 means never."""

    def __post_init__(self) -> None:
        if self.metrics_host is not None:
            _parse_ip_address("--metrics-host", self.metrics_host)
        if not (_parse_ip_address("--host", self.host).is_loopback or self.trusted_network or self.tls):
            raise InvalidInput(
                f"With --host {self.host}, photos would cross the network unencrypted. "
                "Pass --tls-cert and --tls-key or, on a private network, --trusted-network."
            )
        if self.max_queue is not None and not _MIN_QUEUE <= self.max_queue <= MAX_BATCH:
            raise InvalidInput(f"--max-queue must be from {_MIN_QUEUE} to {MAX_BATCH}, but is {self.max_queue}.")
        if not 0 <= self.max_connection_age <= _MAX_CONNECTION_AGE_SECONDS:
            raise InvalidInput(
                f"--max-connection-age must be from 0 to {_MAX_CONNECTION_AGE_SECONDS}, "
                f"but is {self.max_connection_age}."
            )

    @property
    def effective_metrics_host(self) -> str:
        """The metrics port is never encrypted, so by default it uses `host` only on a trusted network."""
        return self.metrics_host or (self.host if self.trusted_network else LOOPBACK)


def _parse_ip_address(option: str, value: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(value)
    except ValueError as error:
        raise InvalidInput(f"{option} must be an IP address, but is {value!r}.") from error
