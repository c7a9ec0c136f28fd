"""What must be said beside some scores: of simulated data, silver pairs, empty blends, older code."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from nclib.data import audit
from nclib.report import titles
from nclib.report.tables import Table
from nclib.report.titles import title_of
from nclib.workbook.description import Run
from nclib.workbook.model import Model
from nclib.workbook.notices import few
from nclib.workbook.stage import Stage


def of_scores(run: Run, task: str, names: Mapping[str, str] | None = None) -> str:
    """Return the sentences on a task's blends and silver pairs. Each begins with a space."""
    stages = run.scorers(task)
    text = ""
    for model, is_kept in titles.blends(stages).items():
        reranker = title_of(replace(model, blended=False), names)
        if not any(is_kept):
            text += f" Blending {reranker} with the retriever did not raise dev's MAP, so it has no row."
        elif not all(is_kept):
            text += (
                f" {reranker} has a weight in its blend under {sum(is_kept)} of {len(is_kept)} seeds; "
                "under the others the blend is the retriever alone."
            )
    empty = titles.empty_blends(stages)
    shown = ((stage.model, stage) for stage in stages if stage.model not in empty)
    return text + silver(shown, names)


def older_code(*runs: Run) -> str:
    """Return a sentence on the stages whose code has changed since they ran, or "" if there are none."""
    stages = [stage for run in runs for stage in run.of_older_code()]
    if not stages:
        return ""
    changed = {stage.label: stage.changed_code for stage in stages if stage.changed_code}
    files = few([name for names in changed.values() for name in names])
    return f"Older code made {few(list(changed))}, and what follows from that: {files} changed afterwards."


def with_older_code(table: Table, sentence: str) -> Table:
    return replace(table, note=f"{table.note} {sentence}".strip())


def simulated(run: Run) -> str:
    if run.source.is_simulated:
        return " The data is simulated, so these scores say nothing of real notes."
    if titles.is_simulated(run):
        return " The code histories are simulated."
    return ""


def silver(rows: Iterable[tuple[Model, Stage]], names: Mapping[str, str] | None = None) -> str:
    """Return a caption's sentences on the rows that trained on silver pairs, or "" if none did."""
    # The backbone's row of retrieval takes only its vocabulary from the pairs.
    trained = (name for name, stage in rows if stage.is_model_labelled and stage.kind != "backbone_retrieval")
    if not (listed := "; ".join(dict.fromkeys(title_of(name, names) for name in trained))):
        return ""
    return (
        f" These trained on silver pairs, which are model-labelled and not in the paper: {listed}. "
        "The pairs' teacher was calibrated on dev, so dev's scores flatter them."
    )


def figure_2(run: Run) -> str:
    """Return the lines that go under Figure 2, or "" without silver pairs."""
    if not run.has("silver_pairs"):
        return ""
    text = (
        "Silver pairs are not in the paper. Their codes were found by these descriptions, so the map "
        "after contrastive training is partly circular.\nThis is not: its model finds a test note's set "
        f"of gold codes with a recall@10 of {run.notecontrast_8k.facts['test_recall_at_10']:.2f}."
    )
    if run.has("backbone_retrieval"):
        recall = run.stage("backbone_retrieval").facts["test_recall_at_10"]
        text += f"\nThe plain backbone, against the codes' descriptions, has {recall:.2f}."
    return text


def audit_counts(run: Run) -> dict[str, int]:
    """Return the counts of the leakage audit, with those of the silver pairs once they are made."""
    return run.audit.facts | (run.silver_pairs.facts["audit"] if run.is_done("silver_pairs") else {})


def leaks(run: Run) -> list[str]:
    """Describe the leaks that the audit found, and those that no audit could find."""
    return audit.warnings(run.audit.facts) + run.source.warnings
