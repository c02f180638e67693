"""Run one of the studies in docs/studies.md on a release, and print its table."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from facejury._utils.extras import require_extra
from facejury.cli import run_command

BUILD_DIRECTORY = Path(__file__).resolve().parents[1] / "build"


def create_parser(study_names: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=list(study_names))
    parser.add_argument(
        "--data", type=Path, required=True, metavar="PATH", help="a manifest, or a directory with real/ and fake/"
    )
    parser.add_argument("--release", metavar="DIR", help="the release to study (default: the packaged release)")
    parser.add_argument(
        "--output", type=Path, default=BUILD_DIRECTORY / "studies", metavar="DIR", help="the directory for plots"
    )
    parser.add_argument(
        "--cache", type=Path, default=BUILD_DIRECTORY / "cache", metavar="DIR", help="the checkpoint and score cache"
    )
    return parser


def main(arguments: list[str] | None = None) -> int:
    with require_extra("build"):
        from facejury.release import Release
        from facejury_build.cache import Cache
        from facejury_build.studies.context import StudyContext
        from facejury_build.studies.registry import STUDIES, run_and_print_study

    options = create_parser(STUDIES).parse_args(arguments)
    context = StudyContext.load(Release.open(options.release), options.data, Cache(options.cache), options.output)
    run_and_print_study(options.study, context)
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
