import pytest

from facejury_build.detectors.registry import create_detector
from facejury_build.errors import BuildError
from facejury_build.recipe import NetworkConfig, Recipe


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        ("vgg", {}, "detectors.x.network: expected one of clip, cnnf, dct"),
        ("cnnf", {"depth": 19}, "detectors.x.options.depth: expected 18 or 50"),
        ("dct", {"side": 8}, "detectors.x.options: unknown key 'side'; expected one of size, floor"),
        ("dct", {"size": 200}, "detectors.x.options: expected sizes that fit"),
    ],
)
def test_invalid_network_config_error_names_key(network, options, message):
    with pytest.raises(BuildError, match=message):
        create_detector("x", NetworkConfig(network=network, options=options), 128)


@pytest.mark.parametrize("recipe_name", ["accurate", "candidates", "default", "distilled", "genuine", "paper"])
def test_networks_of_shipped_recipe_run(recipe_name):
    recipe = Recipe.load(recipe_name)
    assert all(create_detector(name, config, recipe.face_size) for name, config in recipe.detectors.items())
