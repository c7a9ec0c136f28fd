"""The backbone, and the schedule of each stage before fine-tuning."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from nclib.params.kinds import ADDED, BackboneName, Decay, Dropout, Fraction, Length, Rate, Section
from nclib.params.own_code import OwnParams, built_in_or_own
from nclib.settings import Attention
from nclib.system import named_code

_PAPERS_CHOICES = {
    "loss": "info_nce",
    "pooling": "cls",
    "projection": "linear",
    "temperature": 0.07,
    "learn_temperature": True,
    "masked_word_weight": "learned",
}


class Backbone(Section):
    """The pretrained text encoder that every text model starts from."""

    name: BackboneName = "FacebookAI/roberta-base"
    """This names a masked language model, on the hub or in a folder, or is `icd10cm` or `tiny`."""
    layers: PositiveInt | None = None
    """If it is set, only this many of the backbone's first layers are kept."""
    attention: Attention = "bigbird"
    """A BERT or RoBERTa attends in sparse blocks (`bigbird`) or densely. Other families keep their own."""
    dropout: Dropout = 0.1
    """Hidden states are dropped with this probability."""
    attention_dropout: Dropout = 0.1
    """Attention weights are dropped with this probability. On a CPU, only 0 allows the fused kernel."""
    lowercase: Annotated[bool | None, ADDED] = None
    """Notes are put in lower case, or not. If null, as the tokenizer says, unless its vocabulary is cased."""


class Schedule(Section):
    """The keys that every section that trains a model shares."""

    steps: PositiveInt
    """Training takes this many optimiser steps. Where 0 is allowed, it skips the stage."""
    batch_size: PositiveInt
    """One loss is computed over this many examples. In a contrastive stage it sets the softmax's size."""
    accumulate: PositiveInt = 1
    """One step adds up the gradients of this many batches. This adds no contrastive negatives."""
    learning_rate: Rate
    """AdamW's learning rate peaks at this value, and then decays linearly."""
    warmup_steps: NonNegativeInt
    """The learning rate rises linearly over this many steps."""
    weight_decay: Decay = 0.01
    """AdamW applies this weight decay."""
    evaluations: PositiveInt = 10
    """Dev is scored this many times, evenly spaced up to the last step, to choose the checkpoint."""
    patience: Annotated[PositiveInt | None, ADDED] = None
    """If it is set, training stops after this many evaluations without a better score."""

    def own(self, key: str) -> dict[str, Any] | None:
        """Return the code that a key names, as a checkpoint records it, or None if it is built in."""
        choice = getattr(self, key)
        return (
            named_code.spec(choice, getattr(self, f"{key}_params"))
            if named_code.is_reference(choice)
            else None
        )

    def rate_factors(self) -> dict[str, float]:
        """Return what the learning rate is multiplied by, for the parts of the model that have their own."""
        return {}


