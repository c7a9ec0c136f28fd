"""What a run is: its params, its data and its stages. Whatever shows results reads only this and them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, get_args

from nclib.errors import UserError
from nclib.evaluation import RETRIEVER
from nclib.params import FULL, Params, TaskName
from nclib.workbook.stage import Stage

TASKS: tuple[str, ...] = get_args(TaskName)
WITH_SILVER = ", with model-labelled pairs"  # follows the data's name
ALIGNED = ("notecontrast_4k", "notecontrast_8k", "notecontrast_8k_icd")
PRETRAINED = ("code_encoder", "notelm_4k", *ALIGNED)
_NEEDS = {
    "candidates": "That needs `full` among the tasks.",
    "coder": "That needs the task full, retriever.method=spans, and no retriever.candidates_path.",
}


@dataclass(frozen=True)
class Source:
    """What is known of the files that the data comes from."""

    digest: str
    name: str
    has_notes: bool = True
    has_codes: bool = True
    is_simulated: bool = False
    histories_name: str = ""  # if they have a source of their own
    warnings: list[str] = field(default_factory=list)  # of leaks that no audit could find


class _Only:
    """An attribute that gives a run's only stage of that kind."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.kind = name

    def __get__(self, run: "Run", owner: type) -> Stage:
        return run.stage(self.kind) if run else self  # type: ignore[return-value]


class Run:
    """A run or, given its `base`, a variant, which has the base's very stages where it changes nothing."""

    data, audit, tokens, silver_pairs = _Only(), _Only(), _Only(), _Only()
    code_encoder, backbone, notelm_4k = _Only(), _Only(), _Only()
    notecontrast_4k, notecontrast_8k, notecontrast_8k_icd = _Only(), _Only(), _Only()
    matcher, results, errors, embeddings, explorer, probes, coder = (_Only() for _ in range(7))

    def __init__(
        self,
        params: Params,
        source: Source,
        decisive: dict[str, Any],  # by key, all that can decide a result
        base: "Run | None" = None,
        variant: str = "",
        sweep: str = "",  # the variant's entry in `variants`
    ) -> None:
        self.params = params
        self.source = source
        self.decisive = decisive
        self.base = base or self
        self.variant = variant
        self.sweep = sweep
        self.variants: dict[str, Any] = {}
        self.own: list[Stage] = []  # in the order of the tables' rows

    @property
    def tasks(self) -> list[str]:
        if not (self.source.has_notes and self.source.has_codes):
            return []
        return [task for task in TASKS if task in self.params.tasks]

    @property
    def seeds(self) -> list[int]:
        """Return the params' seeds, and then any that a notebook has added."""
        added = (stage.seed for stage in self.own if stage.is_of_a_seed and stage.seed is not None)
        return list(dict.fromkeys([*self.params.seeds, *added]))

    @property
    def is_coder_alone(self) -> bool:
        """Say whether no model that the params ask for starts from one of the paper's."""
        params = self.params
        starts = {each.start for each in (params.matching, *map(params.ablation, params.ablations))}
        return self.tasks == [FULL] and not params.rerank.models and starts == {"backbone"}

    @property
    def left_out(self) -> str:
        """Say in a sentence why it lacks some of the paper's stages. It is empty if it has all."""
        if not self.source.has_notes:
            return "The data has no notes, so only the code encoder is trained."
        if not self.source.has_codes:
            trained = "NoteLM and the code encoder are" if self.params.data.histories else "NoteLM is"
            return f"The notes have no codes, so only {trained} trained."
        if self.is_coder_alone:
            return "The params ask for the coder alone, so no other encoder is trained."
        return ""

    @property
    def data_name(self) -> str:
        """Return the data's name for titles, in which simulated data and silver pairs are called so."""
        return self.source.name + WITH_SILVER if self.has("silver_pairs") else self.source.name

    def of_kind(self, *kinds: str) -> list[Stage]:
        return [stage for stage in self.own if stage.kind in kinds]

    def has(self, kind: str) -> bool:
        return bool(self.of_kind(kind))

    def is_done(self, kind: str) -> bool:
        """Say whether it has stages of a kind, and all are done."""
        return self.has(kind) and all(stage.done for stage in self.of_kind(kind))

    def stage(self, kind: str) -> Stage:
        return self._first(kind, self.of_kind(kind))

    @property
    def candidates(self) -> Stage:
        """Return the stage that gives the task full its candidates, by whichever method."""
        return self._first("candidates", [stage for stage in self.own if stage.model.base == RETRIEVER])

    def _first(self, kind: str, stages: list[Stage]) -> Stage:
        if not stages:
            raise UserError(f"this run has no stage {kind}. {self.left_out or _NEEDS.get(kind, '')}".strip())
        return stages[0]

    def labels(self, task: str) -> Stage:
        return self._first(f"{task}/labels", [each for each in self.of_kind("labels") if each.task == task])

    def stages(self) -> Iterator[Stage]:
        """Yield what `notecontrast run` makes, of its variants too, in an order in which it can."""
        every = dict.fromkeys(stage for run in (self, *self.variants.values()) for stage in run.own)
        return iter(sorted((stage for stage in every if not stage.on_request), key=lambda s: s.notebook))

    def scorers(self, task: str) -> list[Stage]:
        """Return the stages whose scores go into a task's tables, for all seeds. The retriever comes last."""
        stages = [stage for stage in self.own if stage.has_row and stage.task == task]
        return sorted(stages, key=lambda stage: stage.model.base == RETRIEVER)

    def rows(self, variant: str = "") -> list[Stage]:
        """Return the stages that get a row in the results: of the base, or those that a variant changes.

        The points of a sweep all get the same rows, even where one of them equals the base.
        """
        run = self.variants.get(variant, self)
        stages = [stage for task in run.tasks for stage in run.scorers(task)]
        stages += run.of_kind(*ALIGNED, "backbone_retrieval")
        if not variant:
            return stages
        sweep = [each for each in self.variants.values() if each.sweep == run.sweep]
        changed = {(stage.kind, stage.name) for each in sweep for stage in each.own if stage.variant}
        return [stage for stage in stages if (stage.kind, stage.name) in changed] or stages

    def of_older_code(self) -> list[Stage]:
        """Return the finished stages whose code has changed since they ran, and those that follow them."""
        found: dict[Stage, None] = {}
        for stage in self.stages():
            if (stage.changed_code or any(need in found for need in stage.needs)) and stage.done:
                found[stage] = None
        return list(found)
