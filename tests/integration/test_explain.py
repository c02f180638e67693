"""Explanations in the terminal (`facejury explain`) and in the browser (`facejury ui`)."""

import contextlib
import http.client
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import samples
from facejury import Explanation
from facejury.cli import main
from facejury.cli.ui import serve_page
from support.helpers import FACEJURY, http_get

FAKE_PHOTO = samples.encode_image(samples.create_face_swap())


@contextlib.contextmanager
def run_ui_command():
    """Yield the process and the page's URL."""
    with subprocess.Popen([FACEJURY, "ui", "--no-browser"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.terminate()


class TestExplainCommand:
    FILE_NAME = "[red].jpg"  # looks like rich markup

    @pytest.fixture(autouse=True)
    def working_directory(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        Path(self.FILE_NAME).write_bytes(FAKE_PHOTO)

    def test_json_output_is_the_explanation_and_writes_no_file(self, local, tmp_path, capsys):
        assert main(["explain", self.FILE_NAME, "--json"]) == 1
        assert Explanation.from_json(capsys.readouterr().out) == local.explain(FAKE_PHOTO)
        assert len(list(tmp_path.iterdir())) == 1

    def test_table_lists_every_detector(self, release, capsys):
        assert main(["explain", self.FILE_NAME]) == 1
        output = capsys.readouterr().out
        assert all(text in output for text in (self.FILE_NAME, "towards fake", *release.manifest.detectors))

    def test_picture_is_written(self):
        main(["explain", self.FILE_NAME])
        with Image.open("[red].explained.png") as picture:
            assert picture.size == (640, 320)

    def test_output_may_not_overwrite_the_input(self):
        assert main(["explain", self.FILE_NAME, "--output", f"./{self.FILE_NAME}"]) == 2
        assert Path(self.FILE_NAME).read_bytes() == FAKE_PHOTO


@pytest.mark.skipif(not shutil.which("chromium"), reason="requires Chromium (on Debian: apt install chromium)")
class TestPage:
    @pytest.fixture(scope="class")
    @classmethod
    def url(cls):
        with run_ui_command() as (process, url):
            yield url
        assert process.returncode == 0, "facejury ui did not exit cleanly on SIGTERM"

    @pytest.fixture(scope="class")
    @classmethod
    def browser(cls, selfie, tmp_path_factory):
        video_path = tmp_path_factory.mktemp("camera") / "camera.mjpeg"
        video_path.write_bytes(selfie)
        camera_flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={video_path}"]
        expect.set_options(timeout=60_000)
        with sync_playwright() as playwright:
            yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=camera_flags)

    @pytest.fixture
    def page(self, browser, url):
        requested_urls = []
        with browser.new_context(permissions=["camera"]) as context:
            page = context.new_page()
            page.on("request", lambda request: requested_urls.append(request.url))
            page.goto(url)
            yield page
        assert all(requested.startswith((url, "data:")) for requested in requested_urls), requested_urls

    @staticmethod
    def upload_fake_photo(page, name="fake.jpg"):
        page.set_input_files("#file", {"name": name, "mimeType": "image/jpeg", "buffer": FAKE_PHOTO})

    def test_uploaded_photo_shows_its_explanation(self, page, local):
        self.upload_fake_photo(page)
        verdict = local.check(FAKE_PHOTO)
        expect(page.locator("#decision")).to_have_text(verdict.decision)
        expect(page.locator("#result tbody tr")).to_have_count(len(verdict.detectors))
        expect(page.locator("#picture")).to_have_js_property("naturalWidth", 640)

    def test_file_name_is_escaped(self, page):
        self.upload_fake_photo(page, "<b>a.jpg")
        expect(page.locator("#reasons")).to_contain_text("<b>a.jpg")

    def test_dropped_unreadable_file_replaces_the_previous_result(self, page):
        self.upload_fake_photo(page)
        expect(page.locator("#picture")).to_be_visible()
        transfer = page.evaluate_handle("() => new DataTransfer()")
        transfer.evaluate("transfer => { transfer.items.add(new File(['x'], 'x.jpg')); }")
        page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})
        expect(page.locator("#reasons")).to_have_text("x.jpg: unreadable")
        expect(page.locator("#picture")).to_be_hidden()

    def test_webcam_photo_is_scored(self, page):
        page.click("text=Use the webcam")
        page.click("text=Take the photo")
        expect(page.locator("#reasons")).to_contain_text("Webcam")
        expect(page.locator("#score")).to_contain_text("%")


class TestPageServer:
    @pytest.fixture
    def address(self, local):
        with serve_page(local) as url:
            yield url.split("/")[2]

    @pytest.mark.parametrize(
        ("headers", "expected_status"), [({}, 200), ({"Origin": "http://a.test"}, 403), ({"Host": "a.test:80"}, 403)]
    )
    def test_only_same_origin_requests_are_served(self, address, headers, expected_status):
        with contextlib.closing(http.client.HTTPConnection(address)) as connection:
            connection.request("POST", "/check", b"", headers)
            assert connection.getresponse().status == expected_status

    def test_files_outside_the_page_are_not_served(self, address):
        assert http_get(address, "/../client.py")[0] == 404
