"""The built wheel, away from the checkout, and installations that lack extras."""

import json
import os
import sys
import zipfile

import pytest
from uv import find_uv_bin

from facejury.cli import main
from support.helpers import CHECKOUT, run_process


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    """The unpacked wheel."""
    directory = tmp_path_factory.mktemp("wheel")
    result = run_process(find_uv_bin(), "build", "--wheel", "--python", sys.executable, "-o", directory, CHECKOUT)
    assert result.returncode == 0, result.stderr
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(directory / "site")
    return directory / "site"


@pytest.mark.parametrize(
    "path",
    [
        "facejury/py.typed",
        "facejury/cli/ui/page.js",
        "facejury/inference/yunet/LICENSE",
        "facejury_build/recipes/default.toml",
    ],
)
def test_wheel_contains_data_file(site_directory, path):
    assert (site_directory / path).exists()


def test_wheel_checks_a_photo(site_directory, local, selfie, tmp_path):
    (tmp_path / "selfie.jpg").write_bytes(selfie)
    source = f"from facejury import cli; assert cli.__file__.startswith({str(site_directory)!r}); cli.main()"
    environment = os.environ | {"PYTHONPATH": str(site_directory)}
    result = run_process(sys.executable, "-c", source, "check", "selfie.jpg", "--json", cwd=tmp_path, env=environment)
    assert json.loads(result.stdout)["score"] == local.check(selfie).score


def test_doctor_verifies_the_default_release(release, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert main(["doctor"]) == 0
    assert f"{release.manifest.name} reproduces its reference scores" in capsys.readouterr().out


def test_doctor_names_the_extras_of_missing_modules():
    hide_modules = "import sys; sys.modules.update(dict.fromkeys(['PIL', 'av', 'pydantic', 'threadpoolctl', 'torch']))"
    source = f"{hide_modules}; import facejury.cli; facejury.cli.main(['doctor'])"
    result = run_process(sys.executable, "-c", source, env=os.environ | {"COLUMNS": "200"})
    assert not result.stderr
    for extra in ("local", "build"):
        assert f"pip install 'facejury[{extra}]'" in result.stdout
