"""Start Triton, check a few sample photos over gRPC, print the verdicts, and stop it."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import facejury
import samples
from facejury._utils.console import show_verdicts
from facejury.cli import run_command
from facejury.release import Release
from facejury.server.installation import is_platform_supported
from facejury.server.launcher import serve

FAKE_PHOTO_NAME = "a face swap made by this demo"


def create_photos() -> dict[str, bytes]:
    astronaut = samples.encode_image(samples.load_astronaut())
    return {
        "Eileen Collins": astronaut,
        "Grace Hopper": samples.encode_image(samples.load_admiral()),
        FAKE_PHOTO_NAME: samples.encode_image(samples.create_face_swap()),
        "two people": samples.encode_image(samples.create_two_faces()),
        "a cup of coffee": samples.encode_image(samples.load_coffee()),
        "a truncated JPEG": astronaut[:20_000],
    }


@contextmanager
def open_client() -> Iterator[facejury.Client]:
    """Yield a client of a new Triton server, or an in-process client on a platform that Triton doesn't support."""
    if not is_platform_supported():
        print("Triton requires Linux x86-64, so the same pipeline runs in this process.\n")
        with facejury.Client.local() as client:
            yield client
        return
    print("Starting Triton...", flush=True)
    with serve(Release.open()) as server, facejury.Client(server.address, timeout=10) as client:
        print(f"Checking photos over gRPC, on {server.address}.\n")
        yield client


def main() -> int:
    photos = create_photos()
    with open_client() as client:
        start_time = time.perf_counter()
        verdicts = {name: client.check(photo) for name, photo in photos.items()}
        mean_milliseconds = 1000 * (time.perf_counter() - start_time) / len(photos)
    show_verdicts(list(verdicts.items()))
    if verdicts[FAKE_PHOTO_NAME].accepted:
        print(
            "The fake was accepted. This release is weak on methods that it wasn't trained on: see docs/model-card.md."
        )
    print(f"That took {mean_milliseconds:.0f} ms a photo. Next: .venv/bin/facejury check YOUR_PHOTO")
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
