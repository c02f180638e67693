"""The table of metrics that a build prints."""

from rich.table import Table

from facejury._utils.console import create_table, escape_text
from facejury.release import Manifest


def create_metrics_table(manifest: Manifest) -> Table:
    """Tabulate `manifest.figures`, with one column for each split."""
    split_names, split_metrics = list(manifest.figures), manifest.figures.values()
    table = create_table("In percent", *split_names, numeric_columns=split_names)

    def add_row(label: str, key: str, subkey: str | None = None) -> None:
        values = [metrics.get(key) if subkey is None else metrics.get(key, {}).get(subkey) for metrics in split_metrics]
        table.add_row(escape_text(label), *("-" if value is None else f"{value:.1f}" for value in values))

    add_row("AUC of the forest", "auc")
    for source in dict.fromkeys(source for metrics in split_metrics for source in metrics.get("auc_by_source", ())):
        add_row(f"  on {source}", "auc_by_source", source)
    for name in manifest.detectors:
        add_row(f"AUC of {name}", "auc_by_detector", name)
    add_row("Real faces stopped", "genuine_stopped")
    add_row("Real faces rejected", "genuine_rejected")
    add_row("Fakes accepted", "forgeries_accepted")
    return table
