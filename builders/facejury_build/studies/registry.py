"""The study registry, and the output of a study's results."""

from types import ModuleType

from rich.console import Console

from facejury._utils.console import create_table, escape_text
from facejury_build.studies import adversarial, families, fusers, inverted, selection, shortcuts, sources
from facejury_build.studies.context import StudyContext

STUDIES: dict[str, ModuleType] = {
    "sources": sources,
    "families": families,
    "shortcuts": shortcuts,
    "fusers": fusers,
    "selection": selection,
    "inverted": inverted,
    "adversarial": adversarial,
}


def run_and_print_study(name: str, context: StudyContext) -> None:
    """Run a study and print its table, with the docstring of its module as the caption."""
    study = STUDIES[name]
    results = study.run_study(context)
    columns = list(next(iter(results.values())))
    table = create_table("", *columns, numeric_columns=columns)
    for label, row in results.items():
        table.add_row(escape_text(label), *("-" if value is None else f"{value:.2f}" for value in row.values()))
    Console().print(escape_text(study.__doc__ or ""), "", table, sep="\n")
