"""Acceptance test of a running server: verify its release's reference scores, then its latency budgets with Locust."""

import argparse
import subprocess
import sys
from pathlib import Path

from tritonclient.grpc import service_pb2, service_pb2_grpc

from facejury import Client, FacejuryError, protocol
from facejury.cli import run_command
from facejury.release import Release, Target, generate_probes
from facejury.transports.grpc import open_channel


def detect_target(address: str) -> Target:
    with open_channel(address) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        metadata = stub.ModelMetadata(service_pb2.ModelMetadataRequest(name=protocol.CHECK_FACE.model), timeout=10)
    return Target.TENSORRT if metadata.platform == "ensemble" else Target.CPU


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed to Locust.")
    parser.add_argument("--host", required=True, metavar="HOST:PORT")
    parser.add_argument("--release", metavar="DIR", help="the expected release (default: the packaged one)")
    options, locust_arguments = parser.parse_known_args()

    manifest = Release.open(options.release).manifest
    with Client(options.host, timeout=10) as client:
        verdicts = [client.check_face(probe) for probe in generate_probes(client.face_size)]
    if verdicts[0].release != manifest.name:
        raise FacejuryError(f"{options.host} serves {verdicts[0].release}, not {manifest.name}; set --release.")
    manifest.verify_verdicts(target := detect_target(options.host), verdicts)
    print(f"{options.host} gives the expected scores of {manifest.name}, on the {target} target.", flush=True)
    locust = ["-m", "locust", "-f", str(Path(__file__).with_name("locustfile.py")), "--host", options.host]
    return subprocess.run([sys.executable, *locust, "--headless", "--only-summary", *locust_arguments]).returncode


if __name__ == "__main__":
    sys.exit(run_command(main))
