"""One encoder that reads a note's spans and the codes' names into the same space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nclib.coder.reading import Reading
from nclib.data.tokens import Tokens
from nclib.models import devices
from nclib.models.encoders import NoteEncoder
from nclib.models.packing import Pack, chunks, pack, take

NAME_TOKENS = 48
EVEN_ODDS = 0.75  # the cosine that adds nothing to a logit


@dataclass(frozen=True)
class Phrases:
    """Stretches of some sequences, each of which becomes one vector."""

    sequences: Sequence[Tokens]
    owner: np.ndarray  # [phrases], in `sequences`
    tokens: np.ndarray  # [phrases, 2]: start and end in its sequence

    @classmethod
    def of_spans(cls, readings: Sequence[Reading]) -> Self:
        before = np.cumsum([0, *(len(each.passages) for each in readings)])
        return cls(
            [passage for each in readings for passage in each.passages],
            np.concatenate([each.passage + first for each, first in zip(readings, before, strict=False)]),
            np.concatenate([each.tokens for each in readings]),
        )

    @classmethod
    def of_names(cls, names: Sequence[str], encoder: NoteEncoder) -> Self:
        # After a space, as the same words would be in a sentence.
        spaced = [f" {name}" for name in names]
        encoded = encoder.tokenizer(
            spaced, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        sequences = [encoder.frame(ids, NAME_TOKENS) for ids in encoded.input_ids]
        ends = np.array([max(2, len(sequence) - 1) for sequence in sequences])
        return cls(sequences, np.arange(len(names)), np.c_[np.ones_like(ends), ends])

    def packed(self, token_budget: int) -> "Packed":
        groups = chunks(self.sequences, token_budget)
        group_of, start_of = np.empty((2, len(self.sequences)), int)
        packs = [pack([self.sequences[i] for i in group]) for group in groups]
        for number, (group, batch) in enumerate(zip(groups, packs, strict=True)):
            group_of[group], start_of[group] = number, batch.starts
        parts, members = [], [np.flatnonzero(group_of[self.owner] == n) for n in range(len(groups))]
        for batch, own in zip(packs, members, strict=True):
            starts, ends = (self.tokens[own] + start_of[self.owner[own], None]).T
            offsets = np.r_[0, (ends - starts).cumsum()]
            rows = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(ends - starts)
            parts.append((batch, rows, offsets[:-1]))
        return Packed(parts, np.argsort(np.concatenate(members)))


@dataclass(frozen=True)
class Packed:
    parts: list[tuple[Pack, np.ndarray, np.ndarray]]  # a pack, its phrases' rows, and where each one's begin
    order: np.ndarray  # puts the parts' phrases back as they were given

    @property
    def tokens(self) -> int:
        return sum(len(batch) for batch, _, _ in self.parts)


def priors(counts: np.ndarray, form_rates: np.ndarray) -> np.ndarray:
    """[..., 3]: what is known of a code before the note is read."""
    return np.stack(np.broadcast_arrays(np.log1p(counts), counts > 0, form_rates), -1).astype(np.float32)


class Odds(nn.Module):
    """From a code's best cosine and its priors to a logit."""

    def __init__(self) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor(math.log(20)))
        self.prior_weights = nn.Parameter(torch.tensor([1.0, 0.5, 0.7]))
        self.bias = nn.Parameter(torch.tensor(-4.0))

    def forward(self, cosines: Tensor, priors: Tensor) -> Tensor:
        return self.log_scale.exp() * (cosines - EVEN_ODDS) + priors @ self.prior_weights + self.bias


class SpanMatcher(nn.Module):
    def __init__(self, encoder: NoteEncoder) -> None:
        super().__init__()
        self.encoder, self.odds = encoder, Odds()

    def upload(self, array: np.ndarray) -> Tensor:
        return devices.upload(array, self.encoder.device)

    def forward(self, packed: Packed) -> Tensor:
        """[phrases, width]: the mean of each phrase's tokens, at length 1."""
        sums = [
            F.embedding_bag(self.upload(rows), self.encoder(batch), self.upload(offsets), mode="sum")
            for batch, rows, offsets in packed.parts
        ]
        return F.normalize(take(torch.cat(sums), packed.order), dim=-1)

    @devices.plain_errors()
    @torch.no_grad()
    def embed(self, phrases: Phrases) -> Tensor:
        return self.eval()(phrases.packed(self.encoder.compute.token_budget))

    def embed_names(self, names: Sequence[str]) -> Tensor:
        """Rounded to half precision, in which they are stored."""
        return self.embed(Phrases.of_names(names, self.encoder)).half().float()

    def embed_spans(self, reading: Reading) -> Tensor:
        return self.embed(Phrases.of_spans([reading]))
