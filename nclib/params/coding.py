"""The coding tasks, and fine-tuning on them."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
)

from nclib.params.kinds import ModelName, Rate, Section, Several, System
from nclib.params.pretraining import Schedule


class Task(Section):
    labels: Annotated[int, Field(ge=2, le=50)] = 50
    systems: Annotated[Several[System], Field(min_length=1)] = ["icd10cm", "icd10pcs", "icd9cm", "icd9pcs"]


class Finetune(Schedule):
    steps: PositiveInt = 1500
    batch_size: PositiveInt = 64
    learning_rate: Rate = 2.5e-5
    warmup_steps: NonNegativeInt = 200
    head: Literal["linear", "verbaliser"] = "linear"
    models: Annotated[Several[ModelName], Field(min_length=1)] = [
        "notelm_4k",
        "notecontrast_4k",
        "notecontrast_8k",
        "notecontrast_8k_icd",
    ]


class SpanFinetune(Finetune):
    models: Several[ModelName] = []
    window: Annotated[int, Field(ge=1, le=16)] = 3  # tokens in a span
