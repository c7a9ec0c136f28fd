"""Every stage of one run, each described once: what it needs, which params it depends on, what it trains."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from nclib.data import sources
from nclib.errors import UserError
from nclib.evaluation import TFIDF
from nclib.params import CLOZE, OPEN, Params, TaskName, profiles, trees, variants
from nclib.stages import Examples, Stage, Training
from nclib.system import provenance
from nclib.system.digests import digest
from nclib.system.slots import Slot
from nclib.workbook import inputs, notebooks, notices
from nclib.workbook.aligned_space_stages import AlignedSpaceStages
from nclib.workbook.finetunings import Finetuning, SeedPlan
from nclib.workbook.retriever_stages import RetrieverStages
from nclib.workbook.sharing import Sharing
from nclib.workbook.silver_stages import SilverStages

TASKS: tuple[str, ...] = get_args(TaskName)
WITH_SILVER = ", with model-labelled pairs"  # follows the data's name
_RESULTS_LAYOUT = 4  # results with another layout lack some tables, and are made again
_PRETRAINING: dict[str, tuple[str, str, Examples, str]] = {  # notebook, params section, examples, inputs
    "code_encoder": ("02_code_encoder", "code_encoder", "histories", "data"),
    "notelm_4k": ("03_note_lm", "note_lm", "notes", "tokens"),
    "notecontrast_4k": ("04_contrastive", "contrastive_4k", "pairs", "data code_encoder notelm_4k"),
    "notecontrast_8k": ("04_contrastive", "contrastive_8k", "pairs", "data notecontrast_4k"),
    "notecontrast_8k_icd": ("05_descriptions", "descriptions", "descriptions", "notecontrast_8k"),
}
# These notebooks run before some with lower numbers: each sorts as if it had this name.
_RUN_AS = {"14_silver_pairs": "01_then", "15_cloze": "06_then", "16_aligned_space": "07_then"}


class Workbook:
    """A run's stages or, given its `base`, a variant's, which shares every stage that it does not change."""

    def __init__(self, params: Params, base: "Workbook | None" = None, variant: str = "") -> None:
        self._source_digest = digest(inputs.source_files(params.data))
        self.was_open_for_other_files = params.data.open and params.data.open_digest not in (
            None,
            self._source_digest,
        )
        params = self.params = inputs.with_open_tied(params, self._source_digest)
        self.progress_log, self._inputs = params.out / "logs" / "progress.log", inputs.of_run(params)
        self.base, self.variant = base or self, variant
        self.variants: dict[str, Workbook] = {}
        self.pretrained: dict[str, Stage] = {}
        self._planned: list[Stage] = []
        self._sharing: Sharing = Sharing(base._sharing if base else None)
        self._plan_data()
        starts = {each.start for each in (params.matching, *map(params.ablation, params.ablations))}
        self.is_coder_alone = self.tasks == [OPEN] and not params.rerank.models and starts == {"backbone"}
        self.silver = SilverStages(self)
        self._planned += self.silver.stages()
        self._plan_pretraining()
        self.retriever = RetrieverStages(self, self._labels[OPEN])
        self.candidates = self.retriever.candidates
        self._planned += self.retriever.stages()
        self._plan_scorers()
        self._require_own_folders()
        self._sharing.offer(self._planned)
        self._entries = {each.name: each for each in variants.expand(params)}
        self.variants = {name: Workbook(each.params, self, name) for name, each in self._entries.items()}
        self._plan_outputs()

    @classmethod
    def open(cls, params_path: str | Path) -> "Workbook":
        """Open a run by its profile's name or a params file, such as the `params.yaml` that a run leaves.

        A folder that has been run keeps its own params. In a notebook, this also prints the run's `notices`.
        """
        provenance.imported()  # what the notebook has imported so far, before it can be edited
        workbook = cls(profiles.of_folder(params_path))
        if (name := workbook.params.variant) and name not in workbook.variants:
            raise UserError(
                f"variant: the run has no variant {name} ({', '.join(workbook.variants) or 'none'})"
            )
        if "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
            for line in [*notices.other_params(workbook, params_path), *workbook.notices()]:
                print(line)
        return workbook.variants[name] if name else workbook

    def notices(self) -> list[str]:
        """Return a line for each thing in the run's folder that is not as a user would take it to be."""
        return notices.of_run(self)

    def of_older_code(self) -> list[Stage]:
        """Return the finished stages whose code has changed since they ran, and those that follow them."""
        found: dict[Stage, None] = {}
        for stage in self.stages():
            if (stage.changed_code or any(need in found for need in stage.needs)) and stage.done:
                found[stage] = None
        return list(found)

    def _plan_data(self) -> None:
        params, data = self.params, self.params.data
        self.data = self.stage(
            "data", "01_data", data.settings(), section="data", source_digest=self._source_digest
        )
        self.has_notes, self.has_codes = sources.has_notes(data), sources.has_codes(data)
        if not (self.has_notes or self.has_codes):
            raise UserError(f"data.path: {data.path} has neither a note nor a code")
        self.tasks: list[str] = [t for t in TASKS if t in params.tasks and self.has_notes and self.has_codes]
        # No training stage names the audit as an input. It is in 01_data, which every other job waits for.
        self.audit = self.stage("audit", "01_data", {}, self.data)
        case = params.backbone.model_dump(include={"lowercase"}, exclude_none=True)
        self.tokens = self.stage("tokens", "01_data", {"backbone": params.backbone.name, **case}, self.data)
        self._planned += [self.data, self.audit, *[self.tokens] * self.has_notes]
        self._labels = {task: self._labels_stage(task) for task in TASKS}
        needed = {*self.tasks, *["top50"] * bool("rare50" in self.tasks and params.rare_finetune.from_top50)}
        self._planned += [self._labels[task] for task in TASKS if task in needed]

    def _plan_pretraining(self) -> None:
        params, seed = self.params, self.params.pretraining_seed
        has = {"histories": self.has_codes or bool(params.data.histories), "notes": self.has_notes}
        for name, (notebook, section, examples, reads) in _PRETRAINING.items():
            schedule = getattr(params, section)
            settings, training = schedule.settings(), Training(schedule, examples, params.max_length(name))
            settings |= {"backbone": params.backbone.settings()} if examples == "notes" else {}
            needs = [self.pretrained.get(each) or getattr(self, each) for each in reads.split()]
            if self.silver.is_planned and examples in ("histories", "pairs"):
                needs.append(self.silver.pairs)
            else:
                settings.pop("sentences", None)
            self.pretrained[name] = self.stage(name, notebook, settings, *needs, seed=seed, training=training)
            if has.get(examples, bool(self.tasks)) and not self.is_coder_alone:
                self._planned.append(self.pretrained[name])
        self.code_encoder, self.notelm_4k, *contrastive = self.pretrained.values()
        self.notecontrast_4k, self.notecontrast_8k, self.notecontrast_8k_icd = contrastive
        settings = {"backbone": params.backbone.settings(), "max_length": params.note_lm.max_length}
        self.backbone = self.stage("backbone", "03_note_lm", settings, seed=seed, section="note_lm")

    def _plan_scorers(self) -> None:
        """Plan the stages that leave dev and test scores, in the order of the tables' rows."""
        seeds = [SeedPlan(self, seed) for seed in self.params.seeds]
        starts = dict.fromkeys(self.start(each.pretrained) for each in seeds[0].finetunings)
        self.clozes = [stage for stage in starts if stage.name.endswith(CLOZE)]
        self.aligned_space = AlignedSpaceStages(self)
        read = [*starts, *(stage.needs[0] for stage in self.clozes), *self.aligned_space.starts]
        self._planned += [self.backbone] * (self.backbone in read) + self.clozes
        for each in (each for seed in seeds for each in seed.finetunings):
            if each.search and each.searches:
                self._planned += [*(trial.stage for trial in each.search.trials), each.search.stage]
            self._planned.append(each.stage)
        self._planned += [stage for seed in seeds for stage in seed.blends]
        self._planned += self.aligned_space.stages()
        self._planned += [stage for seed in seeds for stage in seed.label_attention.values()]
        self._planned += [stage for task in self.tasks for stage in self.tfidf(task) if not self.variant]

    def _require_own_folders(self) -> None:
        """Refuse a head of the user's whose name gives its model another's folder, as Icd or Span could."""
        for home, count in Counter(stage.home for stage in dict.fromkeys(self._planned)).items():
            if count > 1:
                name = home.relative_to(self.params.out)
                raise UserError(f"head: two models would be stored in {name}; give your head another name")

    def _plan_outputs(self) -> None:
        params, retriever, seed = self.params, self.retriever, self.params.pretraining_seed
        shown: dict[str, Any] = {
            "layout": _RESULTS_LAYOUT,
            "data": self.data_name,
            "parsing": params.task.parsing,
        }
        scored = [stage for name in ["", *self.variants] for stage in self.rows(name)]
        scored = list(dict.fromkeys([*scored, *retriever.ablations.values()]))
        if self.variants:  # the tables say what each changes
            base, each = trees.decisive(params), self.variants.items()
            shown |= {
                "variants": {name: trees.differences(base, trees.decisive(one.params)) for name, one in each}
            }
        self.results = self.stage("results", "08_results", shown, self.audit, *scored)
        self.rankings = self.stage(f"{OPEN}/rankings", "08_results", {}, *self.scorers(OPEN))
        drawn = [stage for stage in self.pretrained.values() if stage is not self.notecontrast_4k]
        drawn += self.aligned_space.baseline * self.silver.is_planned  # it is quoted under the figure
        # What is passed on holds less if the data is closed, so opening or closing the data makes it again.
        disclosure = {} if params.data.open else {"closed": True}
        if disclosure:  # the data's patients are counted, and decide which codes are shown
            drawn.append(self.data)
        settings = params.embeddings.settings() | disclosure
        self.embeddings = self.stage(
            "embeddings", "09_embeddings", settings, *drawn, seed=seed, section="embeddings", reads_notes=True
        )
        self.explorer = self.stage(
            "explorer", "09_embeddings", disclosure, self.embeddings, self.notecontrast_4k
        )
        read = [*self.pretrained.values(), *[self._labels[task] for task in self.tasks if task != OPEN][:1]]
        about: dict = {"seed": seed, "section": "probes", "reads_notes": True}
        self.probes = self.stage("probes", "13_use_embeddings", params.probes.settings(), *read, **about)
        self.coder = self.stage(
            "coder", "10_code_notes", disclosure, retriever.matcher, self.results, reads_notes=True
        )
        if self.tasks and not self.variant:  # the base's results have the variants' rows
            self._planned.append(self.results)
            self._planned += [] if self.is_coder_alone else [self.embeddings, self.explorer, self.probes]
            self._planned += [self.rankings] * retriever.is_planned + [self.coder] * retriever.matches_spans

    @property
    def data_name(self) -> str:
        """Return the data's name for titles, in which simulated data and silver pairs are called so."""
        return sources.title(self.params.data) + WITH_SILVER * self.silver.is_planned

    @property
    def audit_counts(self) -> dict[str, int]:
        """Return the counts of the leakage audit, with those of the silver pairs once they are made."""
        pairs = self.silver.pairs
        return self.audit.facts | (pairs.facts["audit"] if self.silver.is_planned and pairs.done else {})

    @property
    def labels(self) -> dict[str, Stage]:
        """Return the labels' stage of each task that is trained on, which for rare50 can include top50."""
        return {task: stage for task, stage in self._labels.items() if stage in self._planned}

    @property
    def left_out(self) -> str:
        """Say in a sentence why some stages are not planned. It is empty if all are."""
        if not self.has_notes:
            return "The data has no notes, so only the code encoder is trained."
        if not self.has_codes:
            trained = "NoteLM and the code encoder are" if self.params.data.histories else "NoteLM is"
            return f"The notes have no codes, so only {trained} trained."
        if self.is_coder_alone:
            return "The params ask for the coder alone, so no other encoder is trained."
        return ""

    def require_task(self, task: str | None = None) -> None:
        """Stop a notebook that is run alone, under params that do not plan it."""
        if not (self.has_notes and self.has_codes):
            raise UserError(f"this notebook needs notes with codes. {self.left_out}")
        if task and task not in self.tasks:
            raise UserError(f"tasks: this notebook serves the task {task}, which is not among them")

    def stages(self) -> Iterator[Stage]:
        """Yield the stages that the data allows, then its variants', in an order in which they can run."""
        every = dict.fromkeys(stage for each in (self, *self.variants.values()) for stage in each._planned)
        return iter(sorted(every, key=lambda stage: _RUN_AS.get(stage.notebook, stage.notebook)))

    def start(self, model: str) -> Stage:
        """Return the stage whose checkpoint a fine-tuning of that model starts from."""
        if model.endswith(CLOZE):
            return self.silver.cloze(self.start(model.removesuffix(CLOZE)))
        return self.pretrained.get(model, self.backbone)

    def scorers(self, task: str) -> list[Stage]:
        """Return the stages whose scores go into a task's tables, for all seeds. The baselines come last."""
        return sorted(
            (stage for stage in self._planned if stage.task == task), key=lambda s: s is self.candidates
        )

    def rows(self, variant: str = "") -> list[Stage]:
        """Return the stages that get a row in the results: of the base, or those that a variant changes.

        The points of a sweep all get the same rows, even where one of them equals the base.
        """
        workbook = self.variants.get(variant, self)
        aligned = [workbook.notecontrast_4k, workbook.notecontrast_8k, workbook.notecontrast_8k_icd]
        aligned += workbook.aligned_space.baseline
        stages = [stage for task in workbook.tasks for stage in workbook.scorers(task)]
        stages += [] if workbook.is_coder_alone else aligned
        if not variant:
            return stages
        entry = self._entries[variant].entry
        sweep = [self.variants[name] for name, each in self._entries.items() if each.entry == entry]
        changed = {(one.notebook, one.name) for each in sweep for one in each._planned if one.variant}
        return [stage for stage in stages if (stage.notebook, stage.name) in changed] or stages

    def finetunings(self, seed: int) -> list[Finetuning]:
        """Return one seed's fine-tunings, in an order in which they can run. A variant omits shared ones."""
        return [each for each in SeedPlan(self, seed).finetunings if each.stage.variant == self.variant]

    def reported(self, task: str) -> list[Finetuning]:
        """Return the fine-tunings whose scores go into a task's tables, for all seeds."""
        return [one for seed in self.params.seeds for one in self.finetunings(seed) if one.stage.task == task]

    def blends(self, seed: int) -> dict[Stage, Finetuning]:
        """Return the stage that adds each re-ranker's scores to the retriever's, with that re-ranker."""
        return {
            stage: each
            for stage, each in SeedPlan(self, seed).blends.items()
            if stage.variant == self.variant
        }

    def label_attention(self, seed: int) -> dict[str, Stage]:
        """Return the label-attention baseline's stage for each task that it runs on."""
        stages = SeedPlan(self, seed).label_attention
        return {task: stage for task, stage in stages.items() if stage.variant == self.variant}

    def tfidf(self, task: str) -> list[Stage]:
        """Return the TF-IDF baseline's stage for each seed. On full it runs only beside the span matcher."""
        if task == OPEN and not self.retriever.matches_spans:
            return []
        settings = self.params.retriever.model_dump(include={"candidates", "terms"}) if task == OPEN else {}
        needs = [self.tokens] if task == OPEN else []  # its ridge regression reads word pieces
        return [
            self.scorer(task, TFIDF, "08_results", seed, settings, *needs, section="retriever")
            for seed in self.params.seeds
        ]

    def stage(
        self, name: str, notebook: str, settings: dict, *needs: Stage, folder: str = "", **about: Any
    ) -> Stage:
        """Describe a stage, by default in the folder of its name. If it has an equal, return that one."""
        slot = Slot(self.params.out, folder or name, self.variant, self._inputs)
        about |= {"log": self.progress_log, "compute": self.params.compute, "slot": slot}
        path = notebooks.path_of(notebook)
        about |= {"notebook_path": path, "is_notebook_a_copy": notebooks.is_a_copy(path)}
        if "backbone" in settings:
            about["watched"] = inputs.backbone_files(self.params.backbone)
        return self._sharing.equal_of(Stage(name, notebook, slot.under(), settings, needs, **about))

    def scorer(
        self, on: str, model: str, notebook: str, seed: int, settings: dict, *needs: Stage, **about: Any
    ) -> Stage:
        """Describe a stage that leaves one model's dev and test scores on a task, under one seed."""
        name, folder = model if on == "top50" else f"{on}/{model}", f"{on}/{model}/seed_{seed}"
        needs, about = (self.data, self._labels[on], *needs), {"task": on} | about
        return self.stage(name, notebook, settings, *needs, folder=folder, seed=seed, **about)

    def _labels_stage(self, task: str) -> Stage:
        """Describe the stage that chooses a task's labels, and checks that their prompt can be built."""
        params, rerank = self.params, self.params.rerank
        if task == OPEN:
            settings = params.task.settings("labels", "rare_labels", "rare_below")
            settings["max_length"] = min(map(params.max_length, [*rerank.models, "notecontrast_8k"]))
            settings |= {"heads": [rerank.head], "slots": rerank.slots, "name_words": rerank.name_words}
            return self.stage(f"{task}/labels", "01_data", settings, self.data, self.tokens, section="task")
        length = {"max_length": params.note_lm.max_length}
        if task == "rare50":
            settings = (
                params.task.settings("min_count")
                | length
                | {"heads": [params.rare_finetune.settings()["head"]]}
            )
            return self.stage("rare50/labels", "01_data", settings, self.data, self.tokens, section="task")
        settings = params.task.settings("min_count", "rare_labels", "rare_below") | length
        settings["heads"] = [params.finetune.settings()["head"], params.span_finetune.head]
        return self.stage("labels", "01_data", settings, self.data, self.tokens, section="task")
