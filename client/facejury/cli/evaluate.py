"""Audit a release on labeled photos. Exits 1 if a limit is violated."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

from facejury._utils.console import create_table
from facejury._utils.extras import require_extra
from facejury._utils.files import get_cache_directory
from facejury.cli.arguments import add_data_arguments, parse_count, parse_fraction

if TYPE_CHECKING:
    from facejury.audit.results import AuditReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser, "a CSV manifest, or a directory with real/ and fake/")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="where to write the report")
    parser.add_argument("--compare", metavar="DIR", help="a second release to compare with the first")
    parser.add_argument(
        "--attack-rate", type=parse_fraction, default=0.001, metavar="R", help="logins that are fake (default: 0.1%%)"
    )
    parser.add_argument(
        "--robustness", type=parse_count, default=400, metavar="N", help="photos to perturb (default: %(default)s)"
    )
    parser.add_argument(
        "--thumbnails", type=parse_count, default=0, metavar="N", help="show the N worst errors of each type"
    )
    limits = parser.add_argument_group("limits")
    limits.add_argument("--min-auc", type=parse_fraction, metavar="R", help="such as 0.95 or 95%%")
    limits.add_argument("--max-stopped", type=parse_fraction, metavar="R", help="real photos not accepted (BPCER)")
    limits.add_argument("--max-accepted", type=parse_fraction, metavar="R", help="fakes accepted (APCER)")


def run(options: argparse.Namespace) -> int:
    with require_extra("audit"):
        from facejury.audit.dataset import filter_splits, read_dataset
        from facejury.audit.evaluation import EvaluationSettings, MetricLimits, evaluate_release
        from facejury.audit.report import HTML_FILE, write_report
        from facejury.release import Release

    settings = EvaluationSettings(
        cache_directory=options.cache or get_cache_directory(),
        attack_rate=options.attack_rate,
        robustness_sample_count=options.robustness,
        thumbnail_count=options.thumbnails,
        limits=MetricLimits(min_auc=options.min_auc, max_bpcer=options.max_stopped, max_apcer=options.max_accepted),
    )
    release = Release.open(options.release)
    compared_release = Release.open(options.compare) if options.compare else None
    samples = filter_splits(read_dataset(options.data), options.split)
    options.output.mkdir(parents=True, exist_ok=True)  # before scoring, so that an invalid path fails fast
    evaluation = evaluate_release(release, samples, settings, compared_release)
    write_report(evaluation, options.output)
    _print_summary(evaluation.report)
    print(f"The report is {options.output / HTML_FILE}")
    return int(bool(evaluation.report.broken_floors))


def _print_summary(report: "AuditReport") -> None:
    real, fake, error_rates = report.counts.genuine, report.counts.forged, report.errors
    print(
        f"Release {report.release}, on {real.photos:,} real photos and {fake.photos:,} fakes "
        f"({real.unscorable + fake.unscorable:,} unscorable):"
    )
    if error_rates.bpcer.value is not None:
        print(f"  of 10,000 real logins, {100 * error_rates.bpcer.value:,.0f} are stopped")
    if error_rates.apcer.value is not None:
        print(f"  of 100 fakes, {error_rates.apcer.value:.1f} are accepted")
    if error_rates.auc.value is not None:
        print(f"  the AUC is {error_rates.auc.value:.1f}%")
    if report.robustness:
        Console().print("", _create_edit_table(report), "", sep="\n")
    if report.apcer_any_edit is not None:
        print(f"Of 100 fakes, {report.apcer_any_edit:.1f} are accepted after at least one edit.")
    for violation in report.broken_floors:
        print(violation)


def _create_edit_table(report: "AuditReport") -> Table:
    headers = ("Fakes accepted", "Real stopped", "Real rejected", "Real retakes")
    table = create_table("Edit, in percent", *headers, numeric_columns=headers)
    for edit, result in report.robustness.items():
        rates = (result.apcer, result.bpcer, result.genuine_rejected, result.genuine_retake)
        table.add_row(edit, *("-" if rate is None else f"{rate:.1f}" for rate in rates))
    return table
