"""What is fine-tuned: each model on each task, and the grid that may choose its rate and decay."""

import json
from dataclasses import dataclass
from itertools import product

import pandas as pd

from nclib.params import Finetune
from nclib.stages import Stage

BASELINES = TFIDF, LABEL_ATTENTION, FIRST_STAGE = "tfidf", "label_attention", "first_stage"
MATCHER, MIXED = "matcher", "_mixed"
SEARCHED = ("learning_rate", "weight_decay")
_TITLES = {  # of each part of a model's name, replaced in this order
    "code_encoder": "ICD-10 encoder",
    "notelm_": "NoteLM ",
    "notecontrast_": "NoteContrast ",
    "_icd": " ICD",
    "_verbaliser": ", verbaliser",
    "_span": ", span",
    "_untrained": ", untrained",
    "_from_top50": ", from top50",
    MIXED: ", with the first stage",
    LABEL_ATTENTION: "Label attention",
    TFIDF: "TF-IDF",
    FIRST_STAGE: "First stage",
}


def title_of(model: str) -> str:
    for part, title in _TITLES.items():
        model = model.replace(part, title)
    return model


def model_of(stage: Stage) -> str:
    """Its name in the results and in its checkpoint. Outside top50, a stage's name begins with its task."""
    return stage.name.rpartition("/")[2]


@dataclass(frozen=True)
class Finetuning:
    """One model on one task, under one head and one seed."""

    task: str
    stage: Stage
    base: Stage
    schedule: Finetune
    span_window: int | None = None
    trained: bool = True
    search: "Search | None" = None
    reported: bool = True  # else it is trained only for another to start from

    @property
    def model(self) -> str:
        return model_of(self.stage)

    @property
    def searches(self) -> bool:
        """The first seed runs the grid, and keeps its best trial. The others wait for the choice."""
        return self.search is not None and self.search.stage.seed == self.stage.seed

    @property
    def chosen_schedule(self) -> Finetune:
        return self.search.best.schedule if self.search else self.schedule


@dataclass(frozen=True)
class Search:
    stage: Stage  # holds only the chosen values, so a wider grid with the same winner reruns no seed
    trials: tuple[Finetuning, ...]

    @property
    def best(self) -> Finetuning:
        """By the dev AUC that also chooses among a trial's checkpoints."""
        return max(self.trials, key=lambda trial: trial.stage.facts["dev_auc"])

    def choose(self) -> None:
        folder = self.stage.start()
        chosen = {key: getattr(self.best.schedule, key) for key in SEARCHED}
        (folder / "chosen.json").write_text(json.dumps(chosen), encoding="utf-8")
        self.stage.finish(**chosen)

    def table(self) -> pd.DataFrame:
        best = self.best
        rows = [
            (*(getattr(trial.schedule, key) for key in SEARCHED), trial.stage.facts["dev_auc"], trial is best)
            for trial in self.trials
        ]
        return pd.DataFrame(rows, columns=[*SEARCHED, "dev_auc", "chosen"])


def grid_points(schedule: Finetune) -> list[Finetune]:
    """The schedule at each point of its grid; none if it has no grid."""
    if not any(getattr(schedule.grid, key) for key in SEARCHED):
        return []
    axes = [getattr(schedule.grid, key) or [getattr(schedule, key)] for key in SEARCHED]
    return [schedule.model_copy(update=dict(zip(SEARCHED, point, strict=True))) for point in product(*axes)]
