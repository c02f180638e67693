import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from facejury.server.decision_log import DecisionLog
from support.full_disk import limit_file_size


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.fixture
def log(tmp_path, log_path):
    log = DecisionLog(tmp_path)
    log.enable(log_path)
    log.append_record(b"first")
    return log


def test_short_write_leaves_no_partial_line(log, log_path):
    with pytest.raises(OSError), limit_file_size(9):
        log.append_record(b"second")
    log.append_record(b"third")
    assert log_path.read_bytes() == b"first\nthird\n"


def test_partial_line_from_a_crash_does_not_corrupt_the_next_record(log, log_path):
    log_path.write_bytes(b"fir")
    log.append_record(b"second")
    assert log_path.read_bytes() == b"fir\nsecond\n"


def test_log_is_unwritable_from_a_failed_write_until_there_is_space(log, log_path):
    with limit_file_size(9):
        with pytest.raises(OSError):
            log.append_record(b"second")
        with pytest.raises(OSError):
            log.verify_writable()
    log.verify_writable()
    assert log_path.read_bytes() == b"first\n"


def test_full_file_system_is_detected_before_a_write(log, monkeypatch):
    monkeypatch.setattr(os, "fstatvfs", lambda _: SimpleNamespace(f_blocks=100, f_bavail=0, f_bfree=0))
    with pytest.raises(OSError, match="No space"):
        log.verify_writable()


def test_device_that_accepts_no_data_is_unwritable(tmp_path):
    log = DecisionLog(tmp_path)
    log.enable(Path("/dev/full"))
    with pytest.raises(OSError, match="No space"):
        log.verify_writable()


def test_log_can_be_a_pipe(tmp_path):
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor, "rb") as reader, os.fdopen(write_descriptor, "wb"):
        log = DecisionLog(tmp_path)
        log.enable(Path(f"/dev/fd/{write_descriptor}"))
        log.verify_writable()
        log.append_record(b"first")
        assert reader.readline() == b"first\n"
