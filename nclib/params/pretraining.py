"""The backbone, and the schedule of each stage before fine-tuning."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from nclib.params.kinds import ADDED, BackboneName, Dropout, Length, Rate, Section, Share


class Backbone(Section):
    name: BackboneName = "FacebookAI/roberta-base"
    layers: PositiveInt | None = None  # keep only the first layers
    attention: Literal["bigbird", "dense"] = "bigbird"
    dropout: Dropout = 0.1
    attention_dropout: Dropout = 0.1


class Schedule(Section):
    steps: PositiveInt
    batch_size: PositiveInt  # examples in one loss: for a contrastive stage, the size of the softmax
    accumulate: PositiveInt = 1  # batches in one step
    learning_rate: Rate
    warmup_steps: NonNegativeInt
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    evaluations: PositiveInt = 10  # on dev, evenly spaced, the last at the last step
    patience: Annotated[PositiveInt | None, ADDED] = None  # stop after so many evaluations with no better one


class CodeEncoder(Schedule):
    steps: PositiveInt = 200_000
    batch_size: PositiveInt = 2048
    learning_rate: Rate = 7e-4
    warmup_steps: NonNegativeInt = 4000
    layers: PositiveInt = 12
    width: Annotated[int, Field(gt=0, multiple_of=2)] = 768
    heads: PositiveInt = 12
    dropout: Dropout = 0.1
    attention_dropout: Dropout = 0.1
    max_length: Length = 512
    mask_rate: Share = 0.2
    min_encounters: PositiveInt = 5
    min_count: PositiveInt = 10  # the vocabulary cutoff
    sequences_per_patient: PositiveInt = 5

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")
        return self


class NoteLM(Schedule):
    steps: PositiveInt = 7000
    batch_size: PositiveInt = 1024
    learning_rate: Rate = 5e-4
    warmup_steps: NonNegativeInt = 1000
    max_length: Length = 4096
    mask_rate: Share = 0.2
    head_steps: NonNegativeInt = 200  # on the frozen encoder, for a backbone that has no MLM head
    dev_notes: PositiveInt = 20_000  # at most; a seeded sample


class Contrastive4k(Schedule):
    steps: PositiveInt = 10_000
    batch_size: Annotated[int, Field(ge=2)] = 64
    accumulate: PositiveInt = 16
    learning_rate: Rate = 1e-4
    warmup_steps: NonNegativeInt = 1000
    weight_decay: Annotated[float, Field(ge=0)] = 0.1
    mask_rate: Share = 0.2


class Contrastive8k(Contrastive4k):
    batch_size: Annotated[int, Field(ge=2)] = 32
    accumulate: PositiveInt = 32
    learning_rate: Rate = 7.5e-5
    max_length: Length = 8192


class Descriptions(Schedule):
    steps: PositiveInt = 250
    batch_size: Annotated[int, Field(ge=2)] = 1024
    learning_rate: Rate = 1e-4
    warmup_steps: NonNegativeInt = 50
    weight_decay: Annotated[float, Field(ge=0)] = 0.1
    max_length: Length = 64
    code_rate_factor: Rate = 1.0  # the code encoder's and its head's learning rate, over the text side's
