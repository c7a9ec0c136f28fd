"""What is fine-tuned: each model on each task, and the grid that may choose its rate and decay."""

import json
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING

import pandas as pd

from nclib.params import OPEN, Finetune
from nclib.stages import Stage, Training

if TYPE_CHECKING:
    from nclib.workbook import Workbook

NOTEBOOK = "07_finetune"
BLENDED = "_mixed"  # ends the name of a re-ranker that is blended with the retriever
SEARCHED = ("learning_rate", "weight_decay")


@dataclass(frozen=True)
class Finetuning:
    """One model on one task, under one head and one seed."""

    task: str
    stage: Stage
    base: Stage  # whose checkpoint it starts from
    schedule: Finetune
    span_window: int | None = None
    trained: bool = True
    search: "Search | None" = None
    reported: bool = True  # else it is trained only for another to start from
    pretrained: str = ""  # the model that it descends from

    @property
    def model(self) -> str:
        return self.stage.model

    @property
    def searches(self) -> bool:
        """Say whether it runs the grid. The first seed does, and the others wait for its choice."""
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
        """Return the trial with the best dev AUC, which also chose among each trial's checkpoints."""
        return max(self.trials, key=lambda trial: trial.stage.facts["dev_auc"])

    def choose(self) -> None:
        chosen = self.best.schedule.model_dump(include=set(SEARCHED))
        (self.stage.start() / "chosen.json").write_text(json.dumps(chosen), encoding="utf-8")
        self.stage.finish(**chosen)

    def table(self) -> pd.DataFrame:
        rows = [
            {key: getattr(trial.schedule, key) for key in SEARCHED}
            | {"dev_auc": trial.stage.facts["dev_auc"], "chosen": trial is self.best}
            for trial in self.trials
        ]
        return pd.DataFrame(rows)


def grid_points(schedule: Finetune) -> list[Finetune]:
    """Return the schedule at each point of its grid, or nothing if it has no grid."""
    if not any(getattr(schedule.grid, key) for key in SEARCHED):
        return []
    axes = [getattr(schedule.grid, key) or [getattr(schedule, key)] for key in SEARCHED]
    return [schedule.model_copy(update=dict(zip(SEARCHED, point, strict=True))) for point in product(*axes)]


def plan(workbook: "Workbook", seed: int) -> list[Finetuning]:
    """Return one seed's fine-tunings, in an order in which they can run."""
    params, tasks = workbook.params, workbook.tasks
    planned: list[Finetuning] = []
    plain, span, rare = params.finetune, params.span_finetune, params.rare_finetune

    def add(task: str, schedule: Finetune, models: list, **options: bool) -> None:
        planned.extend(_finetuning(workbook, task, model, seed, schedule, **options) for model in models)

    if "top50" in tasks:
        add("top50", plain, plain.models)
        for model, trained in product(span.models, (False, True)):
            add("top50", span, [model], trained=trained)
    if "rare50" in tasks:
        lacking = [model for model in rare.from_top50 if "top50" not in tasks or model not in plain.models]
        add("top50", plain, lacking, reported=False)
        add("rare50", rare, rare.models)
        add("rare50", rare, rare.from_top50, from_top50=True)
    if OPEN in tasks:
        add(OPEN, params.rerank, params.rerank.models)
    return planned


def _finetuning(
    workbook: "Workbook",
    task: str,
    model: str,
    seed: int,
    schedule: Finetune,
    trained: bool = True,
    from_top50: bool = False,
    reported: bool = True,
) -> Finetuning:
    params, window = workbook.params, getattr(schedule, "window", None)
    name = model + f"_{schedule.head}" * (schedule.head != "linear") + "_span" * bool(window)
    name += "_untrained" * (not trained) + "_from_top50" * from_top50
    training = Training(schedule, "prompts", params.max_length(model)) if trained else None

    def inputs(seed: int) -> list[Stage]:
        """Return the stages that it reads, with the checkpoint to start from first."""
        if from_top50:
            return [_finetuning(workbook, "top50", model, seed, params.finetune).stage]
        return [workbook.pretrained[model], *([workbook.candidates] if task == OPEN else [])]

    needs, settings, search = inputs(seed), _settings(schedule) if trained else {"window": window}, None
    if training and grid_points(schedule):
        search = _search(workbook, task, name, schedule, inputs(params.seeds[0]), training)
        needs, settings = [*needs, search.stage], _settings(schedule, *SEARCHED)
        if seed == search.stage.seed:  # it keeps its best trial, and trains nothing more
            needs, settings, training = needs + [trial.stage for trial in search.trials], {}, None
    stage = workbook.scorer(task, name, NOTEBOOK, seed, settings, *needs, training=training)
    stage.task = task if reported else None
    return Finetuning(task, stage, needs[0], schedule, window, trained, search, reported, model)


def _search(
    workbook: "Workbook", task: str, model: str, schedule: Finetune, needs: list[Stage], training: Training
) -> Search:
    """Plan a grid. Its stages have the first seed, and so belong to that seed's job alone."""
    folder, seed, trials = f"{task}/{model}/grid", workbook.params.seeds[0], []
    inputs = workbook.data, workbook.labels[task], *needs
    for point in grid_points(schedule):
        name = f"{folder}/lr_{point.learning_rate}_wd_{point.weight_decay}"
        about = replace(training, schedule=point)
        stage = workbook.stage(name, NOTEBOOK, _settings(point), *inputs, seed=seed, training=about)
        trials.append(Finetuning(task, stage, needs[0], point, getattr(point, "window", None)))
    choice = workbook.stage(f"{folder}/chosen", NOTEBOOK, {}, *(trial.stage for trial in trials), seed=seed)
    return Search(choice, tuple(trials))


def _settings(schedule: Finetune, *left_out: str) -> dict:
    """Return what a manifest records of a schedule, without the keys that only say which stages there are."""
    return schedule.settings("models", "from_top50", "grid", *left_out)
