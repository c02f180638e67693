from pathlib import Path

import numpy as np
import pytest

from facejury import InvalidInput
from facejury.audit.dataset import Sample, get_column, read_dataset, split_grouped_folds

MANIFEST = "path,label,source,group,split\nreal/a.jpg,real,cam,1,train\nfake/é.jpg,fake,gan,2,dev\n"


@pytest.fixture
def dataset_directory(tmp_path):
    for name in ("real/a.jpg", "fake/é.jpg"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(name)
    return tmp_path


def read_manifest(dataset_directory, text, encoding="utf-8"):
    (dataset_directory / "manifest.csv").write_bytes(text.encode(encoding))
    return [(row.path.name, row.is_fake, row.source, row.group, row.split) for row in read_dataset(dataset_directory)]


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST,
        "\ufeff" + MANIFEST.replace("\n", "\r\n"),
        MANIFEST.replace(",", ";"),
        MANIFEST.replace(",", "\t"),
        MANIFEST.replace(",", " , "),
        MANIFEST.replace("/", "\\"),
        "Selfies, March\n,,,,\n" + MANIFEST.replace("\n", "\n\n,,,,\n"),
        MANIFEST.replace("path,label", "Path,LABEL")
        .replace(",real", ",Real")
        .replace("dev", "DEV")
        .replace("gan", "GAN"),
        MANIFEST.replace(",real", ",0").replace(",fake", ',"1"'),
    ],
)
def test_manifest_dialects_give_the_same_samples(dataset_directory, text):
    assert read_manifest(dataset_directory, text) == [
        ("a.jpg", False, "cam", "1", "train"),
        ("é.jpg", True, "gan", "2", "dev"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MANIFEST.replace(",fake", ",maybe"), "line 3: the label is 'maybe'"),
        (MANIFEST.replace("gan", "gan,2"), "line 3: there are more cells than columns"),
        (MANIFEST.replace("a.jpg", "b.jpg"), "line 2: there is no file 'real/b.jpg'"),
        (MANIFEST.replace("label", "class"), "no header row"),
        (MANIFEST.replace("source", "Label"), "two columns named 'label'"),
        (MANIFEST + "real/a.jpg,real,cam,3,dev\n", "line 4: .* has another label or split on line 2"),
        ("path,label\n", "contains no photos"),
    ],
)
def test_invalid_manifest_error_names_the_cause(dataset_directory, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_manifest(dataset_directory, text)


def test_non_utf8_manifest_is_rejected(dataset_directory):
    with pytest.raises(InvalidInput, match="UTF-8"):
        read_manifest(dataset_directory, MANIFEST, "cp1252")


@pytest.fixture
def mixed_directory(tmp_path):
    for name in ("Real/a.JPG", "Real/copy.jpg", "Real/Thumbs.db", "Real/list.xlsx", "FAKE/flux/b.png", "README.md"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name[0])
    return tmp_path


def test_label_directories_ignore_case_and_non_image_files(mixed_directory):
    actual = [(sample.path.name, sample.is_fake, sample.source) for sample in read_dataset(mixed_directory)]
    assert actual == [("b.png", True, "flux"), ("a.JPG", False, "all"), ("copy.jpg", False, "all")]


def test_duplicate_files_share_a_group(mixed_directory):
    other, original, duplicate = read_dataset(mixed_directory)
    assert original.group == duplicate.group != other.group


def test_unlabeled_directory_beside_a_labeled_one_is_rejected(dataset_directory):
    (dataset_directory / "fake").rename(dataset_directory / "attacks")
    with pytest.raises(InvalidInput, match="attacks contains photos, but its name is not a label"):
        read_dataset(dataset_directory, unlabeled_are_real=True)


def test_unlabeled_photos_can_be_read_as_real(dataset_directory):
    [sample] = read_dataset(dataset_directory / "real", unlabeled_are_real=True)
    assert not sample.is_fake


def test_column_has_the_values_of_one_field():
    assert get_column([Sample(Path(), False, "a"), Sample(Path(), True, "bc")], "source").tolist() == ["a", "bc"]


def test_empty_label_column_is_boolean():
    assert get_column([], "is_fake").dtype == bool


IS_FAKE, GROUPS = np.arange(300) < 30, np.arange(300) // 6


def test_test_folds_partition_the_rows():
    assert sorted(np.concatenate([test for _, test in split_grouped_folds(IS_FAKE, GROUPS)])) == list(range(300))


def test_folds_are_stratified_by_label():
    assert [IS_FAKE[test].sum() for _, test in split_grouped_folds(IS_FAKE, GROUPS)] == [6] * 5


def test_folds_do_not_divide_groups():
    assert all(set(GROUPS[train]).isdisjoint(GROUPS[test]) for train, test in split_grouped_folds(IS_FAKE, GROUPS))
