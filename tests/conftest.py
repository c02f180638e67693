"""Fixtures shared by the unit and integration tests. Heavy imports are local, so that unit tests start quickly."""

import pytest

import facejury
import samples
from facejury.release import Release
from support.helpers import CHECKOUT


@pytest.fixture(scope="session")
def shared():
    """The directory with the corpus and the upstream checkpoints."""
    directory = CHECKOUT.parent / "shared"
    if not (directory / "corpus").exists():
        pytest.skip("requires the corpus and the upstream checkpoints in ../shared")
    return directory


@pytest.fixture(scope="session")
def release():
    return Release.open()


@pytest.fixture(scope="session")
def face_detector():
    from facejury.inference.face_detection import FaceDetector

    return FaceDetector()


@pytest.fixture(scope="session")
def local():
    """An in-process client with the default release."""
    with facejury.Client.local() as client:
        yield client


@pytest.fixture(scope="session")
def server(release):
    """A Triton server with the default release and settings."""
    from facejury.server.launcher import serve

    with serve(release) as running_server:
        yield running_server


@pytest.fixture(scope="session")
def remote(server):
    """A gRPC client of `server`."""
    with facejury.Client(server.address, timeout=60) as client:
        yield client


@pytest.fixture(scope="session")
def selfie():
    """A JPEG with one real face."""
    return samples.encode_image(samples.load_astronaut())


@pytest.fixture(scope="session")
def photos(selfie):
    """A mix of scorable and unscorable files."""
    images = (samples.load_admiral(), samples.load_coffee(), samples.create_face_swap(), samples.create_two_faces())
    return [selfie, b"", *map(samples.encode_image, images), selfie[:9000], selfie + b"\0\0\0"]


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A directory with a synthetic dataset, its recipes, and a release built from them."""
    from support import synthetic_dataset

    return synthetic_dataset.create_dataset(tmp_path_factory.mktemp("toy"))
