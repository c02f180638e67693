import json

import pytest

from facejury import Client, InvalidRelease
from facejury.release import DEFAULT_RELEASE, Release


def edit_manifest(directory, edit):
    fields = json.loads((directory / "manifest.json").read_text())
    edit(fields)
    (directory / "manifest.json").write_text(json.dumps(fields))


CORRUPTIONS_BY_MESSAGE = {
    "its hash is not the one": lambda root: (root / "swap.onnx").write_bytes(b"other"),
    "is missing forest.tl": lambda root: (root / "forest.tl").unlink(),
    "is not a release:": lambda root: (root / "manifest.json").unlink(),
    "not a release manifest": lambda root: (root / "manifest.json").write_text("[1,"),
    "format 2.*Upgrade": lambda root: edit_manifest(root, lambda fields: fields.update(format=2, detectors=None)),
    "has been edited": lambda root: edit_manifest(root, lambda fields: fields["thresholds"].update(review=0.999)),
    "invalid at files": lambda root: edit_manifest(root, lambda fields: fields["files"].update({"../outside": "0"})),
}


def test_written_release_reads_back_equal(release, tmp_path):
    release.write(tmp_path)
    assert Release.open(tmp_path) == release


def test_publish_leaves_only_the_release(release, tmp_path):
    release.publish(tmp_path / "published")
    assert [Release.open(directory) for directory in tmp_path.iterdir()] == [release]


@pytest.mark.parametrize("message", CORRUPTIONS_BY_MESSAGE)
def test_corrupt_release_raises_with_the_cause(release, tmp_path, message):
    release.write(tmp_path)
    CORRUPTIONS_BY_MESSAGE[message](tmp_path)
    with pytest.raises(InvalidRelease, match=message):
        Client.local(tmp_path)


def test_default_release_is_under_25_megabytes():
    assert sum(path.stat().st_size for path in DEFAULT_RELEASE.iterdir()) < 25e6


def test_default_release_contains_no_build_paths(release):
    assert not any(b"site-packages" in content for content in release.files.values())
