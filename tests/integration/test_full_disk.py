"""`facejury evaluate` when it can't write."""

import pkgutil

import pytest

from facejury.cli import main
from support.full_disk import limit_file_size
from support.helpers import CHECKOUT


@pytest.fixture(scope="module")
def directory(tmp_path_factory, selfie):
    directory = tmp_path_factory.mktemp("evaluation")
    for label in ("real", "fake"):
        (directory / "data" / label).mkdir(parents=True)
        (directory / "data" / label / "photo.jpg").write_bytes(selfie + label.encode())
    return directory


@pytest.mark.parametrize(
    ("function_name", "message"),
    [("report.write_report", "Can't write the report"), ("score_cache.Scorer.score_samples", "score cache")],
)
def test_full_disk_prints_one_line_and_keeps_earlier_results(
    directory, tmp_path, monkeypatch, capsys, function_name, message
):
    target = f"facejury.audit.{function_name}"
    function, output_directory = pkgutil.resolve_name(target), tmp_path / "output"

    def call_with_full_disk(*arguments, **options):
        with limit_file_size(2000):
            return function(*arguments, **options)

    monkeypatch.setattr(target, call_with_full_disk)
    output_directory.mkdir()
    earlier_results = dict.fromkeys(("figures.json", "scores.csv", "report.html"), "earlier")
    for name, content in earlier_results.items():
        (output_directory / name).write_text(content)
    options = {"output": output_directory, "cache": tmp_path, "release": CHECKOUT / "tests/data/release-format-1"}
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert main(["evaluate", str(directory / "data"), "--robustness=0", *flags]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path.name: path.read_text() for path in output_directory.iterdir()} == earlier_results
