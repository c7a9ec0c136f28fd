"""What is fine-tuned: each model on each task, and the grid that may choose its rate and decay."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import pandas as pd

from nclib.errors import UserError
from nclib.evaluation import LABEL_ATTENTION
from nclib.params import OPEN, Finetune, key_of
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
        rows = pd.DataFrame(trial.schedule.model_dump(include=set(SEARCHED)) for trial in self.trials)
        aucs = [trial.stage.facts["dev_auc"] for trial in self.trials]
        return rows.assign(dev_auc=aucs, chosen=rows.index == self.trials.index(self.best))


def grid_points(schedule: Finetune) -> list[Finetune]:
    """Return the schedule at each point of its grid, or nothing if it has no grid."""
    if not any(getattr(schedule.grid, key) for key in SEARCHED):
        return []
    axes = [getattr(schedule.grid, key) or [getattr(schedule, key)] for key in SEARCHED]
    return [schedule.model_copy(update=dict(zip(SEARCHED, point, strict=True))) for point in product(*axes)]


class SeedPlan:
    """The stages of one seed's job, in an order in which they can run."""

    def __init__(self, workbook: "Workbook", seed: int) -> None:
        if not isinstance(seed, int) or not 0 <= seed < 2**32:
            raise UserError(f"seed: expected a whole number from 0, got {seed!r}")
        self._workbook, self._params, self._seed = workbook, workbook.params, seed
        self.finetunings = list(self._finetunings(workbook.tasks))
        self.blends: dict[Stage, Finetuning] = {}
        demotes = workbook.retriever.matches_spans and self._params.retriever.denied == "demote"
        settings = {"demotes": True} if demotes else {}
        for each in (each for each in self.finetunings if each.task == OPEN):
            blend = self._scorer(OPEN, each.model + BLENDED, settings, workbook.candidates, each.stage)
            self.blends[blend] = each
        asked = [] if workbook.is_coder_alone else self._params.label_attention.tasks
        attended = [task for task in workbook.tasks if task in asked]
        self.label_attention: dict[str, Stage] = {task: self._label_attention(task) for task in attended}

    def _finetunings(self, tasks: list[str]) -> Iterator[Finetuning]:
        params = self._params
        plain, span, rare = params.finetune, params.span_finetune, params.rare_finetune
        if "top50" in tasks:
            yield from (self._one("top50", model, plain) for model in plain.models)
            for model, trained in product(span.models, (False, True)):
                yield self._one("top50", model, span, trained)
        if "rare50" in tasks:
            starts = (self._one("top50", model, plain) for model in rare.from_top50)
            yield from (each for each in starts if not each.reported)
            yield from (self._one("rare50", model, rare) for model in rare.models)
            yield from (self._one("rare50", model, rare, from_top50=True) for model in rare.from_top50)
        if OPEN in tasks:
            yield from (self._one(OPEN, model, params.rerank) for model in params.rerank.models)

    def _one(
        self, task: str, model: str, schedule: Finetune, trained: bool = True, from_top50: bool = False
    ) -> Finetuning:
        workbook, window = self._workbook, getattr(schedule, "window", None)
        reported = task in workbook.tasks and (task != "top50" or model in schedule.models)
        # A variant's head does not change the name, so that its row is set against the base's.
        head = getattr(workbook.base.params, key_of(schedule, "").rstrip(".")).head.rpartition(":")[2].lower()
        name = model + f"_{head}" * (head != "linear") + "_span" * bool(window)
        name += "_untrained" * (not trained) + "_from_top50" * from_top50
        needs = [workbook.start(model), *[workbook.candidates] * (task == OPEN)]  # its start comes first
        needs = [self._one("top50", model, self._params.finetune).stage] if from_top50 else needs
        settings, search = _settings(schedule) if trained else {"window": window}, None
        training = Training(schedule, "prompts", self._params.max_length(model)) if trained else None
        if training and grid_points(schedule):
            first, settings = self._params.seeds[0], _settings(schedule, *SEARCHED)
            if self._seed == first:  # it keeps its best trial, and trains nothing more
                search = self._search(task, name, needs, training)
                needs, settings, training = needs + [trial.stage for trial in search.trials], {}, None
            else:
                search = SeedPlan(workbook, first)._one(task, model, schedule, True, from_top50).search
            needs += [search.stage] if search else []
        stage = self._scorer(task, name, settings, *needs, training=training, task=task if reported else None)
        return Finetuning(task, stage, needs[0], schedule, window, trained, search, reported, model)

    def _search(self, task: str, model: str, needs: list[Stage], training: Training) -> Search:
        stage, folder, trials = partial(self._workbook.stage, seed=self._seed), f"{task}/{model}/grid", []
        inputs = self._workbook.data, self._workbook.labels[task], *needs
        for point in grid_points(training.schedule):
            name = f"{folder}/lr_{point.learning_rate}_wd_{point.weight_decay}"
            training = replace(training, schedule=point)
            trial = stage(name, NOTEBOOK, _settings(point), *inputs, training=training)
            trials.append(Finetuning(task, trial, needs[0], point, getattr(point, "window", None)))
        return Search(stage(f"{folder}/chosen", NOTEBOOK, {}, *(t.stage for t in trials)), tuple(trials))

    def _label_attention(self, task: str) -> Stage:
        params, training = self._params, Training(self._params.label_attention, "segments")
        settings = params.label_attention.settings("tasks") | {"backbone": params.backbone.settings()}
        settings |= {"candidates": params.retriever.candidates} if task == OPEN else {}
        return self._scorer(task, LABEL_ATTENTION, settings, self._workbook.tokens, training=training)

    def _scorer(self, on: str, model: str, settings: dict, *needs: Stage, **about: Any) -> Stage:
        return self._workbook.scorer(on, model, NOTEBOOK, self._seed, settings, *needs, **about)


def _settings(schedule: Finetune, *left_out: str) -> dict:
    """Return what a manifest records of a schedule, without the keys that only say which stages there are."""
    return schedule.settings("models", "from_top50", "grid", *left_out)
