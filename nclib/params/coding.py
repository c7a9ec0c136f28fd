"""The coding tasks, and fine-tuning on them."""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt

from nclib.params.kinds import (
    ADDED,
    Decay,
    InputPath,
    Length,
    ModelName,
    Rate,
    Section,
    Several,
    Start,
    Tunable,
)
from nclib.params.own_code import OwnParams, built_in_or_own
from nclib.params.pretraining import Schedule
from nclib.settings import Parsing, PromptHeadName, System, TaskName

HeadName = Literal[PromptHeadName]  # and any file of nclib/models/heads that is named here
LabelCount = Annotated[int, Field(ge=2, le=50)]


class Task(Section):
    """How the labels of the three coding tasks are chosen."""

    labels: LabelCount = 50
    """The task `top50` has this many of the most frequent codes as its labels."""
    systems: Annotated[Several[System], Field(min_length=1)] = list(get_args(System))
    """Among the US editions of ICD, only codes of these can be labels."""
    parsing: Annotated[Parsing, ADDED] = "correct"
    """`literature` reads ICD-9 procedures as numbers, as earlier papers did, so 03.31 becomes 33.1."""
    rare_labels: Annotated[int, Field(ge=2, le=500), ADDED] = 50
    """The task `rare50` has at most this many labels."""
    rare_below: Annotated[int, Field(ge=2), ADDED] = 10
    """A code is rare if fewer than this many training notes have it."""
    min_count: Annotated[PositiveInt, ADDED] = 1
    """A label of the task `full` needs this many notes, in all splits together."""


class Grid(Section):
    """Values to try on dev, with the first seed. An empty list keeps the schedule's own value."""

    learning_rate: Several[Rate] = []
    """The search tries each of these learning rates."""
    weight_decay: Several[Decay] = []
    """The search tries each of these weight decays."""


class Finetune(Schedule):
    """Fine-tuning on the task `top50`."""

    steps: PositiveInt = 1500
    batch_size: PositiveInt = 64
    learning_rate: Rate = 2.5e-5
    warmup_steps: NonNegativeInt = 200
    head: Annotated[str, built_in_or_own(*get_args(HeadName))] = "linear"
    """The head is the paper's `linear` or `verbaliser`, or for top50 and rare50 `FILE:NAME`, your own."""
    head_params: Annotated[OwnParams, ADDED] = {}
    """Where `head` can be and is your own, it is given these as keyword arguments."""
    models: Annotated[Several[Tunable], Field(min_length=1)] = list(get_args(ModelName))
    """Each of these models is fine-tuned. A name that ends in `_cloze` is first trained as `cloze` says."""
    grid: Annotated[Grid, ADDED] = Grid()
    SEARCHED: ClassVar = ("learning_rate", "weight_decay")

    def grid_points(self) -> list[Self]:
        """Return the schedule at each point of its grid, or nothing if it has no grid."""
        if not (self.grid.learning_rate or self.grid.weight_decay):
            return []
        rates = self.grid.learning_rate or [self.learning_rate]
        decays = self.grid.weight_decay or [self.weight_decay]
        points = ({"learning_rate": rate, "weight_decay": decay} for rate in rates for decay in decays)
        return [self.model_copy(update=point) for point in points]


class SpanFinetune(Finetune):
    """Fine-tuning on `top50` with the span head, which is not in the paper and is off by default."""

    head: PromptHeadName = "linear"
    """This prompt head is trained together with the span head."""
    models: Several[Tunable] = []
    window: Annotated[int, Field(ge=1, le=16)] = 3
    """A span has this many tokens."""


class RareFinetune(Finetune):
    """Fine-tuning on the task `rare50`."""

    steps: PositiveInt = 500
    batch_size: PositiveInt = 48
    weight_decay: Decay = 0.1
    from_top50: Several[Tunable] = ["notecontrast_8k", "notecontrast_8k_icd"]
    """These models are also fine-tuned starting from their `top50` checkpoint."""


class Rerank(Finetune):
    """Fine-tuning on the task `full`, where the model re-ranks the retriever's candidates."""

    steps: PositiveInt = 10_000
    batch_size: PositiveInt = 192
    """One loss is computed over this many prompts, of which a note has several."""
    learning_rate: Rate = 5e-5
    warmup_steps: NonNegativeInt = 2000
    head: PromptHeadName = "linear"
    """The head is the paper's `linear` or `verbaliser`."""
    models: Several[Tunable] = ["notecontrast_8k_icd"]
    slots: PositiveInt = 50
    """One prompt holds this many candidates."""
    name_words: PositiveInt = 15
    """A prompt keeps this many words of each candidate's description."""
    depth: Annotated[PositiveInt | None, ADDED] = None
    """If it is set, only this many of a note's best candidates are re-ranked."""


