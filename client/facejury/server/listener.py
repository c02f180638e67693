"""Configures Triton's gRPC listener: its address, its TLS files, and the launcher's own credentials."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from facejury._utils.http_server import LOOPBACK, find_free_port, format_address
from facejury.errors import InvalidInput
from facejury.tls import Tls

_WILDCARD_TO_LOOPBACK = {"0.0.0.0": LOOPBACK, "[::]": "[::1]"}


@dataclass(frozen=True)
class GrpcListenerConfig:
    address: str
    triton_arguments: list[str]
    launcher_tls: Tls | None
    """The client settings with which the launcher connects."""
    expiry_time: datetime | None = None
    """The time after which no TLS handshake can succeed."""

    @property
    def local_address(self) -> str:
        """The address to which the launcher connects."""
        host, _, port = self.address.rpartition(":")
        return f"{_WILDCARD_TO_LOOPBACK.get(host, host)}:{port}"


def configure_listener(
    working_directory: Path,
    host: str = LOOPBACK,
    port: int = 0,
    tls: Tls | None = None,
    max_connection_age_seconds: int = 0,
) -> GrpcListenerConfig:
    """Check that `port` is free (0 selects one), and prepare the TLS files in Triton's private `working_directory`."""
    port = find_free_port(host, port)
    address = format_address(host, port)
    tls_arguments, launcher_tls, expiry_time = _prepare_tls(working_directory, tls) if tls else ([], None, None)
    arguments = [f"--grpc-address={address.rpartition(':')[0]}", f"--grpc-port={port}", *tls_arguments]
    if max_connection_age_seconds:  # with no grace period set, requests in flight always complete
        arguments.append(f"--grpc-max-connection-age={1000 * max_connection_age_seconds}")
    return GrpcListenerConfig(address, arguments, launcher_tls, expiry_time)


def _prepare_tls(working_directory: Path, tls: Tls) -> tuple[list[str], Tls, datetime]:
    """Validate and copy the files. Return Triton's arguments, the launcher's client settings and the expiry time."""
    client_ca, key, certificate = tls.read()
    if not (key and certificate and tls.cert):
        raise InvalidInput("A server needs its own certificate and key for TLS.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls.cert, tls.key, password="")
    except ssl.SSLError as error:
        raise InvalidInput(f"{tls.key} is not the key of {tls.cert}, or it has a password.") from error
    chain = x509.load_pem_x509_certificates(certificate)
    leaf = chain[0]
    # Only the leaf and its issuer are certain to be needed: clients may have another path to a root.
    valid_from, valid_until = leaf.not_valid_before_utc, min(item.not_valid_after_utc for item in chain[:2])
    if not valid_from <= datetime.now(UTC) <= valid_until:
        raise InvalidInput(f"{tls.cert} is valid only from {valid_from:%F} to {valid_until:%F}.")
    if not (server_name := _find_server_name(leaf)):
        raise InvalidInput(f"{tls.cert} contains no host name or IP address.")

    files = {"server-cert": certificate, "server-key": key}
    arguments, identity_path = ["--grpc-use-ssl=true"], None
    if client_ca:
        ca_valid_until = max(item.not_valid_after_utc for item in x509.load_pem_x509_certificates(client_ca))
        if ca_valid_until < datetime.now(UTC):
            raise InvalidInput(f"{tls.ca} is valid only until {ca_valid_until:%F}.")
        valid_until = min(valid_until, ca_valid_until)
        launcher_key, launcher_certificate = _create_launcher_identity()
        identity_path = working_directory / "launcher.pem"
        identity_path.write_bytes(launcher_key + launcher_certificate)
        files["root-cert"] = b"\n".join([client_ca, launcher_certificate])
        arguments.append("--grpc-use-ssl-mutual=true")
    for name, content in files.items():
        (working_directory / name).write_bytes(content)
        arguments.append(f"--grpc-{name}={name}")
    ca_path = working_directory / "server-cert"
    return arguments, Tls(ca=ca_path, cert=identity_path, key=identity_path, server_name=server_name), valid_until


def _find_server_name(certificate: x509.Certificate) -> str | None:
    """Return a host name or IP address for which `certificate` is valid."""
    names = [
        name.value
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, x509.DNSName | x509.IPAddress)
    ]
    common_names = [name.value for name in certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
    return next((str(name).replace("*", "any") for name in (*names, *common_names)), None)


def _create_launcher_identity() -> tuple[bytes, bytes]:
    """Create a PEM key and certificate for this run, so that probes under mutual TLS need no client's key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "facejury launcher")])
    validity = now - timedelta(days=1), now + timedelta(days=3650)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *validity)
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key_pem, builder.sign(key, hashes.SHA256()).public_bytes(pem)
