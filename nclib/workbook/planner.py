"""The forms that a row of the table of stages takes, and how a variant comes to reuse the base's stages."""

import hashlib
import json
from dataclasses import replace
from typing import Any

from nclib.params import FULL, Finetune, Matching, Teacher
from nclib.store import runs
from nclib.store.places import Place
from nclib.workbook import inputs
from nclib.workbook.description import Run
from nclib.workbook.inputs import Inputs
from nclib.workbook.model import Model
from nclib.workbook.stage import Examples, Stage, Training

_ONLY_CHECKED = ("heads", "max_length", "slots", "name_words")  # by a labels stage; they change no label
_ONLY_PLANNING = ("models", "from_top50", "grid")  # keys of a fine-tuning that say which stages there are


class Reuse:
    """Two stages that would give one result are one object, which belongs to whoever described it first."""

    def __init__(self) -> None:
        self._stages: dict[str, Stage] = {}
        self._results: dict[Stage, str] = {}  # equal where the results would be

    def first_like(self, stage: Stage) -> Stage:
        key = self._key(stage)
        if key not in self._stages:
            self._stages[key] = stage
            self._results[stage] = self._key(stage, _ONLY_CHECKED if stage.kind == "labels" else ())
            stage.locate()
        return self._stages[key]

    def _key(self, stage: Stage, ignored: tuple[str, ...] = ()) -> str:
        settings = {key: value for key, value in stage.settings.items() if key not in ignored}
        needs = [self._results[need] for need in stage.needs]
        recipe = [stage.place.path, stage.seed, stage.source_digest, needs, settings]
        return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()