class Retriever(Section):
    """The retriever, which proposes each note's candidate codes in the task `full`."""

    method: Literal["spans", "ridge"] = "spans"
    """`spans` matches spans with the names of codes; `ridge` is a linear model, and leaves no coder."""
    candidates: PositiveInt = 300
    """The retriever proposes this many codes for each note."""
    candidates_path: InputPath | None = None
    """Another system's candidates are read from this path, in place of either method's."""
    denied: Literal["demote", "learn"] = "demote"
    """`demote` ranks a negated, family or hypothetical finding low; `learn` follows the training data."""
    terms: Annotated[int, Field(ge=1, le=32_768)] = 8192
    """The ridge retriever keeps this many terms. Its memory grows with their square."""
    folds: Annotated[int, Field(ge=2)] = 5
    """Ridge gives training notes their candidates by cross-validation with this many folds."""


class MatchingRound(Schedule):
    """The schedule of one round of the span matcher's training."""


class Matching(Section):
    """The training of the span matcher, which is the retriever's encoder."""

    round_kind: ClassVar[type[MatchingRound]] = MatchingRound
    start: Start = "notecontrast_8k_icd"
    """The span matcher starts from the weights of this model."""
    catalogue: Literal["whole", "near_training"] = "whole"
    """`whole` offers every code; `near_training` offers only the training codes and their siblings."""
    further_names: bool = True
    """If true, a code's inclusion terms count as its names, beside its title."""
    names_path: Annotated[Several[InputPath], ADDED] = []
    """These files give codes more names: tables of code and term, or official indexes as XML."""
    evidence: Annotated[Literal["given", "found", "none"], ADDED] = "given"
    """Codes learn phrases from any evidence `given` by the data, or from spans `found` in training."""
    notes: Annotated[PositiveInt | None, ADDED] = None
    """If it is set, a seeded sample of this many notes trains the span matcher and the re-rankers."""
    steps: NonNegativeInt = 15_000
    """The rounds share this many optimiser steps. With 0, the span matcher is not trained."""
    batch_size: PositiveInt = 16
    """One step trains on this many notes."""
    learning_rate: Rate = 5e-5
    """AdamW's learning rate peaks at this value in each round, and then decays linearly."""
    warmup_steps: NonNegativeInt = 200
    """The learning rate rises linearly over this many steps of each round."""
    weight_decay: Decay = 0.01
    """AdamW applies this weight decay."""
    rounds: PositiveInt = 3
    """Training has this many rounds, each of which begins by mining hard negatives."""
    hard_negatives: NonNegativeInt = 16
    """Each note brings this many highly ranked wrong codes to its batch."""
    random_negatives: NonNegativeInt = 2
    """Each note brings this many random codes to its batch."""
    patience: Annotated[PositiveInt | None, ADDED] = None
    """If set, dev is scored five times a round, and training ends after so many without a lower loss."""

    def settings(self, *left_out: str) -> dict[str, Any]:
        """Leave out the paths, since files count by their contents."""
        return super().settings("names_path", *left_out)

    def schedules(self) -> list[MatchingRound]:
        """Return the schedule of each round that has a step."""
        shared = self.model_dump(include={"batch_size", "learning_rate", "warmup_steps", "weight_decay"})
        lengths = (len(range(first, self.steps, self.rounds)) for first in range(self.rounds))
        shared |= {"patience": self.patience, "evaluations": 5 if self.patience else 1}
        return [self.round_kind(steps=steps, **shared) for steps in lengths if steps]


class LabelAttention(Schedule):
    """The label-attention baseline, which is trained from the plain backbone."""

    tasks: Several[TaskName] = []
    """The baseline is trained on these tasks."""
    steps: PositiveInt = 40_000
    batch_size: PositiveInt = 16
    learning_rate: Rate = 5e-5
    warmup_steps: NonNegativeInt = 2000
    head_rate_factor: Rate = 1.0
    """The head's learning rate is the encoder's times this factor."""
    segment: Length = 128
    """The encoder reads a note in segments of this many tokens."""

    def rate_factors(self) -> dict[str, float]:
        return {"head": self.head_rate_factor}
