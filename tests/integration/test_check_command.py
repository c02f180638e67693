"""`facejury check`."""

import json
import os

import pytest

import samples
from facejury import Client, FacejuryError, Timeout
from facejury.cli import main
from support.helpers import FACEJURY, run_process
from support.sockets import reserve_refusing_address


@pytest.fixture
def working_directory(tmp_path, selfie, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "photos/inner").mkdir(parents=True)
    (tmp_path / "photos/inner/loop").symlink_to("..")
    for name, content in {
        "a 自撮り.JPG": selfie,
        "b.jpg": b"",
        "inner/no extension": samples.encode_image(samples.load_coffee(), "PNG"),
        "misnamed.txt": selfie,
        "notes.txt": b"Taken on Monday.",
        ".DS_Store": b"\0",
        "Thumbs.db": b"\0",
    }.items():
        (tmp_path / "photos" / name).write_bytes(content)
    return tmp_path


def assert_single_line_error(capsys, *arguments):
    assert main(["check", "--json", *arguments]) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)


@pytest.mark.parametrize("use_server", [False, True])
def test_json_output_has_one_line_per_photo_in_order(working_directory, request, local, use_server):
    backend = ["--server", request.getfixturevalue("server").address] if use_server else []
    process = run_process(FACEJURY, "check", "photos/b.jpg", "./photos", "--json", *backend)
    names = ["a 自撮り.JPG", "b.jpg", "inner/no extension", "misnamed.txt"]
    sources = ["photos/b.jpg", *(f"./photos/{name}" for name in names)]
    expected = [{"source": source, **json.loads(local.check(source).to_json())} for source in sources]
    assert [json.loads(line) for line in process.stdout.splitlines()] == expected
    assert (process.returncode, process.stderr) == (1, "")


def test_exits_0_when_all_photos_are_accepted(working_directory, local):
    assert local.check("photos/misnamed.txt").accepted
    assert main(["check", "photos/misnamed.txt"]) == 0


@pytest.mark.parametrize("arguments", [["missing.jpg"], ["empty"], [""], ["photos", "--release", "empty"]])
def test_invalid_path_exits_2_with_a_single_line_error(working_directory, capsys, arguments):
    assert_single_line_error(capsys, *arguments)


def test_unavailable_server_exits_2_with_a_single_line_error(working_directory, capsys):
    with reserve_refusing_address() as address:
        assert_single_line_error(capsys, "photos", "--server", address)


def test_read_error_does_not_skip_the_remaining_files(tmp_path, selfie, capsys):
    (tmp_path / "a.jpg").symlink_to("missing")
    (tmp_path / "b.jpg").write_bytes(selfie)
    assert main(["check", "--json", str(tmp_path)]) == 2
    unreadable, readable = map(json.loads, capsys.readouterr().out.splitlines())
    assert (unreadable["decision"], unreadable["sha256"]) == ("unscorable", None)
    assert readable["score"] is not None


@pytest.mark.parametrize("name", ["missing.jpg", "cycle"])
def test_invalid_path_does_not_skip_the_remaining_files(tmp_path, selfie, capsys, name):
    (tmp_path / "cycle").mkdir()
    (tmp_path / "cycle/link.jpg").symlink_to("link.jpg")
    (tmp_path / "b.jpg").write_bytes(selfie)
    assert main(["check", "--json", str(tmp_path / name), str(tmp_path / "b.jpg")]) == 2
    assert [json.loads(line)["score"] is None for line in capsys.readouterr().out.splitlines()] == [True, False]


@pytest.mark.parametrize("error_type", [FacejuryError, Timeout])
def test_failed_check_does_not_skip_the_remaining_files(tmp_path, selfie, capsys, monkeypatch, error_type):
    def raise_error(*arguments, **options):
        raise error_type("The check failed.")

    monkeypatch.setattr(Client, "check_clip", raise_error)
    (tmp_path / "a.mp4").write_bytes(b"\0\0\0\0ftypisom")
    (tmp_path / "b.jpg").write_bytes(selfie)
    assert main(["check", "--json", str(tmp_path)]) == 2
    failed, checked = map(json.loads, capsys.readouterr().out.splitlines())
    assert (failed["decision"], failed["reasons"]) == ("unscorable", ["check_failed"])
    assert checked["score"] is not None


def test_broken_symlink_in_a_directory_exits_2(tmp_path):
    (tmp_path / "link.jpg").symlink_to("missing")
    (tmp_path / "empty.jpg").touch()
    assert main(["check", str(tmp_path)]) == 2


def test_table_escapes_markup_and_control_characters_in_file_names(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("[red]a[bold].jpg", "\x1b[2Jb.jpg", os.fsdecode(b"\xff.jpg")):
        (tmp_path / name).touch()
    assert main(["check", "."]) == 1
    table = capsys.readouterr().out
    assert "[red]a[bold].jpg" in table
    assert "\x1b[2J" not in table
    assert "3 unscorable" in table
