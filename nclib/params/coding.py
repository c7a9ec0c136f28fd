"""The coding tasks, and fine-tuning on them."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from nclib.params.kinds import ADDED, ExistingPath, Length, ModelName, Rate, Section, Several, System
from nclib.params.pretraining import Schedule

TaskName = Literal["top50", "rare50", "full"]
OPEN: TaskName = "full"  # the task whose labels are any codes at all, and whose scores are rankings
PromptHeadName = Literal["linear", "verbaliser"]
HeadName = Literal[PromptHeadName]  # and any file of nclib/models/heads that is named here
Decay = Annotated[float, Field(ge=0)]
LabelCount = Annotated[int, Field(ge=2, le=50)]


class Task(Section):
    labels: LabelCount = 50  # of top50
    systems: Annotated[Several[System], Field(min_length=1)] = ["icd10cm", "icd10pcs", "icd9cm", "icd9pcs"]
    # The literature read ICD-9 procedures as numbers, so that 03.31 became 33.1.
    parsing: Annotated[Literal["correct", "literature"], ADDED] = "correct"
    rare_labels: Annotated[LabelCount, ADDED] = 50
    rare_below: Annotated[int, Field(ge=2), ADDED] = 10  # a rare code has fewer training notes
    min_count: Annotated[PositiveInt, ADDED] = 1  # notes, in all splits together, of a label of full


class Grid(Section):
    """Values to try on dev, with the first seed. An empty list keeps the schedule's own value."""

    learning_rate: Several[Rate] = []
    weight_decay: Several[Decay] = []


class Finetune(Schedule):
    steps: PositiveInt = 1500
    batch_size: PositiveInt = 64
    learning_rate: Rate = 2.5e-5
    warmup_steps: NonNegativeInt = 200
    head: HeadName = "linear"
    models: Annotated[Several[ModelName], Field(min_length=1)] = [
        "notelm_4k",
        "notecontrast_4k",
        "notecontrast_8k",
        "notecontrast_8k_icd",
    ]
    grid: Annotated[Grid, ADDED] = Grid()


class SpanFinetune(Finetune):
    head: PromptHeadName = "linear"
    models: Several[ModelName] = []
    window: Annotated[int, Field(ge=1, le=16)] = 3  # tokens in a span


class RareFinetune(Finetune):
    steps: PositiveInt = 500
    batch_size: PositiveInt = 48
    weight_decay: Decay = 0.1
    from_top50: Several[ModelName] = ["notecontrast_8k", "notecontrast_8k_icd"]


class Rerank(Finetune):
    steps: PositiveInt = 10_000
    batch_size: PositiveInt = 192  # prompts, of which a note has several
    learning_rate: Rate = 5e-5
    warmup_steps: NonNegativeInt = 2000
    head: PromptHeadName = "linear"
    models: Annotated[Several[ModelName], Field(min_length=1)] = ["notecontrast_8k_icd"]
    slots: PositiveInt = 50  # candidates in one prompt
    name_words: PositiveInt = 15  # of a candidate's description
    depth: Annotated[PositiveInt | None, ADDED] = None  # re-rank only so many of a note's best candidates


class Retriever(Section):
    """The first stage of the task full."""

    method: Literal["spans", "ridge"] = "spans"
    candidates: PositiveInt = 300  # for each note
    candidates_path: ExistingPath | None = None  # another system's, in place of the built-in first stage
    denied: Literal["demote", "learn"] = "demote"  # a denied finding: rank it low, or as the data has it
    terms: Annotated[int, Field(ge=1, le=32_768)] = 8192  # of ridge; memory grows with their square
    folds: Annotated[int, Field(ge=2)] = 5  # of ridge


class MatchingRound(Schedule):
    """One of the fits that `Matching` is made of."""


class Matching(Section):
    """The span retriever's encoder."""

    start: Literal["backbone"] | ModelName = "notecontrast_8k_icd"
    catalogue: Literal["whole", "near_training"] = "whole"  # or only the training codes and their siblings
    further_names: bool = True  # inclusion terms, beside a code's title
    notes: Annotated[PositiveInt | None, ADDED] = None  # a sample of training, for it and the re-rankers
    steps: NonNegativeInt = 15_000
    batch_size: PositiveInt = 16
    learning_rate: Rate = 5e-5
    warmup_steps: NonNegativeInt = 200  # of each round
    weight_decay: Decay = 0.01
    rounds: PositiveInt = 3  # share the steps; each begins by mining hard negatives
    hard_negatives: NonNegativeInt = 16  # for each note of a batch
    random_negatives: NonNegativeInt = 2

    def schedules(self) -> list[MatchingRound]:
        """Of the rounds that have a step."""
        shared = self.model_dump(include={"batch_size", "learning_rate", "warmup_steps", "weight_decay"})
        shares = (len(range(first, self.steps, self.rounds)) for first in range(self.rounds))
        return [MatchingRound(steps=steps, evaluations=1, **shared) for steps in shares if steps]


class LabelAttention(Schedule):
    """A baseline, trained from the plain backbone."""

    tasks: Several[TaskName] = []
    steps: PositiveInt = 40_000
    batch_size: PositiveInt = 16
    learning_rate: Rate = 5e-5
    warmup_steps: NonNegativeInt = 2000
    head_rate_factor: Rate = 1.0  # the head's learning rate, over the encoder's
    segment: Length = 128  # tokens that the encoder reads at a time
