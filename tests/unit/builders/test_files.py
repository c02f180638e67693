import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from facejury_build.files import hold_lock, replace_atomically, write_atomically


def test_lock_excludes_contending_holders(tmp_path):
    holders = set()

    def count_holders(index):
        with hold_lock(tmp_path / "lock"):
            holders.add(index)
            time.sleep(0.001)  # lets the other threads run
            holder_count = len(holders)
            holders.remove(index)
        return holder_count

    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(count_holders, range(40))) == {1}


def test_lock_leaves_no_file(tmp_path):
    with hold_lock(tmp_path / "lock"):
        pass
    assert not list(tmp_path.iterdir())


def test_overlapping_writers_use_separate_temporary_files(tmp_path):
    path = tmp_path / "file"
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"outer")
        write_atomically(path, b"inner")
        assert path.read_bytes() == b"inner"
    assert path.read_bytes() == b"outer"


def test_interrupted_write_leaves_only_original_file(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"original")
    with pytest.raises(KeyboardInterrupt), replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"partial")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"original")
