"""What a reader must be told beside the figures of a model that trained on silver pairs."""

from collections.abc import Iterable

from nclib.show.titles import title_of
from nclib.stages import Stage
from nclib.workbook import Workbook


def silver(rows: Iterable[tuple[str, Stage]]) -> str:
    """Return sentences for the end of a caption that name those of its models, or "" if it has none."""
    # The backbone's row of retrieval takes only its vocabulary from the pairs.
    names = (title_of(name) for name, stage in rows if stage.is_model_labelled and stage.model != "backbone")
    if not (listed := "; ".join(dict.fromkeys(names))):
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
