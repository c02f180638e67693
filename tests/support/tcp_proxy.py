"""A load balancer that selects a backend for each connection, as a Kubernetes Service does."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        host, _, port = self.server.backend_address.rpartition(":")
        with socket.create_connection((host, int(port))) as backend, suppress(ConnectionError):
            peers = {self.request: backend, backend: self.request}
            while data := (source := select.select(list(peers), [], [])[0][0]).recv(2**16):
                peers[source].sendall(data)


@contextmanager
def run_tcp_proxy(backend_address):
    """Yield a proxy on `address`, which connects each new client to its current `backend_address`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as proxy:
        proxy.daemon_threads, proxy.backend_address = True, backend_address
        proxy.address = f"127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        yield proxy
        proxy.shutdown()
