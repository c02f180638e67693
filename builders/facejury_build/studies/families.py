"""AUC on each fake family, for a small detector trained with one family held out."""

from facejury_build.errors import BuildError
from facejury_build.studies.ablation import train_and_score
from facejury_build.studies.context import ResultRow, ResultTable, StudyContext


def run_study(context: StudyContext) -> ResultTable:
    """Retrain for each family. Holding it out of the forest alone is optimistic: the detectors were trained on it."""
    families = context.fake_families
    if len(families) < 2:
        raise BuildError(f"The families study needs at least 2 fake families in the dev split (got {len(families)}).")
    labels = {None: "with all"} | {family: f"without {family}" for family in families}
    return {label: _evaluate_ablation(context, label, family) for family, label in labels.items()}


def _evaluate_ablation(context: StudyContext, label: str, held_out_family: str | None) -> ResultRow:
    scores = train_and_score(context, label, lambda sample: sample.family == held_out_family)
    return {family: context.compute_family_auc(family, scores) for family in context.fake_families}
