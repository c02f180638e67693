import pytest

import samples
from facejury.release import Release
from support.helpers import CHECKOUT


@pytest.fixture(scope="session")
def small_release_directory():
    return CHECKOUT / "tests/data/release-format-1"


@pytest.fixture(scope="session")
def small_release(small_release_directory):
    """A release that loads faster than the default one."""
    return Release.open(small_release_directory)


@pytest.fixture(scope="session")
def irreproducible_release(small_release):
    """A release with valid hashes, whose first detector's reference scores are off by 0.5."""
    reference = small_release.manifest.expected
    shifted = reference.model_copy(update={"cpu": [[(row[0] + 0.5) % 1, *row[1:]] for row in reference.cpu]})
    return Release(
        small_release.manifest.model_copy(update={"expected": shifted}).with_computed_name(), small_release.files
    )


@pytest.fixture(scope="session")
def slow_photo():
    """A large photo with no face, which face detection searches at every scale."""
    return samples.encode_image(samples.load_coffee().resize((1600, 1200)))
