"""Arguments shared by several commands."""

import argparse
import math
from pathlib import Path

from facejury.client import Client
from facejury.errors import InvalidInput
from facejury.tls import Tls


def add_backend_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that choose between in-process inference and a server."""
    backend = parser.add_mutually_exclusive_group()
    backend.add_argument("--release", metavar="DIR", help="use this release (default: the packaged one)")
    backend.add_argument("--server", metavar="HOST:PORT", help="use this server (default: run in this process)")
    add_connection_arguments(parser, timeout=30)


def add_connection_arguments(parser: argparse.ArgumentParser, timeout: float) -> None:
    group = parser.add_argument_group("server connection")
    group.add_argument("--timeout", type=float, default=timeout, metavar="SECONDS", help="default: %(default)s")
    group.add_argument("--tls", action="store_true", help="use TLS; each option below implies it")
    group.add_argument("--tls-ca", metavar="PEM", help="the CA that signed the server's certificate")
    group.add_argument("--tls-cert", metavar="PEM", help="this client's certificate, for mutual TLS")
    group.add_argument("--tls-key", metavar="PEM", help="the private key of --tls-cert")
    group.add_argument("--tls-server-name", metavar="NAME", help="the certificate's name (default: HOST)")


def open_client(options: argparse.Namespace) -> Client:
    tls = Tls(ca=options.tls_ca, cert=options.tls_cert, key=options.tls_key, server_name=options.tls_server_name)
    use_tls = options.tls or tls != Tls()
    if options.server is not None:
        return Client(options.server, options.timeout, tls=tls if use_tls else None)
    if use_tls:
        raise InvalidInput("The TLS options require --server.")
    return Client.local(options.release)


def add_data_arguments(parser: argparse.ArgumentParser, data_help: str) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help=data_help)
    parser.add_argument("--split", action="append", metavar="NAME", help="use only this split of the manifest")
    parser.add_argument("--release", metavar="DIR", help="default: the packaged release")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="the score cache (default: ~/.cache/facejury)")


def parse_fraction(text: str) -> float:
    """Parse a value in [0, 1), written as `0.05` or `5%`."""
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1:
        raise argparse.ArgumentTypeError(f"expected a fraction such as 0.05 or 5%, got {text!r}")
    return value


def parse_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a non-negative integer, got {text!r}")
    return int(text)
