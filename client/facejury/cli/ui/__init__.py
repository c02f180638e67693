"""Serve a web page on loopback, to check photos, clips and the webcam."""

import argparse
import signal
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager

from facejury.cli.arguments import add_backend_arguments, open_client
from facejury.client import Client


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=0, metavar="N", help="default: any free port")
    parser.add_argument("--no-browser", action="store_true", help="print the URL without opening it")
    add_backend_arguments(parser)


def run(options: argparse.Namespace) -> int:
    stop_requested = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_requested.set())
    with open_client(options) as client, serve_page(client, options.port) as url:
        print(f"Photos are not stored. Ctrl-C stops the page at {url}", flush=True)
        if not options.no_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        while not stop_requested.is_set():  # wait() holds a lock that the signal handler needs
            time.sleep(0.1)
    return 0


@contextmanager
def serve_page(client: Client, port: int = 0) -> Iterator[str]:
    """Serve the page on loopback in a background thread, and yield its URL."""
    from facejury._utils.http_server import LOOPBACK, serve_http  # imported here to keep other commands' startup fast
    from facejury.cli.ui.handler import create_handler

    with serve_http(LOOPBACK, port, create_handler(client)) as address:
        yield f"http://{address}/"
