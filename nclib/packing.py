"""Sequences laid end to end, so that no step spends time on padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Tokens:
    """One note, prompt or code history, special tokens included."""

    ids: np.ndarray  # [length]
    days: np.ndarray | None = None  # [length], codes only: signed days from the current encounter
    current: np.ndarray | None = None  # [length], codes only: 1 in the current encounter

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Pack:
    """Several sequences as one row. Every tensor but `starts` has shape [tokens]."""

    ids: Tensor
    positions: Tensor  # from 0 in each sequence
    days: Tensor
    current: Tensor
    starts: Tensor  # [sequences]: where each CLS token lies
    lengths: tuple[int, ...]


def pack(sequences: Sequence[Tokens], device: torch.device | str = "cpu") -> Pack:
    lengths = tuple(len(sequence) for sequence in sequences)

    def joined(parts: list[np.ndarray | None]) -> Tensor:
        filled = [np.zeros(n) if part is None else part for part, n in zip(parts, lengths, strict=True)]
        return torch.as_tensor(np.concatenate(filled).astype(np.int64), device=device)

    return Pack(
        ids=joined([sequence.ids for sequence in sequences]),
        positions=joined([np.arange(length) for length in lengths]),
        days=joined([sequence.days for sequence in sequences]),
        current=joined([sequence.current for sequence in sequences]),
        starts=torch.as_tensor(np.cumsum((0, *lengths[:-1])), device=device),
        lengths=lengths,
    )


def chunks(sequences: Sequence[Tokens], token_budget: int) -> list[list[int]]:
    """Indices in groups of at most `token_budget` tokens; a longer sequence goes alone.

    Shortest first, because neighbours of one length share an attention call.
    """
    lengths = [len(sequence) for sequence in sequences]
    groups: list[list[int]] = []
    room = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if lengths[index] > room:
            groups.append([])
            room = token_budget
        groups[-1].append(index)
        room -= lengths[index]
    return groups


def in_given_order(rows: Sequence[Tensor], groups: list[list[int]]) -> Tensor:
    """Undo `chunks`: one tensor a group, one row a sequence, back in the order of the sequences."""
    order = np.argsort(np.concatenate(groups))
    return torch.cat(list(rows))[torch.as_tensor(order, device=rows[0].device)]
