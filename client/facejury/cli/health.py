"""Exit with status 0 if a server completes an inference on a photo and on a crop."""

import argparse

from facejury.cli.arguments import add_connection_arguments, open_client
from facejury.server.probe import HEALTH_REQUEST_ID, send_crop_probe, send_photo_probe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--server", default="127.0.0.1:8001", metavar="HOST:PORT", help="default: %(default)s")
    add_connection_arguments(parser, timeout=2)


def run(options: argparse.Namespace) -> int:
    with open_client(options) as client:
        send_photo_probe(client, HEALTH_REQUEST_ID)
        verdict = send_crop_probe(client, HEALTH_REQUEST_ID)
    print(f"{options.server} is serving release {verdict.release}.")
    return 0
