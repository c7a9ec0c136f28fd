"""What a notebook shows of one seed's fine-tunings."""

from collections.abc import Iterator, Sequence

import pandas as pd
from matplotlib.figure import Figure

from nclib.report import figures
from nclib.workbook import grids
from nclib.workbook.stage import Stage

_FACTS = ["epochs", "kept_step", "dev_auc", "dev_micro_f1", "threshold", "tokens_per_second"]


def tables(stages: Sequence[Stage]) -> Iterator[pd.DataFrame]:
    """Yield each grid's trials, and then every model's scores on dev."""
    for stage in stages:
        if stage.grid == "choice":
            yield grids.table(stage).rename_axis(columns=stage.name)
    if facts := {(stage.task, stage.model.name): stage.facts for stage in stages if not stage.grid}:
        yield pd.DataFrame(facts).T.infer_objects().filter(_FACTS).round(3)


def curves(stages: Sequence[Stage], data_name: str) -> Iterator[Figure]:
    """Yield a figure for each task."""
    trained = [stage for stage in stages if not stage.grid and "kept_step" in stage.facts]
    for task, seed in dict.fromkeys((stage.task, stage.seed) for stage in trained):
        histories = {stage.model.name: stage.history for stage in trained if stage.task == task}
        yield figures.curves(histories, f"Fine-tuning on {task}, seed {seed} ({data_name})")
