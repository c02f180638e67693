"""A minimal HTTP server for the metrics port and the demo page, and socket helpers."""

import os
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from typing import Any, override

from facejury.errors import FacejuryError

LOOPBACK = "127.0.0.1"


class Handler(BaseHTTPRequestHandler):
    timeout = 10  # seconds for which an idle connection may hold a thread

    def send_content(
        self, status: int, content: bytes, content_type: str = "text/plain; charset=utf-8", **headers: str
    ) -> None:
        """Send a complete response. Underscores in the names of `headers` become hyphens."""
        self.send_response(status)
        for name, value in {"Content_Type": content_type, "Content_Length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    @override
    def log_message(self, *_: Any) -> None:
        """Disable request logging."""


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    @override
    def handle_error(self, *_: Any) -> None:
        """Suppress the traceback when a client disconnects."""


@contextmanager
def serve_http(host: str, port: int, handler: type[Handler]) -> Iterator[str]:
    """Serve on a background thread, and yield the address. A `port` of 0 selects a free port."""
    with _Server((host, port), handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = _open_listening_socket(host, port)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.1}, daemon=True).start()
        try:
            yield format_address(host, server.socket.getsockname()[1])
        finally:
            server.shutdown()


def _open_listening_socket(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise FacejuryError(f"Can't listen on {format_address(host, port)}: {reason}.") from error


def find_free_port(host: str, port: int = 0) -> int:
    """Return `port`, or any free port if it is 0. Raise `FacejuryError` if it is in use."""
    with _open_listening_socket(host, port) as listener:
        return listener.getsockname()[1]


def format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
