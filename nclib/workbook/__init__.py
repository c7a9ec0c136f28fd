"""Every stage of one run: what it needs, which params it depends on, where it writes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self, get_args

from nclib.data import sources
from nclib.errors import UserError
from nclib.params import Finetune, Params, Section, profiles
from nclib.params.kinds import ModelName
from nclib.stages import Stage, digest
from nclib.workbook.finetunings import (
    LABEL_ATTENTION,
    MIXED,
    SEARCHED,
    TFIDF,
    Finetuning,
    Search,
    grid_points,
)
from nclib.workbook.retriever_stages import RetrieverStages

TASKS = ("top50", "rare50", "full")
_CODERS = "07_finetune"
_RESULTS_LAYOUT = 3  # results that an earlier release wrote lack some tables, and are made again


class Workbook:
    def __init__(self, params: Params) -> None:
        self.params = params
        self.progress_log = params.out / "logs" / "progress.log"
        self.data = self._data_stage()
        self.has_notes, self.has_codes = sources.has_notes(params.data), sources.has_codes(params.data)
        if not (self.has_notes or self.has_codes):
            raise UserError(f"data.path: {params.data.path} has neither a note nor a code")
        self.tasks = [task for task in TASKS if task in params.tasks and self.has_notes and self.has_codes]
        # No training stage names the audit as an input, or those that were done without one would run again.
        # It is in 01_data, which every other job waits for.
        self.audit = self._stage("audit", "01_data", {}, self.data)
        self.tokens = self._stage("tokens", "01_data", {"backbone": params.backbone.name}, self.data)
        self._labels = {task: self._labels_stage(task) for task in TASKS}
        self.code_encoder = self._pretraining(
            "code_encoder", "02_code_encoder", params.code_encoder, self.data
        )
        self.notelm_4k = self._pretraining("notelm_4k", "03_note_lm", params.note_lm, self.tokens)
        self.notelm_4k.settings["backbone"] = params.backbone.settings()
        self.notecontrast_4k = self._pretraining(
            "notecontrast_4k",
            "04_contrastive",
            params.contrastive_4k,
            self.data,
            self.code_encoder,
            self.notelm_4k,
        )
        self.notecontrast_8k = self._pretraining(
            "notecontrast_8k", "04_contrastive", params.contrastive_8k, self.data, self.notecontrast_4k
        )
        self.notecontrast_8k_icd = self._pretraining(
            "notecontrast_8k_icd", "05_descriptions", params.descriptions, self.notecontrast_8k
        )
        inputs = (self.data, self.tokens, self._labels["full"])
        starts = {model: getattr(self, model) for model in get_args(ModelName)}
        self.retriever = RetrieverStages(params, self._stage, inputs, starts, is_planned="full" in self.tasks)
        self.candidates = self.retriever.candidates
        scorers = [stage for task in self.tasks for stage in self.scorers(task)]
        shown = {"layout": _RESULTS_LAYOUT, "data": self.data_name, "parsing": params.task.parsing}
        self.results = self._stage(
            "results", "08_results", shown, self.audit, *scorers, *self.retriever.ablations.values()
        )
        on_full = self.scorers("full") if "full" in self.tasks else []
        self.rankings = self._stage("full/rankings", "08_results", {}, *on_full)
        self.coder = self._stage("coder", "10_code_notes", {}, self.retriever.matcher, self.results)
        self.embeddings = self._pretraining(
            "embeddings",
            "09_embeddings",
            params.embeddings,
            *(self.code_encoder, self.notelm_4k, self.notecontrast_8k, self.notecontrast_8k_icd),
        )
        self.explorer = self._stage("explorer", "09_embeddings", {}, self.embeddings, self.notecontrast_4k)

    @classmethod
    def open(cls, params_path: str | Path) -> Self:
        """From a profile's name or a params file, such as the `params.yaml` that a run leaves."""
        return cls(profiles.load(params_path))

    @property
    def data_name(self) -> str:
        """For titles, so that simulated data is called so wherever it shows."""
        return sources.title(self.params.data)

    @property
    def labels(self) -> dict[str, Stage]:
        """For each task that something is trained on. rare50 can need top50, asked for or not."""
        needs_top50 = "rare50" in self.tasks and self.params.rare_finetune.from_top50
        tasks = {*self.tasks, *(["top50"] if needs_top50 else [])}
        return {task: stage for task, stage in self._labels.items() if task in tasks}

    @property
    def left_out(self) -> str:
        """Why some stages are not planned, in a sentence; empty if all are."""
        if not self.has_notes:
            return "The data has no notes, so only the code encoder is trained."
        if not self.has_codes:
            trained = "NoteLM and the code encoder are" if self.params.data.histories else "NoteLM is"
            return f"The notes have no codes, so only {trained} trained."
        return ""

    def require_task(self, task: str | None = None) -> None:
        """For a notebook that is run alone, under params that do not plan it."""
        if self.left_out:
            raise UserError(f"this notebook needs notes with codes. {self.left_out}")
        if task and task not in self.tasks:
            raise UserError(f"tasks: this notebook serves the task {task}, which is not among them")

    def finetunings(self, seed: int) -> list[Finetuning]:
        """In an order in which they can run."""
        if not isinstance(seed, int) or not 0 <= seed < 2**32:
            raise UserError(f"seed: expected a whole number from 0, got {seed!r}")
        plain, span, rare = self.params.finetune, self.params.span_finetune, self.params.rare_finetune
        coders = []
        if "top50" in self.tasks:
            coders += [self._coder("top50", model, seed, plain) for model in plain.models]
            for model in span.models:
                coders += [self._coder("top50", model, seed, span, trained) for trained in (False, True)]
        if "rare50" in self.tasks:
            for model in rare.from_top50:
                if "top50" not in self.tasks or model not in plain.models:
                    coders.append(replace(self._coder("top50", model, seed, plain), reported=False))
            coders += [self._coder("rare50", model, seed, rare) for model in rare.models]
            coders += [self._coder("rare50", model, seed, rare, from_top50=True) for model in rare.from_top50]
        if "full" in self.tasks:
            coders += [
                self._coder("full", model, seed, self.params.rerank) for model in self.params.rerank.models
            ]
        return coders

    def reported(self, task: str) -> list[Finetuning]:
        """Of every seed."""
        coders = (coder for seed in self.params.seeds for coder in self.finetunings(seed))
        return [coder for coder in coders if coder.task == task and coder.reported]

    def blends(self, seed: int) -> dict[Stage, Finetuning]:
        """For each re-ranker, the stage that adds its scores to the first stage's."""
        return {
            self._scorer("full", coder.model + MIXED, _CODERS, seed, {}, self.candidates, coder.stage): coder
            for coder in self.finetunings(seed)
            if coder.task == "full"
        }

    def label_attention(self, seed: int) -> dict[str, Stage]:
        """By task."""
        params = self.params
        stages: dict[str, Stage] = {}
        for task in (task for task in self.tasks if task in params.label_attention.tasks):
            settings = params.label_attention.settings("tasks") | {"backbone": params.backbone.settings()}
            settings |= {"candidates": params.retriever.candidates} if task == "full" else {}
            stages[task] = self._scorer(task, LABEL_ATTENTION, _CODERS, seed, settings, self.tokens)
        return stages

    def tfidf(self, task: str) -> list[Stage]:
        """For each seed. On full there is none unless the first stage is span matching."""
        if task == "full" and not self.retriever.matches_spans:
            return []
        settings = self.params.retriever.model_dump(include={"candidates", "terms"}) if task == "full" else {}
        return [self._scorer(task, TFIDF, "08_results", seed, settings) for seed in self.params.seeds]

    def scorers(self, task: str) -> list[Stage]:
        """The stages that leave dev and test scores. The task's baselines come after its models."""
        seeds, is_full = self.params.seeds, task == "full"
        stages = [coder.stage for coder in self.reported(task)]
        stages += [stage for seed in seeds for stage in self.blends(seed) if is_full]
        stages += [stage for seed in seeds if (stage := self.label_attention(seed).get(task))]
        return stages + self.tfidf(task) + ([self.candidates] if is_full else [])

    def stages(self) -> Iterator[Stage]:
        """Those that the data allows, in an order in which they can run."""
        planned = [self.data, self.audit]
        planned += [self.tokens, self.notelm_4k] if self.has_notes else []
        planned += [self.code_encoder] if self.has_codes or self.params.data.histories else []
        if self.tasks:
            planned += self.labels.values()
            planned += self.retriever.stages()
            planned += [self.notecontrast_4k, self.notecontrast_8k, self.notecontrast_8k_icd]
            for coder in (coder for seed in self.params.seeds for coder in self.finetunings(seed)):
                if coder.search and coder.searches:
                    planned += [*(trial.stage for trial in coder.search.trials), coder.search.stage]
                planned.append(coder.stage)
            for seed in self.params.seeds:
                planned += [*self.blends(seed), *self.label_attention(seed).values()]
            planned += [stage for task in self.tasks for stage in self.tfidf(task)]
            planned += [self.results, self.embeddings, self.explorer]
            planned += [self.rankings] if "full" in self.tasks else []
            planned += [self.coder] if self.retriever.matches_spans else []
        return iter(sorted(planned, key=lambda stage: stage.notebook))

    def _stage(
        self,
        name: str,
        notebook: str,
        settings: dict,
        *needs: Stage,
        seed: int | None = None,
        folder: str = "",
    ) -> Stage:
        path = self.params.out / (folder or name)
        return Stage(
            name, notebook, path, settings, needs, seed, log=self.progress_log, compute=self.params.compute
        )

    def _data_stage(self) -> Stage:
        data = self.params.data
        files = [*sources.files(data), *([data.gem_path] if data.gem_path else [])]
        files += sources.files(data.histories) if data.histories else []
        stage = self._stage("data", "01_data", data.settings())
        stage.source_digest = digest(files)
        return stage

    def _labels_stage(self, task: str) -> Stage:
        """Besides choosing the labels, it checks that their prompt can be built."""
        params, rerank = self.params, self.params.rerank
        if task == "full":
            settings = params.task.settings("labels", "rare_labels", "rare_below")
            is_short = any(model.endswith("4k") for model in rerank.models)
            settings["max_length"] = (params.note_lm if is_short else params.contrastive_8k).max_length
            settings |= {"heads": [rerank.head], "slots": rerank.slots, "name_words": rerank.name_words}
            return self._stage("full/labels", "01_data", settings, self.data, self.tokens)
        length = {"max_length": params.note_lm.max_length}
        if task == "rare50":
            settings = params.task.settings("min_count") | length | {"heads": [params.rare_finetune.head]}
            return self._stage("rare50/labels", "01_data", settings, self.data, self.tokens)
        settings = params.task.settings("min_count", "rare_labels", "rare_below") | length
        settings["heads"] = [params.finetune.head, params.span_finetune.head]
        return self._stage("labels", "01_data", settings, self.tokens)

    def _pretraining(self, name: str, notebook: str, section: Section, *needs: Stage) -> Stage:
        return self._stage(name, notebook, section.settings(), *needs, seed=self.params.pretraining_seed)

    def _scorer(
        self, task: str, model: str, notebook: str, seed: int, settings: dict, *needs: Stage
    ) -> Stage:
        name, folder = model if task == "top50" else f"{task}/{model}", f"{task}/{model}/seed_{seed}"
        needs = (self.data, self._labels[task], *needs)
        return self._stage(name, notebook, settings, *needs, seed=seed, folder=folder)

    def _coder(
        self,
        task: str,
        model: str,
        seed: int,
        schedule: Finetune,
        trained: bool = True,
        from_top50: bool = False,
    ) -> Finetuning:
        window = getattr(schedule, "window", None)
        suffixes = {
            "_verbaliser": schedule.head == "verbaliser",
            "_span": window,
            "_untrained": not trained,
            "_from_top50": from_top50,
        }
        name = model + "".join(suffix for suffix, applies in suffixes.items() if applies)

        def needs(seed: int) -> list[Stage]:
            """The checkpoint to start from comes first."""
            if from_top50:
                return [self._coder("top50", model, seed, self.params.finetune).stage]
            return [getattr(self, model), *([self.candidates] if task == "full" else [])]

        own = needs(seed)
        search = self._search(task, name, schedule, needs(self.params.seeds[0])) if trained else None
        settings = _training(schedule, *(SEARCHED if search else ())) if trained else {"window": window}
        if search:
            own.append(search.stage)
            if seed == search.stage.seed:  # it trains nothing more
                settings, own = {}, own + [trial.stage for trial in search.trials]
        stage = self._scorer(task, name, _CODERS, seed, settings, *own)
        return Finetuning(task, stage, own[0], schedule, window, trained, search)

    def _search(self, task: str, model: str, schedule: Finetune, needs: list[Stage]) -> Search | None:
        """Its stages have the first seed, and so belong to that seed's job alone."""
        folder, seed, trials = f"{task}/{model}/grid", self.params.seeds[0], []
        for point in grid_points(schedule):
            name = f"{folder}/lr_{point.learning_rate}_wd_{point.weight_decay}"
            stage = self._stage(
                name, _CODERS, _training(point), self.data, self._labels[task], *needs, seed=seed
            )
            trials.append(Finetuning(task, stage, needs[0], point, getattr(point, "window", None)))
        if not trials:
            return None
        choice = self._stage(f"{folder}/chosen", _CODERS, {}, *(trial.stage for trial in trials), seed=seed)
        return Search(choice, tuple(trials))


def _training(schedule: Finetune, *left_out: str) -> dict:
    """Without the keys that only say which stages there are."""
    return schedule.settings("models", "from_top50", "grid", *left_out)
