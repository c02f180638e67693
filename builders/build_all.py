"""Build a recipe into a release, and compile that release into a Triton model repository."""

import argparse
import sys
from pathlib import Path

try:
    from facejury.cli import run_command
    from facejury.release import Target
    from facejury_build.pipeline.runner import BuildOptions, run_build, select_default_target
except ModuleNotFoundError as error:
    sys.exit(f"facejury: This needs {error.name}. In the facejury checkout, run: pip install '.[build]'")

_CHECKOUT = Path(__file__).resolve().parents[1]
_DEFAULT_OUTPUTS = {Target.TENSORRT: _CHECKOUT / "model_repository", Target.CPU: _CHECKOUT / "build/cpu_repository"}


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)

    selection = parser.add_argument_group("selecting a release").add_mutually_exclusive_group()
    selection.add_argument(
        "--recipe",
        default="default",
        metavar="NAME_OR_FILE",
        help="a shipped recipe, such as accurate, or a file",
    )
    selection.add_argument("--release", type=Path, metavar="DIR", help="compile an existing release")
    selection.add_argument("--rollback", action="store_true", help="return to the release before the current one")

    fitting = parser.add_argument_group("building a recipe")
    fitting.add_argument("--data", type=Path, metavar="PATH", help="a manifest, or a directory with real/ and fake/")
    fitting.add_argument("--train", action="store_true", help="train on this data, and reuse no release's weights")
    fitting.add_argument("--checkpoints", type=Path, metavar="DIR", help="the directory of upstream checkpoints")
    fitting.add_argument(
        "--cache", type=Path, default=_CHECKOUT / "build/cache", metavar="DIR", help="for training runs and scores"
    )

    output = parser.add_argument_group("output")
    output.add_argument("--target", choices=[*map(str, Target)], help="default: tensorrt if TensorRT is installed")
    output.add_argument("--no-engines", action="store_true", help="leave the engines for the container to compile")
    output.add_argument("--output", type=Path, metavar="DIR", help="the Triton repository to write")
    output.add_argument(
        "--releases", type=Path, default=_CHECKOUT / "releases", metavar="DIR", help="the release store"
    )
    output.add_argument(
        "--ship", action="store_true", help="also store it in the package, as the default or accurate release"
    )
    return parser


def parse_options(argv: list[str] | None = None) -> BuildOptions:
    parser = create_parser()
    arguments = parser.parse_args(argv)
    if (arguments.release or arguments.rollback) and (arguments.data or arguments.train):
        parser.error("--data and --train build a recipe, and can't be combined with --release or --rollback")
    target = Target(arguments.target or select_default_target(arguments.no_engines))
    return BuildOptions(
        recipe=arguments.recipe,
        release_directory=arguments.release,
        rollback=arguments.rollback,
        data_path=arguments.data,
        train=arguments.train,
        checkpoint_directory=arguments.checkpoints,
        cache_directory=arguments.cache,
        target=target,
        no_engines=arguments.no_engines,
        output_directory=arguments.output or _DEFAULT_OUTPUTS[target],
        store_directory=arguments.releases,
        ship=arguments.ship,
    )


def main(argv: list[str] | None = None) -> int:
    run_build(parse_options(argv))
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
