"""Writes an evaluation as HTML, JSON and CSV."""

import base64
import csv
import os
import tempfile
from pathlib import Path

import jinja2

from facejury.audit import fairness, paper, plots
from facejury.audit.evaluation import Evaluation
from facejury.audit.metrics import has_both_labels
from facejury.audit.score_table import UNSCORED, ScoreTable
from facejury.errors import FacejuryError

HTML_FILE, JSON_FILE, CSV_FILE = "report.html", "figures.json", "scores.csv"
_MAX_ROC_CHART_COUNT = 24


def write_report(evaluation: Evaluation, output_directory: Path) -> None:
    """Write the three files. Earlier results are replaced only after all three are complete."""
    table = evaluation.tables[evaluation.report.release]
    html = _render_html(evaluation, table)
    try:
        with tempfile.TemporaryDirectory(dir=output_directory, prefix=".") as temporary_directory:
            json_path, csv_path, html_path = paths = [
                Path(temporary_directory, name) for name in (JSON_FILE, CSV_FILE, HTML_FILE)
            ]
            json_path.write_text(evaluation.report.to_json() + "\n", encoding="ascii")
            _write_scores(table, csv_path)
            html_path.write_text(html, encoding="utf-8", errors="backslashreplace")
            for path in paths:
                path.replace(output_directory / path.name)
    except OSError as error:
        raise FacejuryError(f"Can't write the report to {output_directory}: {error.strerror}.") from error


def _render_html(evaluation: Evaluation, table: ScoreTable) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _format_number, "data_url": _to_data_url}
    calibration = evaluation.report.calibration
    return environment.get_template("report.html.jinja").render(
        vars(evaluation.report),
        thumbnails=evaluation.thumbnails,
        roc_charts=_plot_roc_by_source(table),
        det_chart=plots.plot_det(evaluation.tables) if has_both_labels(table.is_fake) else None,
        reliability_chart=plots.plot_reliability(calibration.bands) if calibration else None,
        paper=paper,
        colors=plots.COLORS,
        max_distinct_values=fairness.MAX_DISTINCT_VALUES,
    )


def _plot_roc_by_source(table: ScoreTable) -> dict[str, bytes]:
    masks = [
        (source, mask) for source, mask in paper.get_source_masks(table).items() if has_both_labels(table.is_fake[mask])
    ]
    score_columns = paper.get_score_columns(table).values()
    return {
        source: plots.plot_roc(table.is_fake[mask], [scores[mask] for scores in score_columns])
        for source, mask in masks[:_MAX_ROC_CHART_COUNT]
    }


def _format_number(value: float | None, format_spec: str = ",.1f") -> str:
    return "\N{EN DASH}" if value is None else format(value, format_spec)


def _to_data_url(content: bytes, media_type: str = "image/svg+xml") -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _write_scores(table: ScoreTable, path: Path) -> None:
    columns = {"score": table.scores, **{f"score_{name}": scores for name, scores in table.detector_scores.items()}}
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "source", "method", "group", "decision", "reasons", *columns])
        for index, sample in enumerate(table.samples):
            label = "fake" if sample.is_fake else "real"
            metadata = map(_escape_formula, (os.fspath(sample.path), label, sample.source, sample.method, sample.group))
            scores = ("" if column[index] == UNSCORED else f"{column[index]:.6f}" for column in columns.values())
            writer.writerow([*metadata, table.decisions[index], " ".join(table.reasons[index]), *scores])


def _escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a cell that a spreadsheet would otherwise evaluate as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell
