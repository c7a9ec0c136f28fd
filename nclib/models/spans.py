"""Spans of a note and names of codes as vectors in one space: each is the mean of its tokens' states."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nclib.data.tokens import Tokens
from nclib.models.devices import upload
from nclib.models.encoders import AS_PLAIN_TEXT, NoteEncoder
from nclib.models.packing import Pack, chunks, pack, take

NAME_TOKENS = 48
PASSAGE = 64  # tokens read at a time: in a whole note, each word's vector is blurred by all the others


@dataclass(frozen=True)
class Packed:
    parts: list[tuple[Pack, np.ndarray, np.ndarray]]  # a pack, its phrases' rows, and where each one's begin
    order: np.ndarray  # puts the parts' phrases back as they were given

    @property
    def tokens(self) -> int:
        return sum(len(batch) for batch, _, _ in self.parts)

    def vectors(self, encoder: NoteEncoder) -> Tensor:
        """Return [phrases, width]: the mean of each phrase's token states, scaled to length 1."""
        device = encoder.device
        sums = [
            F.embedding_bag(upload(rows, device), encoder(batch), upload(offsets, device), mode="sum")
            for batch, rows, offsets in self.parts
        ]
        return F.normalize(take(torch.cat(sums), self.order), dim=-1)


@dataclass(frozen=True)
class Phrases:
    """Stretches of some sequences, each of which becomes one vector."""

    sequences: Sequence[Tokens]
    owner: np.ndarray  # [phrases], in `sequences`
    tokens: np.ndarray  # [phrases, 2]: start and end in its sequence

    @classmethod
    def of_windows(cls, sequences: Sequence[Tokens], width: int | None = None) -> Self:
        """Take every `width` consecutive tokens between CLS and SEP, or with no width all of them as one."""
        rows = []
        for owner, sequence in enumerate(sequences):
            first, end = (1, len(sequence) - 1) if len(sequence) > 2 else (0, 2)
            size = min(width or end, end - first)
            rows += [(owner, start, start + size) for start in range(first, end - size + 1)]
        table = np.array(rows)
        return cls(sequences, table[:, 0], table[:, 1:])

    @classmethod
    def of_names(cls, names: Sequence[str], encoder: NoteEncoder) -> Self:
        """Make one phrase of each name, tokenized after a space as its words would be in a sentence."""
        encoded = encoder.tokenizer([f" {name}" for name in names], **AS_PLAIN_TEXT)
        return cls.of_windows([encoder.frame(ids, NAME_TOKENS) for ids in encoded.input_ids])

    def packed(self, token_budget: int | None = None) -> Packed:
        """Pack the sequences in chunks that fit the budget, or with no budget in one pack as they come."""
        groups = chunks(self.sequences, token_budget) if token_budget else [list(range(len(self.sequences)))]
        group_of, start_of = np.empty((2, len(self.sequences)), int)
        packs = [pack([self.sequences[i] for i in group]) for group in groups]
        for number, (group, batch) in enumerate(zip(groups, packs, strict=True)):
            group_of[group] = number
            start_of[group] = batch.starts
        parts = []
        members = [np.flatnonzero(group_of[self.owner] == n) for n in range(len(groups))]
        for batch, phrases in zip(packs, members, strict=True):
            starts, ends = (self.tokens[phrases] + start_of[self.owner[phrases], None]).T
            offsets = np.r_[0, (ends - starts).cumsum()]
            rows = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(ends - starts)
            parts.append((batch, rows, offsets[:-1]))
        return Packed(parts, np.argsort(np.concatenate(members)))
