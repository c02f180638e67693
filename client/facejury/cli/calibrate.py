"""Write a new release with thresholds for your own cameras, from real photos alone."""

import argparse
from pathlib import Path

from facejury._utils.extras import require_extra
from facejury._utils.files import get_cache_directory
from facejury.cli.arguments import add_data_arguments, parse_fraction
from facejury.errors import InvalidInput


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser, "a directory of real photos, or a labeled dataset whose fakes are ignored")
    parser.add_argument(
        "--review-rate", type=parse_fraction, default=0.1, metavar="R", help="real photos to stop (default: 10%%)"
    )
    parser.add_argument(
        "--reject-rate", type=parse_fraction, default=0.01, metavar="R", help="real photos to reject (default: 1%%)"
    )
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="a new directory for the release")


def run(options: argparse.Namespace) -> int:
    with require_extra("audit"):
        from facejury.audit.dataset import filter_splits, read_dataset
        from facejury.audit.recalibration import recalibrate_release
        from facejury.audit.score_cache import Scorer
        from facejury.release import Release

    if not 0 < options.reject_rate <= options.review_rate:
        raise InvalidInput("--reject-rate must be greater than 0, and at most --review-rate.")
    if options.output.exists() and any(options.output.iterdir()):
        raise InvalidInput(f"--output {options.output} is not empty, and a release is never overwritten.")
    release = Release.open(options.release)
    samples = filter_splits(read_dataset(options.data, unlabeled_are_real=True), options.split)
    with Scorer(release, options.cache or get_cache_directory()) as scorer:
        table = scorer.score_samples([sample for sample in samples if not sample.is_fake])
    calibrated = recalibrate_release(release, table.scores[table.is_scorable], options.review_rate, options.reject_rate)
    calibrated.publish(options.output)

    achieved = calibrated.manifest.figures["calibration"]
    old, new = release.manifest.thresholds, calibrated.manifest.thresholds
    print(
        f"Release {calibrated.manifest.name} is in {options.output}. On {achieved['genuine']:,} real faces:\n"
        f"  review moves from {old.review:.3f} to {new.review:.3f}, "
        f"and {achieved['genuine_stopped']:.2f}% are stopped (requested: {100 * options.review_rate:g}%)\n"
        f"  reject moves from {old.reject:.3f} to {new.reject:.3f}, "
        f"and {achieved['genuine_rejected']:.2f}% are rejected (requested: {100 * options.reject_rate:g}%)"
    )
    if unscorable_count := int((~table.is_scorable).sum()):
        print(f"Another {unscorable_count:,} photos were unscorable, and are stopped at any threshold.")
    print("A higher threshold accepts more fakes: measure how many with facejury evaluate.")
    return 0
