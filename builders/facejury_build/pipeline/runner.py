"""Runs `build_all.py`: selects or builds a release, compiles it, and publishes it."""

from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from facejury._utils.extras import require_extra
from facejury.model_config.engines import EngineBuilder, can_build_engines
from facejury.model_config.repository import Repository
from facejury.release import DEFAULT_RELEASE, Manifest, Release, Target
from facejury_build.cache import Cache
from facejury_build.errors import BuildError
from facejury_build.pipeline.shipping import THIN_RELEASE, open_release, ship_release
from facejury_build.pipeline.staging import stage_repository
from facejury_build.pipeline.store import ReleaseStore
from facejury_build.pipeline.summary import create_metrics_table
from facejury_build.pipeline.targets import compile_cpu, compile_tensorrt
from facejury_build.recipe import NetworkConfig, Recipe

_COMPILERS = {Target.CPU: compile_cpu, Target.TENSORRT: compile_tensorrt}


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """The options of `build_all.py`, which describes each of them."""

    recipe: str
    release_directory: Path | None
    rollback: bool
    data_path: Path | None
    train: bool
    checkpoint_directory: Path | None
    cache_directory: Path
    target: Target
    no_engines: bool
    output_directory: Path
    store_directory: Path
    ship: bool


def select_default_target(no_engines: bool) -> Target:
    return Target.TENSORRT if no_engines or can_build_engines() else Target.CPU


def run_build(options: BuildOptions) -> None:
    # Constructed first, so that a missing TensorRT fails before any training.
    engine_builder = EngineBuilder() if options.target is Target.TENSORRT and not options.no_engines else None
    store = ReleaseStore(options.store_directory)
    new_release = None if options.rollback else _open_or_build_release(options, store)

    with store.lock():  # keeps the repository and the `current` link on the same release
        release = new_release or store.open_previous()
        with stage_repository(options.output_directory) as root:
            _COMPILERS[options.target](release, root)
            if engine_builder:
                engine_builder.install_engines(Repository.open(root))
        if options.rollback:
            store.roll_back()
        else:
            store.publish(release)
        if options.ship:
            ship_release(release)

    Console().print(create_metrics_table(release.manifest), "")
    print(f"Release {release.manifest.name} is now {store.current}")
    print(f"Its {options.target} repository is {options.output_directory}")


def _open_or_build_release(options: BuildOptions, store: ReleaseStore) -> Release:
    """Open `--release`; or else build the recipe if there is data; or else open a release already built from it."""
    if options.release_directory:
        return Release.open(options.release_directory)
    recipe = Recipe.load(options.recipe)
    reusable_releases = (
        [] if options.train else [*store.list_releases(), *filter(Path.exists, [DEFAULT_RELEASE, THIN_RELEASE])]
    )
    if data_path := options.data_path or recipe.data.path:
        with require_extra("build"):
            from facejury_build.pipeline.release_builder import build_release
        cache = Cache(options.cache_directory)
        return build_release(recipe, Path(data_path), cache, reusable_releases, options.checkpoint_directory)

    recipe_digest = recipe.compute_digest()
    for directory in reusable_releases:
        if Manifest.read(directory).recipe_sha256 == recipe_digest:
            return open_release(directory)
    required_options = "--data MANIFEST_OR_DIRECTORY"
    if any(isinstance(config, NetworkConfig) and config.checkpoint for config in recipe.detectors.values()):
        required_options += " and --checkpoints DIR"
    raise BuildError(f"Building {recipe.name} requires labeled images: pass {required_options}.")
