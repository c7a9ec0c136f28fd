"""Every param, with its type and range. Defaults are the paper's values wherever it gives one."""

from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

TINY = "tiny"  # the backbone that is made on the spot
T = TypeVar("T")
ModelName = Literal["notelm_4k", "notecontrast_4k", "notecontrast_8k", "notecontrast_8k_icd"]
System = Literal["icd10cm", "icd10pcs", "icd9cm", "icd9pcs"]


def _existing(path: Path) -> Path:
    if not path.expanduser().exists():
        raise ValueError(f"{path} does not exist")
    return path.expanduser().resolve()


def _anchored(name: str) -> str:
    """A hub name or TINY as it is; a folder in full, since notebooks run elsewhere."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if name != TINY and folder.is_dir() else name


def _distinct(values: list) -> list:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


def _listed(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _not_blank(value: object) -> object:
    if value == "":
        raise ValueError("the path is empty")
    return value


ExistingPath = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(_existing)]
Several = Annotated[list[T], BeforeValidator(_listed), AfterValidator(_distinct)]
Rate = Annotated[float, Field(gt=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(gt=0, lt=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Length = Annotated[int, Field(ge=8)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Source(Section):
    format: Literal["simulated", "codiesp", "mimic3"] = "simulated"
    path: ExistingPath | None = None
    patients: Annotated[int, Field(ge=20)] = 1000  # simulated only
    seed: Seed = 0  # of the simulation, the patient split and the ICD-9 to ICD-10 draw

    @model_validator(mode="after")
    def _path_suits_format(self) -> Self:
        if self.format == "mimic3" and self.path is None:
            raise ValueError("format mimic3 needs a path, to the PhysioNet folder or zip")
        if self.format == "simulated" and self.path is not None:
            raise ValueError("format simulated reads no path; set the format of your files too")
        return self


class Data(Source):
    open: bool = False  # only open data may be quoted in a notebook
    dev_share: Share = 0.1  # of patients, where the source has no published split
    test_share: Share = 0.1
    gem_path: ExistingPath | None = None  # CMS's ICD-9 to ICD-10 file, in place of the bundled table
    histories: Source | None = None  # code histories from elsewhere than the notes

    @model_validator(mode="after")
    def _leaves_training_patients(self) -> Self:
        if self.dev_share + self.test_share >= 1:
            raise ValueError("dev_share and test_share leave no training patients")
        return self


class Backbone(Section):
    name: Annotated[str, Field(min_length=1), AfterValidator(_anchored)] = "FacebookAI/roberta-base"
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


class Embeddings(Section):
    codes: Annotated[int, Field(ge=20)] = 5000
    neighbours: Annotated[int, Field(ge=2)] = 15  # UMAP's


class Compute(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    token_budget: PositiveInt = 16_384  # tokens in one forward pass; a longer note goes alone


class Params(Section):
    out: Path
    seeds: Annotated[Several[Seed], Field(min_length=1)] = [7, 11, 13, 17, 19]
    pretraining_seed: Seed = 7
    data: Data = Data()
    backbone: Backbone = Backbone()
    code_encoder: CodeEncoder = CodeEncoder()
    note_lm: NoteLM = NoteLM()
    contrastive_4k: Contrastive4k = Contrastive4k()
    contrastive_8k: Contrastive8k = Contrastive8k()
    descriptions: Descriptions = Descriptions()
    task: Task = Task()
    finetune: Finetune = Finetune()
    span_finetune: SpanFinetune = SpanFinetune()
    embeddings: Embeddings = Embeddings()
    compute: Compute = Compute()

    @model_validator(mode="after")
    def _stretch_lengthens(self) -> Self:
        if self.contrastive_8k.max_length < self.note_lm.max_length:
            raise ValueError("contrastive_8k.max_length is below note_lm.max_length")
        return self
