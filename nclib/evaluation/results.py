"""Scores on disk, and `metrics.csv` from them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from nclib.data.tasks import Task
from nclib.evaluation import metrics, rankings
from nclib.evaluation.rankings import Ranking
from nclib.stages import Stage
from nclib.system import spreadsheets

HELD_OUT = ("dev", "test")
COLUMNS = ["task", "model", "seed", "split", "metric", "value"]


def save_scores(
    folder: Path, task: Task, scores: Mapping[str, np.ndarray | Ranking], least: float = -np.inf
) -> float:
    """Write each split's ranking or note-by-label table. Return the threshold, which only dev decides."""
    for split, scored in scores.items():
        if isinstance(scored, Ranking):
            scored.write(folder, task, split)
        else:
            table = pd.DataFrame(scored, pd.Index(task.notes[split]["note_id"]), task.labels.index)
            table.to_parquet(folder / f"scores_{split}.parquet")
    return metrics.floored_threshold(*gold_and_scores(folder, task, "dev"), least)


def gold_and_scores(folder: Path, task: Task, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Read what `save_scores` wrote, as `metrics.evaluate` takes it."""
    if task.is_open:
        return Ranking.read(folder, task, split).matrices(task.positives[split])
    table = pd.read_parquet(folder / f"scores_{split}.parquet")
    return task.gold(split), table.loc[task.notes[split]["note_id"], task.labels.index].to_numpy()


def collect(task: Task, scorers: Iterable[Stage]) -> pd.DataFrame:
    rows, seen = [], task.seen if task.is_open else None
    for stage in scorers:
        for split in HELD_OUT:
            gold, scores = gold_and_scores(stage.require(), task, split)
            values = metrics.evaluate(gold, scores, stage.facts["threshold"], seen)
            rows += [(task.name, stage.model, stage.seed, split, *item) for item in values.items()]
    return pd.DataFrame(rows, columns=COLUMNS)


def export(folder: Path, task: Task, scorers: Iterable[Stage]) -> None:
    """Write the test notes' codes: `gold.tsv`, and `<model>.tsv`, best first, for each model's first seed."""
    for earlier in folder.glob("*.tsv"):
        earlier.unlink()
    notes, places = task.positives["test"].nonzero()
    gold = {"note_id": task.notes["test"]["note_id"].to_numpy()[notes], "label": task.labels.index[places]}
    _write_pairs(pd.DataFrame(gold), folder / "gold.tsv")
    for model, stage in {stage.model: stage for stage in reversed(list(scorers))}.items():
        _write_pairs(pd.read_parquet(rankings.path(stage.folder, "test")), folder / f"{model}.tsv")


def _write_pairs(rows: pd.DataFrame, path: Path) -> None:
    codes = rows["label"].map(lambda label: label.partition(":")[2])
    spreadsheets.write(pd.concat([rows["note_id"], codes], axis=1), path, sep="\t", header=False, index=False)
