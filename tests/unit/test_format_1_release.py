"""Never regenerate this fixture: it represents the releases that users have stored."""

import json

from facejury import Client
from facejury.release import Release
from support.helpers import CHECKOUT

RELEASE_DIRECTORY = CHECKOUT / "tests/data/release-format-1"


def test_every_stored_manifest_field_is_preserved():
    stored_fields = json.loads((RELEASE_DIRECTORY / "manifest.json").read_text())
    assert Release.open(RELEASE_DIRECTORY).manifest.model_dump(mode="json").items() >= stored_fields.items()


def test_stored_release_reproduces_its_reference_scores(selfie):
    """Creating a local client verifies the reference scores."""
    assert list(Client.local(RELEASE_DIRECTORY).check(selfie).detectors) == ["dct", "meso"]
