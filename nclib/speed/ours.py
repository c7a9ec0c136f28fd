"""Each workload as the notebooks run it, on random tokens and random weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from transformers import BertConfig

from nclib import params
from nclib.data.sequences import Vocabulary
from nclib.data.tokens import Tokens
from nclib.models import backbones
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder, NoteEncoder
from nclib.models.heads.prompt import PromptHead
from nclib.objectives.contrastive import Contrastive
from nclib.objectives.masked_lm import MaskedLM
from nclib.objectives.multilabel import MultiLabel
from nclib.speed import workloads
from nclib.speed.workloads import CODES, LABEL_TOKENS, LABELS, MASK_RATE, Size, Workload

SOFTMAX = params.Contrastive8k().batch_size


@dataclass(frozen=True)
class Shape:
    """What every system's model has in common."""

    size: Size
    dropout: float
    attention_dropout: float

    def config(self, max_length: int, vocabulary: int | None = None) -> dict[str, Any]:
        return {
            "vocab_size": vocabulary or self.size.vocabulary,
            "hidden_size": self.size.width,
            "intermediate_size": 4 * self.size.width,
            "num_hidden_layers": self.size.layers,
            "num_attention_heads": self.size.heads,
            "hidden_act": "gelu",
            "hidden_dropout_prob": self.dropout,
            "attention_probs_dropout_prob": self.attention_dropout,
            "max_position_embeddings": max_length,
        }


def note_encoder(shape: Shape, max_length: int, pattern: str) -> NoteEncoder:
    tokenizer = backbones.load_tokenizer(params.Backbone(name=params.TINY))
    return NoteEncoder(BertConfig(**shape.config(max_length)), tokenizer, pattern)


def _code_encoder(shape: Shape) -> CodeEncoder:
    layers, width, heads, _ = shape.size
    dropouts: dict[str, Any] = {"dropout": shape.dropout, "attention_dropout": shape.attention_dropout}
    size = params.CodeEncoder(layers=layers, width=width, heads=heads, **dropouts)
    return CodeEncoder.fresh(Vocabulary(map(str, range(CODES))), size)


def model(workload: Workload, shape: Shape, pattern: str) -> Any:
    if workload.reads_codes:
        return _code_encoder(shape)
    notes = note_encoder(shape, workload.max_length, pattern)
    if workload.prompted:
        return PromptHead(notes, [" ".join("x" * (LABEL_TOKENS - 2))] * LABELS, "linear")
    return DualEncoder(notes, _code_encoder(shape)) if workload.is_contrastive else notes


def random_tokens(lengths: np.ndarray, vocabulary: int) -> list[Tokens]:
    rng = np.random.default_rng(0)
    return [Tokens(rng.integers(5, vocabulary, length)) for length in lengths.tolist()]


def objective(workload: Workload, model: Any, size: Size, lengths: np.ndarray, token_budget: int) -> Any:
    examples = random_tokens(lengths, CODES if workload.reads_codes else size.vocabulary)
    if workload.prompted:
        return MultiLabel(model, examples, np.eye(len(examples), LABELS, dtype=bool), token_budget)
    if workload.is_contrastive:
        code_sets = random_tokens(np.full(len(lengths), workloads.CODES_IN_AN_ENCOUNTER), CODES)
        return Contrastive(model, examples, code_sets, SOFTMAX, token_budget, MASK_RATE)
    return MaskedLM(model, examples, MASK_RATE, token_budget)
