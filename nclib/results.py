"""Scores on disk, and `metrics.csv` from them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from nclib import metrics
from nclib.stages import Stage
from nclib.tasks import Task

HELD_OUT = ("dev", "test")
COLUMNS = ["task", "model", "seed", "split", "metric", "value"]


def save_scores(folder: Path, task: Task, scores: Mapping[str, np.ndarray]) -> float:
    """Write a note-by-label table for dev and for test. Returns the threshold, which only dev decides."""
    for split in HELD_OUT:
        gold = task.gold[split]
        pd.DataFrame(scores[split], gold.index, gold.columns).to_parquet(folder / f"scores_{split}.parquet")
    return metrics.best_threshold(task.gold["dev"].to_numpy(), scores["dev"])


def collect(task_name: str, task: Task, scorers: Iterable[Stage]) -> pd.DataFrame:
    rows = []
    for stage in scorers:
        for split in HELD_OUT:
            gold = task.gold[split]
            scores = pd.read_parquet(stage.require() / f"scores_{split}.parquet").loc[
                gold.index, gold.columns
            ]
            values = metrics.evaluate(gold.to_numpy(), scores.to_numpy(), stage.facts["threshold"])
            rows += [(task_name, stage.name, stage.seed, split, *item) for item in values.items()]
    return pd.DataFrame(rows, columns=COLUMNS)
