"""Terminal output: tables and progress bars."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from facejury.explanation import Explanation
from facejury.verdict import Decision, Verdict

_COLORS = {Decision.ACCEPT: "green", Decision.REVIEW: "yellow", Decision.REJECT: "red", Decision.UNSCORABLE: "magenta"}
_MIN_WIDTH_FOR_DETECTORS = 100  # a narrower terminal omits the detectors' columns
_FULL_BAR_WIDTH = 40  # characters, for a contribution of 1


def create_progress_bar(total: int | None = None) -> Progress:
    """Create a progress bar on standard error. It is disabled outside a terminal and for a single item."""
    console = Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=Console().is_terminal,
        disable=total == 1 or not console.is_terminal,
    )


def track_progress[Item](items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    with create_progress_bar(total) as progress_bar:
        yield from progress_bar.track(items, total=total, description=description)


def create_table(*headers: str, numeric_columns: Sequence[str] = ()) -> Table:
    """Create a table in which the columns named in `numeric_columns` are right-aligned."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(escape_text(header), justify="right" if header in numeric_columns else "left", overflow="fold")
    return table


def escape_text(text: str) -> Text:
    """Escape the control characters in untrusted `text`, and keep rich from parsing it as markup."""
    return Text("".join(character if character.isprintable() else ascii(character)[1:-1] for character in text))


def show_verdicts(rows: Sequence[tuple[str, Verdict]]) -> None:
    """Print a table of (source, verdict) rows, and a count of each decision."""
    console = Console(highlight=False)
    detectors = list(dict.fromkeys(name for _, verdict in rows for name in verdict.detectors))
    if console.width < _MIN_WIDTH_FOR_DETECTORS:
        detectors = []
    table = create_table("Input", "Decision", "Score", *detectors, "Reasons", numeric_columns=["Score", *detectors])
    for column in table.columns[1:]:
        column.no_wrap = True
    for source, verdict in rows:
        table.add_row(
            escape_text(source),
            _format_decision(verdict.decision),
            _format_score(verdict.score),
            *(Text(_format_score(verdict.detectors.get(name)), "dim") for name in detectors),
            escape_text(", ".join(verdict.reasons)),
        )
    counts = Counter(verdict.decision for _, verdict in rows)
    summary = ", ".join(f"{counts[decision]:,} {decision}" for decision in Decision if counts[decision])
    releases = ", ".join(sorted({verdict.release for _, verdict in rows}))
    console.print(table, "", escape_text(f"{summary}. Release {releases}."), sep="\n")


def show_explanation(source: str, explanation: Explanation, picture_path: str) -> None:
    """Print the verdict and, unless it is unscorable, each detector's contribution."""
    console, verdict = Console(highlight=False), explanation.verdict
    score = "" if verdict.score is None else f", with a score of {verdict.score:.3f}"
    reasons = f" ({', '.join(verdict.reasons)})" if verdict.reasons else ""
    console.print(escape_text(f"{source}: "), _format_decision(verdict.decision), escape_text(score + reasons), sep="")
    if explanation.vote is None:
        return
    table = create_table("", "Score", "Share", "", numeric_columns=["Score", "Share"])
    table.add_row("Baseline", "", _format_score(explanation.baseline), style="dim")
    for name, contribution in sorted(explanation.shares.items(), key=lambda item: -abs(item[1])):
        detector_score = _format_score(verdict.detectors[name])
        table.add_row(escape_text(name), detector_score, f"{contribution:+.3f}", _draw_bar(contribution))
    table.add_row("Forest output", "", _format_score(explanation.vote), style="bold")
    console.print("", table, "", escape_text(f"The heat map is {picture_path}"), sep="\n")


def _draw_bar(contribution: float) -> Text:
    width = round(_FULL_BAR_WIDTH * abs(contribution))
    color, label = ("red", "fake") if contribution > 0 else ("green", "real")
    return Text.assemble(("#" * width, color), f" towards {label}") if width else Text()


def _format_decision(decision: Decision) -> Text:
    return Text(decision, f"bold {_COLORS[decision]}")


def _format_score(score: float | None) -> str:
    return "-" if score is None else f"{score:.3f}"
