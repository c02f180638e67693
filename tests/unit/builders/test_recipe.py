import hashlib

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from facejury.release import Manifest
from facejury_build.errors import BuildError
from facejury_build.recipe import Recipe, get_provenance
from support.helpers import CHECKOUT

ONNX_DETECTOR = '[detectors.mine]\nonnx = "mine.onnx"\nsize = 64\nactivation = "softmax"\nindex = 1\n'


def load_recipe(directory, text, file_name="My recipe.toml"):
    (directory / file_name).write_text(text, encoding="utf-8")
    return Recipe.load(str(directory / file_name))


def save_model(directory, **save_options):
    weight = numpy_helper.from_array(np.zeros(4, np.float32), "weight")
    model = helper.make_model(helper.make_graph([], "model", [], [], [weight]))
    onnx.save(model, directory / "mine.onnx", **save_options)


@pytest.fixture
def external_data_recipe(tmp_path):
    save_model(tmp_path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return load_recipe(tmp_path, ONNX_DETECTOR)


def test_extends_merges_tables_key_by_key(tmp_path):
    recipe = load_recipe(tmp_path, 'extends = "default"\ndetectors.swap.training.steps = 7\nfloors.auc = 90')
    training = recipe.detectors["swap"].training
    assert (training.steps, training.forgeries.families, recipe.floors.auc) == (7, ["swap"], 90)


def test_extends_adds_and_removes_detectors(tmp_path):
    recipe = load_recipe(tmp_path, f'extends = "default"\ndetectors.swap = false\n{ONNX_DETECTOR}')
    assert list(recipe.detectors) == ["synthesis", "texture", "mine"]


def test_recipe_that_removes_the_former_dct_detector_still_opens(tmp_path):
    recipe = load_recipe(tmp_path, 'extends = "default"\ndetectors.dct = false')
    assert recipe.detectors == Recipe.load("default").detectors


def test_recipe_that_adjusts_the_former_dct_detector_keeps_its_other_settings(tmp_path):
    dct = load_recipe(tmp_path, 'extends = "default"\ndetectors.dct.training.steps = 7').detectors["dct"]
    assert (dct.network, dct.training.steps, dct.training.weight_decay) == ("dct", 7, 5.0)


def test_teacher_can_be_a_detector_too(tmp_path):
    detectors = load_recipe(tmp_path, 'extends = "distilled"\ndetectors.clip = "teacher"').detectors
    assert detectors["clip"] == detectors["swap"].teacher


def test_detector_can_opt_out_of_the_teacher(tmp_path):
    assert (
        load_recipe(tmp_path, 'extends = "distilled"\ndetectors.swap.teacher = false').detectors["swap"].teacher is None
    )


def test_name_defaults_to_sanitized_file_name(tmp_path):
    assert load_recipe(tmp_path, 'extends = "default"').name == "My-recipe"


def test_byte_order_mark_is_ignored(tmp_path):
    assert "swap" in load_recipe(tmp_path, '\ufeffextends = "default"').detectors


def test_paths_are_relative_to_recipe_file(tmp_path):
    assert load_recipe(tmp_path, ONNX_DETECTOR).detectors["mine"].onnx == str(tmp_path / "mine.onnx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("face_sise = 96", "unknown key 'face_sise'; expected one of .*face_size"),
        ('face_size = "big"', r"face_size: expected a valid integer \(got 'big'\)"),
        ("format = 2", "format: expected 1"),
        ("thresholds.review_rate = 10", "thresholds.review_rate: expected less than 1"),
        ("thresholds.reject_rate = 0.5", "thresholds: expected reject_rate to be no more"),
        ("detectors.swap.training.epochs = 3", "detectors.swap.training: unknown key 'epochs'; expected one of steps"),
        ('fusion.forest = "big"', "fusion.forest: expected 'search' or 'paper'"),
        (
            ONNX_DETECTOR.replace("softmax", "relu"),
            "detectors.mine.activation: expected 'none', 'sigmoid' or 'softmax'",
        ),
        (ONNX_DETECTOR.replace("size = 64", ""), "detectors.mine.size: Field required"),
        ('[detectors."../up"]\nnetwork = "dct"', r"detectors\.\.\./up: String should match"),
        ("= 3", "is not TOML.*line 2"),
    ],
)
def test_validation_error_names_key_and_expected_value(tmp_path, text, message):
    with pytest.raises(BuildError, match=message):
        load_recipe(tmp_path, f'extends = "default"\n{text}')


def test_unknown_recipe_error_lists_shipped_recipes():
    with pytest.raises(
        BuildError, match="expected accurate, candidates, default, distilled, genuine, paper, or a TOML file"
    ):
        Recipe.load("defualt")


def test_circular_extends_is_rejected(tmp_path):
    with pytest.raises(BuildError, match="extends itself"):
        load_recipe(tmp_path, 'extends = "a.toml"', "a.toml")


def test_default_recipe_digest_matches_shipped_release():
    manifest = Manifest.read(CHECKOUT / "client/facejury/default_release")
    assert Recipe.load("default").compute_digest() == manifest.recipe_sha256


def test_digest_of_recipe_with_onnx_file_is_stable(tmp_path):
    (tmp_path / "mine.onnx").write_bytes(onnx.ModelProto(ir_version=10).SerializeToString())
    assert load_recipe(tmp_path, ONNX_DETECTOR).compute_digest()[:16] == "4b2510b863115990"


def test_provenance_of_self_contained_model_is_its_file_hash(tmp_path):
    save_model(tmp_path)
    provenance = get_provenance(load_recipe(tmp_path, ONNX_DETECTOR).detectors["mine"])
    assert provenance["onnx"] == hashlib.sha256((tmp_path / "mine.onnx").read_bytes()).hexdigest()


def test_recipe_digest_covers_external_weights(external_data_recipe, tmp_path):
    original_digest = external_data_recipe.compute_digest()
    np.ones(4, np.float32).tofile(tmp_path / "weights.bin")
    assert external_data_recipe.compute_digest() != original_digest


def test_missing_external_weights_are_reported(external_data_recipe, tmp_path):
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(BuildError, match=r"Can't read the external data of the ONNX file .*weights\.bin"):
        external_data_recipe.compute_digest()
