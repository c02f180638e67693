"""`facejury evaluate` and `facejury calibrate`."""

import csv
import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facejury
import samples
from facejury import Client
from facejury.audit.robustness import PERTURBATIONS
from facejury.cli import main
from facejury.inference.pipeline import InferencePipeline
from facejury.release import Release
from support.helpers import CHECKOUT, run_process

UNSAFE_TEXT = "=<img src=x onerror=alert(1)>$\\frac$"  # a spreadsheet formula, HTML and Matplotlib math at once
RATE_ARGUMENTS = ("--review-rate", "0.25", "--reject-rate", "10%")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """40 real photos, one unreadable real file and 10 fakes, in label directories and also listed in labels.csv."""
    directory, rng = tmp_path_factory.mktemp("dataset"), np.random.default_rng(0)
    rows = [["path", "label", "source", "split", UNSAFE_TEXT]]
    for label, image, count in (("Real", samples.load_admiral(), 40), ("FAKE", samples.create_face_swap(), 10)):
        (directory / label).mkdir()
        for index in range(count):
            pixels = np.asarray(image.reduce(3)) * rng.uniform(0.6, 1) + rng.normal(0, index / 4, (200, 171, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(directory / label / f"{index}.png")
            source, trait = (UNSAFE_TEXT, UNSAFE_TEXT) if index % 2 else ("cam", "a")
            rows.append([f"{label}/{index}.png", label, source, "test", trait])
    (directory / "Real/<b>.jpg").touch()
    with (directory / "labels.csv").open("w") as file:
        csv.writer(file).writerows([*rows, ["Real/<b>.jpg", "real", "cam", "other", ""]])
    return directory


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def run_evaluate(tmp_path_factory, cache_directory):
    """Return a function that runs the command, asserts its exit code and returns its output directory."""

    def run_command(dataset, *arguments, exit_code=0):
        output_directory = tmp_path_factory.mktemp("audit")
        arguments = [dataset, "--output", output_directory, "--cache", cache_directory, "--robustness", 0, *arguments]
        assert main(["evaluate", *map(str, arguments)]) == exit_code
        return output_directory

    return run_command


@pytest.fixture(scope="module")
def run_calibrate(cache_directory):
    return lambda dataset, output_directory, *arguments: main(
        ["calibrate", str(dataset), f"--output={output_directory}", f"--cache={cache_directory}", *arguments]
    )


def read_report(output_directory):
    return json.loads((output_directory / "figures.json").read_text())


def read_scores(output_directory):
    return list(csv.DictReader((output_directory / "scores.csv").read_text().splitlines()))


class TestEvaluate:
    @pytest.fixture(scope="class")
    @classmethod
    def output_directory(cls, run_evaluate, dataset):
        return run_evaluate(dataset, "--robustness", 6)

    def test_scores_match_the_client(self, output_directory, local):
        for row in read_scores(output_directory):
            verdict = local.check(row["path"])
            assert row["decision"] == verdict.decision
            assert float(row["score"] or -1) == pytest.approx(verdict.score or -1, abs=1e-6)

    def test_bpcer_matches_the_decisions(self, output_directory):
        flagged_count = sum(
            row["label"] == "real" and row["decision"] != "accept" for row in read_scores(output_directory)
        )
        assert read_report(output_directory)["errors"]["bpcer"]["value"] == pytest.approx(100 * flagged_count / 41)

    def test_unreadable_photo_is_counted(self, output_directory):
        expected = {"photos": 41, "unscorable": 1, "reasons": {"unreadable": 1}}
        assert read_report(output_directory)["counts"]["genuine"] == expected

    def test_every_detector_subset_is_evaluated(self, output_directory):
        assert len(read_report(output_directory)["combinations"]) == 4  # three pairs, and all three

    def test_perturbations_are_applied(self, output_directory):
        robustness = read_report(output_directory)["robustness"]
        assert list(robustness) == list(PERTURBATIONS)
        assert robustness["Half the size"]["unscorable"] > robustness["Unchanged"]["unscorable"]

    def test_retakes_are_counted_for_each_edit(self, output_directory):
        robustness = read_report(output_directory)["robustness"]
        assert robustness["Masked"]["genuine_retake"] > robustness["Unchanged"]["genuine_retake"]

    def test_fake_counts_once_if_any_edit_is_accepted(self, run_evaluate, selfie, tmp_path):
        (tmp_path / "fake").mkdir()
        (tmp_path / "fake/accepted.jpg").write_bytes(selfie)
        (tmp_path / "fake/unreadable.jpg").write_bytes(b"not a photo")
        report = read_report(run_evaluate(tmp_path, "--robustness", 2))
        assert (report["robustness"]["Masked"]["apcer"], report["apcer_any_edit"]) == (0, 50)

    def test_html_has_no_thumbnails_by_default(self, output_directory):
        assert "image/jpeg" not in (output_directory / "report.html").read_text()

    def test_scores_are_cached_by_content(self, output_directory, run_evaluate, dataset, tmp_path, monkeypatch):
        monkeypatch.setattr(InferencePipeline, "check", lambda *_: pytest.fail("a cached photo was scored again"))
        copy = shutil.copytree(dataset, tmp_path / "copy")
        assert read_report(run_evaluate(copy, "--robustness", 6)) == read_report(output_directory)

    @pytest.mark.parametrize(("label", "undefined_metric"), [("Real", "apcer"), ("FAKE", "bpcer")])
    def test_single_label_gives_null_metrics(self, run_evaluate, dataset, tmp_path, label, undefined_metric):
        shutil.copytree(dataset / label, tmp_path / label)
        report = read_report(run_evaluate(tmp_path, "--min-auc", "0.5", "--robustness", 2, exit_code=1))
        assert report["errors"][undefined_metric]["value"] is report["errors"]["auc"]["value"] is None
        assert "can't measure it" in report["broken_floors"][0]

    def test_split_filters_rows_ignoring_case(self, run_evaluate, dataset):
        report = read_report(run_evaluate(dataset / "labels.csv", "--split", "Test"))
        assert report["counts"]["genuine"]["photos"] == 40

    def test_violated_limit_exits_1(self, run_evaluate, dataset):
        [violation] = read_report(run_evaluate(dataset, "--max-stopped", "1%", exit_code=1))["broken_floors"]
        assert "--max-stopped is 1%" in violation

    def test_satisfied_limit_exits_0(self, run_evaluate, dataset):
        assert read_report(run_evaluate(dataset, "--min-auc", "0"))["broken_floors"] == []


class TestCacheInvalidation:
    """Each test edits a copy of the package, and counts the verdicts that a new process adds to the cache."""

    SCRIPT = """
import sys
from pathlib import Path
from facejury.audit.dataset import Sample
from facejury.audit.robustness import measure_robustness
from facejury.audit.score_cache import Scorer, get_preprocessing_version
from facejury.release import Release

with Scorer(Release.open(sys.argv[1]), Path("cache")) as scorer:
    measure_robustness(scorer, [Sample(Path("photo.jpg"), False)], 1)
print(get_preprocessing_version())
"""

    @classmethod
    def run_audit(cls, directory):
        """Return the preprocessing version and the number of cached verdicts."""
        command = (sys.executable, "-c", cls.SCRIPT, CHECKOUT / "tests/data/release-format-1")
        process = run_process(*command, cwd=directory, env=os.environ | {"PYTHONPATH": str(directory)})
        assert process.returncode == 0, process.stderr
        with closing(sqlite3.connect(directory / "cache/scores.sqlite")) as database:
            return process.stdout, database.execute("SELECT count(*) FROM verdicts").fetchone()[0]

    @pytest.fixture(scope="class")
    @classmethod
    def baseline(cls, tmp_path_factory, selfie):
        directory = tmp_path_factory.mktemp("baseline")
        ignore = shutil.ignore_patterns("default_release")
        shutil.copytree(Path(facejury.__file__).parent, directory / "facejury", ignore=ignore)
        (directory / "photo.jpg").write_bytes(selfie)
        return directory, *cls.run_audit(directory)

    @pytest.mark.parametrize(
        ("source_file", "expected_miss_count", "changes_preprocessing"),
        [
            ("inference/preprocessing.py", 1 + len(PERTURBATIONS), True),
            ("inference/postprocessing.py", 1 + len(PERTURBATIONS), False),
            ("audit/robustness.py", len(PERTURBATIONS), False),
            ("audit/edits.py", len(PERTURBATIONS), False),
            ("audit/plots.py", 0, False),
        ],
    )
    def test_source_edit_invalidates_only_dependent_verdicts(
        self, baseline, tmp_path, source_file, expected_miss_count, changes_preprocessing
    ):
        baseline_directory, baseline_version, baseline_count = baseline
        directory = shutil.copytree(baseline_directory, tmp_path / "edited")
        with (directory / "facejury" / source_file).open("a") as file:
            file.write("EDITED = True\n")
        version, verdict_count = self.run_audit(directory)
        assert verdict_count - baseline_count == expected_miss_count
        assert (version != baseline_version) == changes_preprocessing


class TestCalibrate:
    @pytest.fixture(scope="class")
    @classmethod
    def release_directory(cls, run_calibrate, dataset, tmp_path_factory):
        directory = tmp_path_factory.mktemp("calibrated") / "release"
        assert run_calibrate(dataset / "Real", directory, *RATE_ARGUMENTS) == 0
        return directory

    @pytest.fixture(scope="class")
    @classmethod
    def decisions(cls, release_directory, dataset):
        with Client.local(release_directory) as client:
            return [client.check(path).decision for path in (dataset / "Real").glob("*.png")]

    def test_release_has_the_same_weights_and_a_new_name(self, release_directory, release):
        calibrated = Release.open(release_directory)
        assert calibrated.files == release.files
        assert calibrated.manifest.name != release.manifest.name

    def test_achieved_rates_are_recorded_and_within_the_requested_rates(self, release_directory, decisions):
        achieved = Release.open(release_directory).manifest.figures["calibration"]
        assert achieved["genuine_rejected"] == 100 * decisions.count("reject") / 40 <= 10
        assert 15 <= achieved["genuine_stopped"] == 100 - 100 * decisions.count("accept") / 40 <= 25

    def test_existing_release_is_not_overwritten(self, run_calibrate, release_directory, dataset):
        assert run_calibrate(dataset, release_directory, *RATE_ARGUMENTS) == 2

    def test_comparison_shows_the_new_bpcer_and_the_same_auc(self, run_evaluate, release_directory, dataset, decisions):
        comparison = read_report(run_evaluate(dataset, "--compare", release_directory))["comparison"]
        assert comparison["change"]["auc"]["value"] == 0
        assert comparison["errors"]["bpcer"]["value"] == pytest.approx(100 - 100 * decisions.count("accept") / 41)

    def test_too_few_photos_exits_2_without_output(self, run_calibrate, dataset, tmp_path, capsys):
        assert run_calibrate(dataset, tmp_path / "release") == 2
        assert "at least 300 real faces" in capsys.readouterr().err
        assert not (tmp_path / "release").exists()


class TestReportWithUnsafeText:
    @pytest.fixture(scope="class")
    @classmethod
    def output_directory(cls, run_evaluate, dataset):
        manifest = (dataset / "labels.csv").read_text().replace("Real/0.png,Real", "Real/0.png,fake")
        (dataset / "mislabeled.csv").write_text(manifest)  # so that there is an error to show
        return run_evaluate(dataset / "mislabeled.csv", "--thumbnails", 2, "--robustness", 2)

    @pytest.fixture(scope="class")
    @classmethod
    def browser_events(cls):
        """The URL of each request, and the text of each console message."""
        return []

    @pytest.fixture(scope="class")
    @classmethod
    def page(cls, output_directory, browser_events):
        if not (chromium := shutil.which("chromium")):
            pytest.skip("requires Chromium (on Debian: apt install chromium)")
        from playwright.sync_api import sync_playwright

        with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
            page = browser.new_page()
            page.on("request", lambda request: browser_events.append(request.url))
            page.on("console", lambda message: browser_events.append(message.text))
            page.goto((output_directory / "report.html").as_uri())
            yield page

    def test_csv_escapes_formulas(self, output_directory):
        cells = {cell for row in read_scores(output_directory) for cell in row.values()}
        assert f"'{UNSAFE_TEXT}" in cells
        assert UNSAFE_TEXT not in cells

    def test_page_makes_no_other_requests_and_logs_nothing(self, page, browser_events):
        assert browser_events == [page.url]

    def test_headline_matches_the_json(self, page, output_directory):
        bpcer = read_report(output_directory)["errors"]["bpcer"]["value"]
        assert f"{100 * bpcer:,.0f} are stopped" in page.inner_text(".headlines")

    def test_page_escapes_html(self, page):
        assert UNSAFE_TEXT in page.inner_text("body")

    def test_charts_and_thumbnails_load(self, page):
        assert page.locator(".thumbnails img").count() > 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

    @pytest.mark.parametrize("width", [1280, 360])
    def test_page_does_not_overflow_horizontally(self, page, width):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