class CodeEncoder(Schedule):
    """The code encoder, which is trained to predict masked codes in patients' histories."""

    steps: NonNegativeInt = 200_000
    batch_size: PositiveInt = 2048
    learning_rate: Rate = 7e-4
    warmup_steps: NonNegativeInt = 4000
    layers: PositiveInt = 12
    """The encoder has this many layers."""
    width: Annotated[int, Field(gt=0, multiple_of=2)] = 768
    """Its hidden states have this many dimensions, a multiple of `heads`."""
    heads: PositiveInt = 12
    """Each layer has this many attention heads."""
    dropout: Dropout = 0.1
    """Hidden states are dropped with this probability."""
    attention_dropout: Dropout = 0.1
    """Attention weights are dropped with this probability."""
    max_length: Length = 512
    """A history is cut to this many tokens."""
    mask_rate: Fraction = 0.2
    """This fraction of the codes is chosen for prediction."""
    min_encounters: PositiveInt = 5
    """A patient needs this many encounters to be trained on."""
    min_count: PositiveInt = 10
    """A code must occur this often in training to enter the vocabulary."""
    sequences_per_patient: PositiveInt = 5
    """Each patient gives up to this many sequences, each with another encounter as the current one."""
    time_embedding: Annotated[bool, ADDED] = True
    """If this is false, the encoder is not told how many days each code lies from the current encounter."""
    ancestors: Annotated[bool, ADDED] = False
    """If true, a code's embedding adds one for each of its ancestors, so a rare code is like its kin."""
    from_names: Annotated[bool, ADDED] = False
    """If true, a code's embedding starts from the backbone's vector of its title, so every code has one."""
    encoder: Annotated[str, built_in_or_own("stock"), ADDED] = "stock"
    """The encoder is `stock`, or `FILE:CLASS`, your own subclass of `CodeEncoder`."""
    encoder_params: Annotated[OwnParams, ADDED] = {}
    """Your own encoder is given these as keyword arguments."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")
        return self


class NoteLM(Schedule):
    """NoteLM, the text encoder that is trained to predict masked tokens in notes."""

    steps: NonNegativeInt = 7000
    batch_size: PositiveInt = 1024
    learning_rate: Rate = 5e-4
    warmup_steps: NonNegativeInt = 1000
    max_length: Length = 4096
    """The 4k models read this many tokens of a note."""
    mask_rate: Fraction = 0.2
    """This fraction of the tokens is chosen for prediction."""
    head_steps: NonNegativeInt = 200
    """If the backbone has no masked-LM head, a new one first trains alone for this many steps."""
    dev_notes: PositiveInt = 20_000
    """The dev loss is measured on a seeded sample of at most this many notes."""
    encoder: Annotated[str, built_in_or_own("stock"), ADDED] = "stock"
    """The encoder is `stock`, or `FILE:CLASS`, your own subclass of `NoteEncoder`."""
    encoder_params: Annotated[OwnParams, ADDED] = {}
    """Your own encoder is given these as keyword arguments."""

    def head_schedule(self) -> Self:
        """Return the schedule under which a new masked-LM head trains alone."""
        changes = {"steps": self.head_steps, "learning_rate": 2e-3, "warmup_steps": 0, "accumulate": 1}
        return self.model_copy(update=changes)


class Aligning(Schedule):
    """The choices of a contrastive stage. One that is not set carries on from the stage before."""

    loss: Annotated[Annotated[str, built_in_or_own("info_nce")] | None, ADDED] = None
    """The loss is `info_nce` (at first) or `FILE:NAME`, your own. If null, it is the previous stage's."""
    loss_params: Annotated[OwnParams, ADDED] = {}
    """Your own loss is given these as keyword arguments."""
    pooling: Annotated[Annotated[str, built_in_or_own("cls", "mean")] | None, ADDED] = None
    """Both encoders pool by `cls` (at first), `mean` or `FILE:NAME`. If null, as in the previous stage."""
    pooling_params: Annotated[OwnParams, ADDED] = {}
    """Your own pooling is given these as keyword arguments."""
    projection: Annotated[Annotated[str, built_in_or_own("linear")] | None, ADDED] = None
    """Both projections are `linear` (at first) or `FILE:CLASS`. If null, as in the previous stage."""
    projection_params: Annotated[OwnParams, ADDED] = {}
    """Your own projection is given these as keyword arguments."""
    temperature: Annotated[Annotated[float, Field(ge=0.01, le=1)] | None, ADDED] = None
    """The temperature starts at this value. If null, at 0.07 or where the previous stage left it."""
    learn_temperature: Annotated[bool | None, ADDED] = None
    """The temperature is learned (at first) or stays fixed. If null, as in the previous stage."""

    def choices(self) -> dict[str, Any]:
        """Return those that are set, as `DualEncoder.choose` takes them."""
        choices = self.model_dump(include=set(_PAPERS_CHOICES), exclude_none=True)
        return {key: self.own(key) or choice for key, choice in choices.items()}


class Contrastive4k(Aligning):
    """NoteContrast 4k, which aligns notes with their codes while it still predicts masked tokens."""

    steps: NonNegativeInt = 10_000
    batch_size: Annotated[int, Field(ge=2)] = 64
    accumulate: PositiveInt = 16
    learning_rate: Rate = 1e-4
    warmup_steps: NonNegativeInt = 1000
    weight_decay: Decay = 0.1
    mask_rate: Fraction = 0.2
    """This fraction of a note's tokens is chosen for prediction."""
    masked_word_weight: Annotated[Annotated[float, Field(ge=0)] | Literal["learned"] | None, ADDED] = None
    """The masked-word loss has this weight (at first `learned`). If null, as in the previous stage."""
    sentences: Annotated[NonNegativeInt, ADDED] = 128
    """With `silver.enabled`, each batch also has this many silver sentences."""
    code_rate_factor: Annotated[Rate, ADDED] = 1.0
    """The learning rate of the code side and of the temperature is the text side's times this factor."""
    projection_rate_factor: Annotated[Rate, ADDED] = 1.0
    """The learning rate of the notes' projection is the note encoder's times this factor."""

    def rate_factors(self) -> dict[str, float]:
        code_side = dict.fromkeys(["codes", "code_projection", "log_scale"], self.code_rate_factor)
        return code_side | {"note_projection": self.projection_rate_factor}

    def settings(self, *left_out: str) -> dict[str, Any]:
        """Leave out the paper's choices in the first stage, where naming one is the same as null."""
        papers = _PAPERS_CHOICES if type(self) is Contrastive4k else {}
        return super().settings(*left_out, *(key for key in papers if getattr(self, key) == papers[key]))


class Contrastive8k(Contrastive4k):
    """NoteContrast 8k, which continues the contrastive training on longer notes."""

    batch_size: Annotated[int, Field(ge=2)] = 32
    accumulate: PositiveInt = 32
    learning_rate: Rate = 7.5e-5
    max_length: Length = 8192
    """The 8k models read this many tokens of a note, and no fewer than `note_lm.max_length`."""


class Descriptions(Aligning):
    """NoteContrast 8k ICD, which aligns each code with its written description."""

    steps: NonNegativeInt = 250
    batch_size: Annotated[int, Field(ge=2)] = 1024
    learning_rate: Rate = 1e-4
    warmup_steps: NonNegativeInt = 50
    weight_decay: Decay = 0.1
    max_length: Length = 64
    """A description is cut to this many tokens."""
    code_rate_factor: Rate = 1.0
    """The code side's learning rate is the text side's times this factor."""
