"""Scores on disk, and `metrics.csv` from them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nclib.data.tasks import Task
from nclib.evaluation import metrics, rankings
from nclib.evaluation.rankings import Ranking
from nclib.system import spreadsheets

HELD_OUT = ("dev", "test")
COLUMNS = ["task", "model", "seed", "split", "metric", "value"]


class Scores(NamedTuple):
    """Where `save_scores` left one model's scores under one seed."""

    model: str
    seed: int | None
    folder: Path
    threshold: float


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
    if task.is_full:
        return Ranking.read(folder, task, split).matrices(task.positives[split])
    table = pd.read_parquet(folder / f"scores_{split}.parquet")
    return task.gold(split), table.loc[task.notes[split]["note_id"], task.labels.index].to_numpy()


def collect(task: Task, scored: Iterable[Scores]) -> pd.DataFrame:
    rows = []
    seen = task.seen if task.is_full else None
    for one in scored:
        for split in HELD_OUT:
            gold, scores = gold_and_scores(one.folder, task, split)
            values = metrics.evaluate(gold, scores, one.threshold, seen)
            if task.is_full and task.positives[split][:, task.is_rare].sum():
                values["map_rare"] = float(np.nanmean(metrics.precisions_among(gold, scores, task.is_rare)))
            rows += [(task.name, one.model, one.seed, split, *item) for item in values.items()]
    return pd.DataFrame(rows, columns=COLUMNS)


def export(folder: Path, task: Task, scored: Iterable[Scores]) -> None:
    """Write the test notes' codes: `gold.tsv`, and `<model>.tsv`, best first, for each model's first seed."""
    for earlier in folder.glob("*.tsv"):
        earlier.unlink()
    notes, places = task.positives["test"].nonzero()
    gold = {"note_id": task.notes["test"]["note_id"].to_numpy()[notes], "label": task.labels.index[places]}
    _write_pairs(pd.DataFrame(gold), folder / "gold.tsv")
    first_seeds: dict[str, Scores] = {}
    for one in scored:
        first_seeds.setdefault(one.model, one)
    for model, one in first_seeds.items():
        _write_pairs(pd.read_parquet(rankings.path(one.folder, "test")), folder / f"{model}.tsv")


def _write_pairs(rows: pd.DataFrame, path: Path) -> None:
    codes = rows["label"].map(lambda label: label.partition(":")[2])
    spreadsheets.write(pd.concat([rows["note_id"], codes], axis=1), path, sep="\t", header=False, index=False)
