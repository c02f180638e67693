"""Start Triton, restart it after a fault, and roll out release changes."""

import argparse
import logging
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING

from facejury._utils.extras import require_extra
from facejury.cli.arguments import parse_count
from facejury.tls import Tls

if TYPE_CHECKING:
    from facejury.server.settings import Settings

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--release", type=Path, metavar="DIR", help="serve this release on the CPU (default: packaged)")
    source.add_argument("--repository", type=Path, metavar="DIR", help="serve this output of build_all.py")
    source.add_argument("--prepare", action="store_true", help="install Triton and its workers' Python, then exit")
    parser.add_argument("--clips", action="store_true", help="also check clips and bursts")
    parser.add_argument("--explanations", action="store_true", help="also explain verdicts")
    parser.add_argument("--max-queue", type=parse_count, metavar="N", help="queued requests per model, 2 to 32")
    parser.add_argument("--decision-log", type=Path, metavar="FILE", help="append each verdict as a line of JSON")
    network = parser.add_argument_group("network")
    network.add_argument("--grpc-port", type=int, default=8001, metavar="N", help="default: 8001; 0 for any free port")
    network.add_argument("--metrics-port", type=int, default=8002, metavar="N", help="/metrics, /health; default: 8002")
    network.add_argument("--host", default="127.0.0.1", metavar="IP", help="default: %(default)s")
    network.add_argument("--trusted-network", action="store_true", help="allow a non-loopback --host without TLS")
    network.add_argument("--metrics-host", metavar="IP", help="default: loopback, or --host on a trusted network")
    network.add_argument(
        "--max-connection-age", type=int, default=30, metavar="SECONDS", help="until clients reconnect; default: 30"
    )
    network.add_argument("--tls-cert", metavar="PEM", help="the server's certificate")
    network.add_argument("--tls-key", metavar="PEM", help="the server's private key")
    network.add_argument("--tls-client-ca", metavar="PEM", help="require client certificates signed by this CA")


def run(options: argparse.Namespace) -> int:
    if options.prepare:
        _prepare_worker_environment()
    else:
        _run_server(options)
    return 0


def _prepare_worker_environment() -> None:
    with require_extra("server"):
        from facejury.server.installation import find_worker_environment

    if environment := find_worker_environment():
        environment.ensure_installed()
        print(f"The worker environment is installed in {environment.prefix}")
    else:
        print("NVIDIA's container needs no worker environment.")


def _run_server(options: argparse.Namespace) -> None:
    with require_extra("server"):
        from facejury.model_config.repository import Repository
        from facejury.release import Release
        from facejury.server.launcher import serve
        from facejury.server.release_source import ReleaseSource

    settings = _create_settings(options)
    path = options.repository or options.release
    source = ReleaseSource(path, Repository.open if options.repository else Release.open) if path else None
    models = source.read_models() if source else Release.open()

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%F %T")
    logging.getLogger("facejury").setLevel(logging.INFO)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, _handle_stop_signal)
    with serve(models, settings) as server:
        if source:
            server.executor.submit(server.rollout.watch_release, source)
        signal.signal(signal.SIGHUP, lambda *_: server.rollout.request_reload())
        print(f"Release {models.manifest.name}, {server.supervisor.repository.target} target. Terms of use:")
        print(*(f"  {line}" for line in models.manifest.format_terms()), sep="\n")
        print(f"Metrics on http://{server.metrics_address}/metrics")
        print(f"Ready for gRPC{' with TLS' if settings.tls else ''} on {server.address}", flush=True)
        while not server.supervisor_task.done():
            time.sleep(0.1)  # a signal delivered to another thread is handled only when the main thread wakes
        server.supervisor_task.result()


def _create_settings(options: argparse.Namespace) -> "Settings":
    from facejury.server.settings import Settings  # imports http.server, which would slow every command's start

    tls = Tls(ca=options.tls_client_ca, cert=options.tls_cert, key=options.tls_key)
    return Settings(
        host=options.host,
        grpc_port=options.grpc_port,
        metrics_host=options.metrics_host,
        metrics_port=options.metrics_port,
        tls=None if tls == Tls() else tls,
        trusted_network=options.trusted_network,
        clips=options.clips,
        explanations=options.explanations,
        max_queue=options.max_queue,
        decision_log=options.decision_log,
        max_connection_age=options.max_connection_age,
    )


def _handle_stop_signal(*_: object) -> None:
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)  # a second signal must not interrupt the cleanup
    raise SystemExit(0)
