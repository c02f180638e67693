import pytest

from facejury_build.data.splits import read_splits
from facejury_build.errors import BuildError


def write_dataset(directory, fake_group, fake_split):
    for name in ("a.jpg", "b.jpg"):
        (directory / name).write_text(name)
    rows = ["path,label,group,split", "a.jpg,real,1,train", f"b.jpg,fake,{fake_group},{fake_split}"]
    (directory / "manifest.csv").write_text("\n".join(rows))


def test_unknown_split_is_rejected(tmp_path):
    write_dataset(tmp_path, fake_group=2, fake_split="test")
    with pytest.raises(BuildError, match="split 'test'"):
        read_splits(tmp_path, 128)


def test_group_in_two_splits_is_rejected(tmp_path):
    write_dataset(tmp_path, fake_group=1, fake_split="dev")
    with pytest.raises(BuildError, match="also in train"):
        read_splits(tmp_path, 128)