class Planner:
    """Adds stages to a run, or to one variant."""

    def __init__(self, run: Run, files: Inputs, reuse: Reuse, notebooks: dict[str, str]) -> None:
        self.run, self.params, self.inputs = run, run.params, files
        self.source = files.source(run.params.data)
        self.seeds = list(dict.fromkeys([*run.params.seeds, *runs.added_seeds(run.params.out)]))
        self._reuse, self._notebooks = reuse, notebooks
        self._paths = inputs.every_path(run.params, self.source)

    def add(self, kind: str, settings: dict, *needs: Stage, **about: Any) -> Stage:
        """Add a stage. `about` has more fields of `Stage`, its `folder`, and the user's files it `reads`.

        By default it is named after its kind, and lies in the folder of its name.
        """
        name = about.pop("name", kind)
        place = Place(self.params.out, about.pop("folder", name), self.run.variant, self._paths)
        about.setdefault("model", Model(name.rpartition("/")[2]))
        if found := about.pop("reads", None):
            about |= {"source_digest": found.digest, "unreadable": found.unreadable}
        if "backbone" in settings:
            about["watched"] = inputs.backbone_files(self.params.backbone)
        if about.get("starts_from"):
            needs = (*needs, about["starts_from"])
        about |= {"needs": needs, "compute": self.params.compute, "is_closed": not self.params.data.open}
        stage = self._reuse.first_like(Stage(kind, name, self._notebooks[kind], place, settings, **about))
        if stage not in self.run.own:
            self.run.own.append(stage)
        return stage

    def reading(self, section: str) -> dict[str, Any]:
        """Return what is said of a stage that reads text with an encoder, and trains nothing."""
        return {"seed": self.params.pretraining_seed, "section": section, "reads_notes": True}

    def train(self, kind: str, section: str, examples: Examples, *needs: Stage, **more: Any) -> Stage:
        """Add a stage of pretraining, under its section of the params and any `more` settings."""
        params, schedule = self.params, getattr(self.params, section)
        settings = schedule.settings() if self.run.has("silver_pairs") else schedule.settings("sentences")
        if examples == "notes" or getattr(schedule, "from_names", False):
            settings["backbone"] = params.backbone.settings()
        about = {"section": section, "training": Training(schedule, examples, params.max_length(kind))}
        return self.add(kind, settings | more, *needs, seed=params.pretraining_seed, **about)

    def matcher(self, kind: str, name: str, matching: Matching, more: dict, *needs: Stage) -> Stage:
        """Add a stage that trains a span matcher."""
        run, params, settings = self.run, self.params, matching.settings() | more
        section = "teacher" if isinstance(matching, Teacher) else "matching"
        about: dict[str, Any] = {"name": name, "section": section, "training": Training(matching, "spans")}
        if matching.names_path:
            names = self.inputs.names(f"{section}.names_path", matching.names_path)
            settings["names_digest"], about["unreadable"] = names.digest, names.unreadable
        if words := params.wording.settings():
            settings["wording"] = words
        if matching.start == "backbone":
            settings["backbone"] = params.backbone.settings()
        else:
            about["starts_from"] = run.stage(matching.start)
        return self.add(kind, settings, run.data, run.tokens, *needs, seed=params.pretraining_seed, **about)

    def start(self, model: Model) -> Stage:
        """Return the stage whose checkpoint a model starts from. A backbone or a cloze is added on demand."""
        params, seed = self.params, self.params.pretraining_seed
        if model.cloze:
            cloze, start = Model(model.base, cloze=True), self.start(Model(model.base))
            training = Training(params.cloze, "clozes", params.max_length(model.base))
            about = {"name": cloze.name, "model": cloze, "section": "cloze", "training": training}
            settings, pairs = params.cloze.settings(), self.run.of_kind("silver_pairs")
            if not pairs:  # it trains on the gold codes of the task full
                settings["task"] = params.task.settings("labels", "rare_labels", "rare_below")
                pairs = [self.run.data, self.run.tokens]
            return self.add("cloze", settings, *pairs, starts_from=start, seed=seed, **about)
        if model.base == "backbone":
            settings = {"backbone": params.backbone.settings(), "max_length": params.note_lm.max_length}
            return self.add("backbone", settings, section="note_lm", seed=seed)
        return self.run.stage(model.base)

    def model(self, section: str, listed: str) -> Model:
        """Return a listed model under the base's head, so that a variant's row meets the base's."""
        head = getattr(self.run.base.params, section).head
        return replace(Model.from_params(listed), head=head.rpartition(":")[2])

    def models(self, section: str) -> list[Model]:
        return [self.model(section, listed) for listed in getattr(self.params, section).models]

    def score(
        self,
        kind: str,
        task: str,
        model: Model,
        seed: int | None,
        settings: dict,
        *needs: Stage,
        **about: Any,
    ) -> Stage:
        """Add a stage that leaves one model's dev and test scores on a task, under one seed."""
        name = model.name if task == "top50" else f"{task}/{model}"
        about = {"name": name, "folder": f"{task}/{model}/seed_{seed}", "has_row": True} | about
        needs = (self.run.data, self.run.labels(task), *needs)
        return self.add(kind, settings, *needs, task=task, model=model, seed=seed, **about)

    def finetune(
        self, kind: str, task: str, model: Model, starts: dict[int, Stage] | None = None, has_row: bool = True
    ) -> dict[int, Stage]:
        """Add each seed's fine-tuning. The first seed tries any grid, and the others take its best point."""
        params, section = self.params, "rare_finetune" if task == "rare50" else kind
        schedule: Finetune = getattr(params, section)
        training = Training(schedule, "prompts", params.max_length(model.base))
        candidates = [self.run.candidates] if task == FULL else []

        def add(seed: int, settings: dict, *needs: Stage, **about: Any) -> Stage:
            start = starts[seed] if starts else self.start(model)
            about = {"section": section, "starts_from": start, "has_row": has_row} | about
            return self.score(kind, task, model, seed, settings, *candidates, *needs, **about)

        if model.untrained:
            return {seed: add(seed, {"window": params.span_finetune.window}) for seed in self.seeds}
        if not schedule.grid_points():
            settings = schedule.settings(*_ONLY_PLANNING)
            return {seed: add(seed, settings, training=training) for seed in self.seeds}

        first, *others = self.seeds
        folder, trials = f"{task}/{model}/grid", []
        for point in schedule.grid_points():
            name = f"{folder}/lr_{point.learning_rate}_wd_{point.weight_decay}"
            about = {"name": name, "folder": name, "grid": "trial", "has_row": False}
            settings = point.settings(*_ONLY_PLANNING)
            trials.append(add(first, settings, training=training._replace(schedule=point), **about))
        # The choice holds only the values, so a wider grid with the same winner trains no other seed again.
        about = {"name": f"{folder}/chosen", "seed": first, "task": task, "model": model, "grid": "choice"}
        choice = self.add(kind, {}, *trials, **about)
        stages = {first: add(first, {}, *trials, choice)}  # it keeps its best trial, and trains nothing more
        settings = schedule.settings(*_ONLY_PLANNING, *Finetune.SEARCHED)
        return stages | {seed: add(seed, settings, choice, training=training) for seed in others}
