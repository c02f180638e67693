import socket

import pytest

from facejury import Client, Timeout, Unavailable


def test_unresponsive_server_raises_timeout():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with Client(address, timeout=0.2) as client, pytest.raises(Timeout):
            client.check(b"photo")


def test_refused_connection_raises_unavailable():
    with socket.socket() as reserved:  # bound but not listening
        reserved.bind(("127.0.0.1", 0))
        with Client(f"127.0.0.1:{reserved.getsockname()[1]}", timeout=30) as client, pytest.raises(Unavailable):
            client.check(b"photo")
