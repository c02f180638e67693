import socket
from contextlib import contextmanager


@contextmanager
def reserve_refusing_address():
    """Yield a loopback address that refuses connections: its port is bound, but is not listening."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"
