"""What the method is told. `nclib.params` has these keys, with their meanings and defaults."""

from typing import Any, Literal, Protocol

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "native", "bf16", "fp32"]
Attention = Literal["bigbird", "dense"]
Parsing = Literal["correct", "literature"]
System = Literal["icd10cm", "icd10pcs", "icd9cm", "icd9pcs"]
TaskName = Literal["top50", "rare50", "full"]
PromptHeadName = Literal["linear", "verbaliser"]

SPLITS = ("train", "dev", "test")
FULL: TaskName = "full"  # the task whose labels are any codes at all, and whose scores are rankings
TINY = "tiny"  # the backbone that is made on the spot
TOKEN_BUDGET = 16_384


class Schedule(Protocol):
    steps: int
    batch_size: int
    accumulate: int
    learning_rate: float
    warmup_steps: int
    weight_decay: float
    evaluations: int
    patience: int | None

    def rate_factors(self) -> dict[str, float]:
        """Return what the learning rate is multiplied by, for the parts of the model that have their own."""

    def key(self, name: str) -> str:
        """Return one of these keys as a user would set it, for messages."""


class Backbone(Protocol):
    name: str
    layers: int | None
    attention: Attention
    dropout: float
    attention_dropout: float
    lowercase: bool | None


class CodeEncoder(Protocol):
    layers: int
    width: int
    heads: int
    dropout: float
    attention_dropout: float
    max_length: int
    sequences_per_patient: int
    time_embedding: bool
    ancestors: bool
    from_names: bool

    def own(self, key: str) -> dict[str, Any] | None: ...


class Task(Protocol):
    labels: int
    systems: list[System]
    parsing: Parsing
    rare_labels: int
    rare_below: int
    min_count: int


class Ridge(Protocol):
    candidates: int
    terms: int
    folds: int


class Compute(Protocol):
    device: Device = "auto"
    token_budget: int = TOKEN_BUDGET
    precision: Precision = "auto"
    compile: bool | None = None
    workers: int | None = None
    processes: int = 1


class DefaultCompute(Compute):
    """How a model computes until it is placed."""
