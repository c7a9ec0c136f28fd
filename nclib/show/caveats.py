"""What must be said beside some scores: of simulated data, silver pairs, empty blends, older code."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from nclib.data import sources
from nclib.show import titles
from nclib.show.tables import Table
from nclib.show.titles import title_of
from nclib.stages import Stage
from nclib.workbook import Workbook
from nclib.workbook.finetunings import BLENDED
from nclib.workbook.notices import few


def of_scores(workbook: Workbook, task: str, names: Mapping[str, str] | None = None) -> str:
    """Return the sentences on a task's blends and silver pairs. Each begins with a space."""
    stages, text = workbook.scorers(task), ""
    for model, is_kept in titles.blends(stages).items():
        reranker = title_of(model.removesuffix(BLENDED), names)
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


def older_code(*workbooks: Workbook) -> str:
    """Return a sentence on the stages whose code has changed since they ran, or "" if there are none."""
    stages = [stage for workbook in workbooks for stage in workbook.of_older_code()]
    if not stages:
        return ""
    changed = {stage.label: stage.changed_code for stage in stages if stage.changed_code}
    files = few([name for names in changed.values() for name in names])
    return f"Older code made {few(list(changed))}, and what follows from that: {files} changed afterwards."


def with_older_code(table: Table, sentence: str) -> Table:
    return replace(table, note=f"{table.note} {sentence}".strip())


def simulated(workbook: Workbook) -> str:
    if sources.is_simulated(workbook.params.data):
        return " The data is simulated, so these scores say nothing of real notes."
    return " The code histories are simulated." * titles.is_simulated(workbook)


def silver(rows: Iterable[tuple[str, Stage]], names: Mapping[str, str] | None = None) -> str:
    """Return a caption's sentences on the rows that trained on silver pairs, or "" if none did."""
    # The backbone's row of retrieval takes only its vocabulary from the pairs.
    trained = (name for name, stage in rows if stage.is_model_labelled and stage.model != "backbone")
    if not (listed := "; ".join(dict.fromkeys(title_of(name, names) for name in trained))):
        return ""
    return (
        f" These trained on silver pairs, which are model-labelled and not in the paper: {listed}. "
        "The pairs' teacher was calibrated on dev, so dev's scores flatter them."
    )


def figure_2(workbook: Workbook) -> str:
    """Return the lines that go under Figure 2, or "" without silver pairs."""
    if not workbook.silver.is_planned:
        return ""
    recall = "{0.facts[test_recall_at_10]:.2f}".format
    baseline = "".join(
        f"\nThe plain backbone, against the codes' descriptions, has {recall(stage)}."
        for stage in workbook.aligned_space.baseline
    )
    return (
        "Silver pairs are not in the paper. Their codes were found by these descriptions, so the map "
        "after contrastive training is partly circular.\nThis is not: its model finds a test note's set "
        f"of gold codes with a recall@10 of {recall(workbook.notecontrast_8k)}.{baseline}"
    )
