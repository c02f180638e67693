import asyncio
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import trustme

from facejury import AsyncClient, Client, InvalidInput, Tls, Unavailable, protocol
from facejury.server.launcher import serve
from facejury.server.settings import Settings
from support.helpers import FACEJURY, http_get, open_served_models, run_process, run_serve_command, wait_until

VALID_CLIENT_FILES = {"ca": "server-ca", "cert": "client", "key": "client-key"}


@pytest.fixture(scope="module")
def create_tls(tmp_path_factory):
    """Return a factory of `Tls` from file stems. `server`, `client` and `untrusted` each have their own CA."""
    directory = tmp_path_factory.mktemp("clés")
    for name in ("server", "client", "untrusted"):
        authority = trustme.CA()
        certificate = authority.create_child_ca().issue_cert(f"*.{name}.test", "127.0.0.1")
        authority.cert_pem.write_to_path(directory / f"{name}-ca.pem")
        certificate.private_key_pem.write_to_path(directory / f"{name}-key.pem")
        (directory / f"{name}.pem").write_bytes(b"".join(pem.bytes() for pem in certificate.cert_chain_pems))

    def create_tls(server_name=None, **stems):
        return Tls(server_name=server_name, **{field: directory / f"{stem}.pem" for field, stem in stems.items()})

    return create_tls


@pytest.fixture(scope="module")
def mutual_tls_server(create_tls):
    settings = Settings(tls=create_tls(ca="client-ca", cert="server", key="server-key"))
    with serve(open_served_models(), settings) as server:
        yield server


@pytest.fixture(scope="module")
def tls_serve_command(create_tls):
    tls = create_tls(cert="server", key="server-key")
    with run_serve_command("--tls-cert", tls.cert, "--tls-key", tls.key) as server:
        yield server


def test_mutual_tls_accepts_a_trusted_client(mutual_tls_server, create_tls, selfie):
    with Client(mutual_tls_server.address, 60, tls=create_tls(**VALID_CLIENT_FILES)) as client:
        assert client.check(selfie).score is not None


def test_mutual_tls_accepts_a_trusted_async_client(mutual_tls_server, create_tls, selfie):
    async def check_selfie():
        async with AsyncClient(mutual_tls_server.address, 60, tls=create_tls(**VALID_CLIENT_FILES)) as client:
            return await client.check(selfie)

    assert asyncio.run(check_selfie()).score is not None


@pytest.mark.parametrize(
    "options",
    [
        None,
        {"ca": "server-ca"},
        VALID_CLIENT_FILES | {"cert": "untrusted", "key": "untrusted-key"},
        VALID_CLIENT_FILES | {"ca": "untrusted-ca"},
        VALID_CLIENT_FILES | {"server_name": "other.test"},
    ],
    ids=["plaintext", "no client certificate", "untrusted client", "untrusted server", "wrong server name"],
)
def test_mutual_tls_handshake_fails(mutual_tls_server, create_tls, selfie, options):
    tls = create_tls(**options) if options else None
    with Client(mutual_tls_server.address, 60, tls=tls) as client, pytest.raises(Unavailable):
        client.check(selfie)


def test_health_command_supports_mutual_tls(mutual_tls_server, create_tls):
    tls = create_tls(**VALID_CLIENT_FILES)
    flags = ("--tls-ca", tls.ca, "--tls-cert", tls.cert, "--tls-key", tls.key)
    assert (
        run_process(FACEJURY, "health", "--server", mutual_tls_server.address, "--timeout", 60, *flags).returncode == 0
    )


def test_supervisor_probes_through_mutual_tls(mutual_tls_server):
    assert mutual_tls_server.supervisor.health_checker.probe_endpoint(protocol.CHECK_FACE).detectors


def test_health_fails_after_the_certificate_expires(mutual_tls_server, monkeypatch):
    supervisor = mutual_tls_server.supervisor
    monkeypatch.setattr(supervisor, "_listener", replace(supervisor._listener, expiry_time=datetime.now(UTC)))
    status, body = http_get(mutual_tls_server.metrics_address, "/health")
    assert (status, "certificate expired" in body) == (503, True)


def test_serve_command_accepts_tls_clients(tls_serve_command, create_tls, selfie):
    tls = create_tls(ca="server-ca", server_name="a.server.test")
    with Client(tls_serve_command.address, 60, tls=tls) as client:
        assert client.check(selfie).score is not None
    wait_until(lambda: http_get(tls_serve_command.metrics_address, "/health")[0] == 200)


def test_serve_command_with_tls_rejects_plaintext_clients(tls_serve_command, selfie):
    with Client(tls_serve_command.address, 60) as client, pytest.raises(Unavailable):
        client.check(selfie)


@pytest.mark.parametrize(
    ("stems", "message"),
    [
        ({"cert": "server"}, "go together"),
        ({"ca": "client-ca"}, "needs its own certificate"),
        ({"cert": "server", "key": "client-key"}, "is not the key of"),
        ({"cert": "server-key", "key": "server"}, "holds no private key"),
        ({"cert": "missing", "key": "server-key"}, "Can't read"),
    ],
)
def test_invalid_tls_files_fail_startup(create_tls, release, stems, message):
    with pytest.raises(InvalidInput, match=message), serve(release, Settings(tls=create_tls(**stems))):
        pass
