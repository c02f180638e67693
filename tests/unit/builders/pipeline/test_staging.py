from concurrent.futures import ThreadPoolExecutor

import pytest

from facejury.model_config.repository import CONFIG_FILE, GENERATED_HEADER
from facejury_build.errors import BuildError
from facejury_build.pipeline.staging import stage_repository
from support.helpers import wait_until


def write_model(root, name):
    (root / name).mkdir()
    (root / name / CONFIG_FILE).write_text(GENERATED_HEADER)


def install_model(output_directory, name):
    with stage_repository(output_directory) as root:
        write_model(root, name)


def list_directories(directory):
    return {path.name for path in directory.iterdir() if path.is_dir()}


def test_only_stale_generated_models_are_removed(tmp_path):
    (tmp_path / "another_model").mkdir()
    (tmp_path / "facejury_notes").mkdir()
    install_model(tmp_path, "facejury_old")
    install_model(tmp_path, "facejury_new")
    assert list_directories(tmp_path) == {"another_model", "facejury_notes", "facejury_new"}


def test_user_written_entry_model_is_not_overwritten(tmp_path):
    (tmp_path / "facejury").mkdir()
    (tmp_path / "facejury" / CONFIG_FILE).write_text("user config")
    with pytest.raises(BuildError, match="not a model that facejury wrote"):
        install_model(tmp_path, "facejury")


def test_staging_directory_of_killed_build_is_removed(tmp_path):
    (tmp_path / ".facejury-staging-killed/new").mkdir(parents=True)
    install_model(tmp_path, "facejury")
    assert list_directories(tmp_path) == {"facejury"}


def test_concurrent_build_does_not_remove_active_staging_directory(tmp_path, capsys):
    with ThreadPoolExecutor() as executor:
        with stage_repository(tmp_path) as root:
            second = executor.submit(install_model, tmp_path, "facejury_second")
            wait_until(lambda: second.done() or "Waiting for another build" in capsys.readouterr().err)
            write_model(root, "facejury_first")
        second.result()
    assert list_directories(tmp_path) == {"facejury_second"}
