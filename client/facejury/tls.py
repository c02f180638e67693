"""TLS credentials for a client or a server."""

import os
from dataclasses import dataclass
from pathlib import Path

from facejury.errors import InvalidInput

type File = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Tls:
    """Paths of PEM files: `ca` verifies the peer's certificate, and `cert` and `key` identify this side.

    A client without `ca` trusts the public certificate authorities. A server with `ca` requires a client certificate
    that `ca` signed.
    """

    ca: File | None = None
    cert: File | None = None
    key: File | None = None
    server_name: str | None = None
    """For a client: the name in the server's certificate, if it differs from the host name."""

    def read(self) -> tuple[bytes | None, bytes | None, bytes | None]:
        """Return the contents of `ca`, `key` and `cert`."""
        if (self.cert is None) != (self.key is None):
            raise InvalidInput("A TLS certificate and its key go together: give both cert and key.")
        return (
            _read_pem(self.ca, "CERTIFICATE"),
            _read_pem(self.key, "PRIVATE KEY"),
            _read_pem(self.cert, "CERTIFICATE"),
        )


def _read_pem(path: File | None, label: str) -> bytes | None:
    if path is None:
        return None
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InvalidInput(f"Can't read {os.fspath(path)}: {error.strerror}.") from error
    if f"{label}-----".encode() not in content:
        raise InvalidInput(f"{os.fspath(path)} holds no {label.lower()} in PEM format.")
    return content
