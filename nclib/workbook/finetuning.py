"""What every fine-tuning does around its training: the grid, if it has one, and the saving of its scores."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from nclib.data.tasks import Task
from nclib.evaluation import metrics, results
from nclib.evaluation.rankings import Ranking
from nclib.models import checkpoints
from nclib.models.devices import place
from nclib.models.heads import Head
from nclib.params import Finetune
from nclib.train.loop import Fit
from nclib.workbook import grids
from nclib.workbook.prepared import Prepared
from nclib.workbook.stage import Stage

Train = Callable[[Stage, Task], tuple[Head, Fit | None]]  # no fit for a model that stays untrained
Score = Callable[[Head, Task, str], np.ndarray | Ranking]  # of a split


def complete(stage: Stage, folder: Path, data: Prepared, train: Train, score: Score) -> dict[str, Any]:
    """Train a model, score dev and test, let dev choose the threshold, and save it all."""
    if stage.grid == "choice":
        chosen = {key: grids.best_trial(stage).settings[key] for key in Finetune.SEARCHED}
        (folder / "chosen.json").write_text(json.dumps(chosen), encoding="utf-8")
        return chosen
    task = data.task(str(stage.task))
    choice = grids.choice_of(stage)
    if choice and not stage.trains:  # the grid has trained this very seed
        winner = grids.best_trial(choice)
        model = place(checkpoints.load(winner.folder), stage.compute)
        facts = {"history": winner.history, **winner.facts}
    else:
        model, fit = train(stage, task)
        facts = {"history": fit.history, **fit.facts} if fit else {"epochs": 0}
    if stage.grid == "trial":
        checkpoints.save(model, folder, stage.home.name)
        return facts
    scores = {split: score(model, task, split) for split in results.HELD_OUT}
    threshold = results.save_scores(folder, task, scores)
    if stage.model.untrained:
        on_dev = metrics.dev_metrics(*results.gold_and_scores(folder, task, "dev"))
        facts |= {f"dev_{name}": value for name, value in on_dev.items()}
    checkpoints.save(model, folder, stage.model.name, list(task.learnable.index), threshold)
    return facts | {"threshold": threshold}
