"""The same objectives on stock transformers models, in padded batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import BertConfig, BertForMaskedLM, BigBirdConfig, BigBirdForMaskedLM

from nclib.data.tokens import Tokens
from nclib.models.attention import FULL_ATTENTION_UP_TO
from nclib.models.devices import upload
from nclib.models.dual_encoder import Projection
from nclib.models.packing import take
from nclib.objectives.contrastive import info_nce
from nclib.objectives.masked_lm import UNMASKED, mask
from nclib.speed.ours import Shape
from nclib.speed.workloads import CODES, CODES_IN_AN_ENCOUNTER, LABEL_TOKENS, LABELS, MASK_RATE, Workload
from nclib.train.steps import Batch, Loss


def stock_model(config: dict[str, Any], pattern: str) -> Any:
    if pattern != "bigbird":
        return BertForMaskedLM(BertConfig(**config, attn_implementation="sdpa"))
    model = BigBirdForMaskedLM(BigBirdConfig(**config))
    for layer in model.bert.encoder.layer:
        layer.attention.register_forward_pre_hook(_in_the_type_of_softmax)
    return model


def _in_the_type_of_softmax(_: nn.Module, inputs: tuple) -> tuple:
    """BigBird scatters its softmax into a tensor of its input's type, and a CPU's autocast makes it bf16."""
    if torch.is_autocast_enabled("cpu"):
        return inputs[0].to(torch.get_autocast_dtype("cpu")), *inputs[1:]
    return inputs


def read(model: Any, ids: Tensor, is_real: Tensor | None = None) -> Tensor:
    """Return a stock model's last hidden states, [examples, length, width]."""
    if isinstance(model, BigBirdForMaskedLM):  # left alone, it stays dense for good after one short batch
        is_long = ids.shape[1] > FULL_ATTENTION_UP_TO
        model.bert.set_attention_type("block_sparse" if is_long else "original_full")
    return model.bert(ids, attention_mask=is_real).last_hidden_state


class Stock(nn.Module):
    def __init__(self, workload: Workload, shape: Shape, pattern: str) -> None:
        super().__init__()
        width = shape.size.width
        vocabulary = CODES if workload.reads_codes else None
        self.encoder = stock_model(shape.config(workload.max_length, vocabulary), pattern)
        self.mask_id = 4
        self.ordinary_ids = np.arange(5, self.encoder.config.vocab_size)
        if workload.prompted:
            self.linear = nn.Linear(width, 1)
        if workload.is_contrastive:
            self.codes = stock_model(shape.config(512, CODES), "dense")
            self.note_projection, self.code_projection = Projection(width, width), Projection(width, width)


class Padded(NamedTuple):
    ids: np.ndarray  # [examples, length], like the next two
    is_real: np.ndarray
    labels: np.ndarray


@dataclass
class Baseline:
    """A stock model's objective. With `padded_to` it follows the paper's recipe, which pads to that length
    and projects every position onto the vocabulary. Without, it does as a careful user would: it sorts by
    length, pads to the longest example, and projects only the masked positions.
    """

    model: Any
    workload: Workload
    examples: list[Tokens]
    at_once: int  # examples in one forward pass, and so in one softmax
    padded_to: int | None
    bf16: bool

    def __len__(self) -> int:
        return len(self.examples)

    def prepare(self, batch: Batch) -> list[Padded]:
        order = sorted(batch.indices, key=lambda index: len(self.examples[index]))
        starts = range(0, len(order), self.at_once)
        return [self._padded(batch, order[start : start + self.at_once]) for start in starts]

    def losses(self, prepared: list[Padded]) -> Iterator[Loss]:
        device = self.model.encoder.device
        for padded in prepared:
            with torch.autocast(device.type, torch.bfloat16, enabled=self.bf16):
                loss = self._loss(padded, device)
            yield Loss(loss / len(prepared), int(padded.is_real.sum()))

    def logits(self, padded: Padded) -> Tensor:
        """Return the logit at each label's mask, [examples, labels]."""
        slots = self._read(padded)[:, LABEL_TOKENS - 1 : LABELS * LABEL_TOKENS : LABEL_TOKENS]
        return self.model.linear(slots).squeeze(-1).float()

    def _padded(self, batch: Batch, indices: list[int]) -> Padded:
        examples = [self.examples[index] for index in indices]
        shape = len(examples), self.padded_to or max(map(len, examples))
        padded = Padded(np.zeros(shape, int), np.zeros(shape, int), np.full(shape, UNMASKED))
        for row, (index, tokens) in enumerate(zip(indices, examples, strict=True)):
            if self.workload.masked:
                masked = mask(tokens, self.model, MASK_RATE, batch.rng(index))
                tokens = masked.tokens
                padded.labels[row, : len(tokens)] = masked.labels
            padded.ids[row, : len(tokens)] = tokens.ids
            padded.is_real[row, : len(tokens)] = 1
        return padded

    def _read(self, padded: Padded) -> Tensor:
        encoder = self.model.encoder
        is_real = None if padded.is_real.all() else upload(padded.is_real, encoder.device)
        return read(encoder, upload(padded.ids, encoder.device), is_real)

    def _loss(self, padded: Padded, device: torch.device) -> Tensor:
        model = self.model
        if self.workload.prompted:
            logits = self.logits(padded)
            return F.binary_cross_entropy_with_logits(logits, torch.eye(*logits.shape, device=device))
        hidden = self._read(padded)
        labels = padded.labels.ravel()
        states = hidden.flatten(0, 1)
        if not self.padded_to:
            rows = np.flatnonzero(labels != UNMASKED)
            states = take(states, rows)
            labels = labels[rows]
        loss = F.cross_entropy(model.encoder.cls(states), upload(labels, device))
        if self.workload.is_contrastive:
            code_sets = torch.randint(5, CODES, (len(hidden), CODES_IN_AN_ENCOUNTER), device=device)
            notes = model.note_projection(hidden[:, 0])
            codes = model.code_projection(read(model.codes, code_sets)[:, 0])
            loss = loss + info_nce(notes, codes, 1 / 0.07, torch.zeros((), dtype=torch.bool, device=device))
        return loss
