import shutil

import pytest

from facejury.release import Release
from facejury_build.errors import BuildError
from facejury_build.pipeline.store import ReleaseStore
from support.helpers import CHECKOUT


@pytest.fixture(scope="module")
def releases():
    release = Release.open(CHECKOUT / "tests/data/release-format-1")
    return [
        Release(release.manifest.model_copy(update={"recipe": name}).with_computed_name(), release.files)
        for name in "abc"
    ]


@pytest.fixture
def store(tmp_path, releases):
    """A store in which the releases of recipes a, b and c were published, in that order."""
    store = ReleaseStore(tmp_path)
    for release in releases:
        store.publish(release)
    return store


def list_recipe_names(store):
    return [directory.name.partition("-")[0] for directory in store.list_releases()]


def test_releases_are_listed_newest_first(store):
    assert list_recipe_names(store) == ["c", "b", "a"]


def test_rollback_makes_previous_release_current(store, releases):
    assert store.open_previous() == releases[1]
    store.roll_back()
    assert (Release.open(store.current), list_recipe_names(store)) == (releases[1], ["b", "a"])


def test_rollback_without_predecessor_is_rejected(tmp_path):
    with pytest.raises(BuildError, match="no earlier release"):
        ReleaseStore(tmp_path).roll_back()


@pytest.mark.parametrize(("deleted_index", "expected"), [(0, ["c", "b"]), (2, ["b", "a"])])
def test_deleted_release_is_not_listed(store, releases, deleted_index, expected):
    shutil.rmtree(store.directory / releases[deleted_index].manifest.name)
    assert list_recipe_names(store) == expected


@pytest.mark.parametrize("method", [ReleaseStore.open_previous, ReleaseStore.roll_back])
def test_rollback_to_deleted_release_names_it_and_changes_nothing(store, releases, method):
    deleted_name = releases[1].manifest.name
    shutil.rmtree(store.directory / deleted_name)
    with pytest.raises(BuildError, match=f"Can't roll back to {deleted_name}: it was deleted.*--release"):
        method(store)
    assert Release.open(store.current) == releases[2]
