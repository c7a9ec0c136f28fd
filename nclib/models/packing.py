"""Sequences laid end to end, so that no step spends time on padding.

Packs are NumPy arrays, so that another process can build them while the device trains.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from nclib.data.tokens import Tokens
from nclib.models.devices import upload


@dataclass(frozen=True)
class Pack:
    """Several sequences as one row. Every array but `starts` has shape [tokens]."""

    ids: np.ndarray
    positions: np.ndarray  # from 0 in each sequence
    days: np.ndarray
    current: np.ndarray
    starts: np.ndarray  # [sequences]: where each CLS token lies
    lengths: tuple[int, ...]
    global_tokens: tuple[int, ...] = ()  # [sequences]: how many of each one's first tokens, for Longformer
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    def extra(self, name: str) -> np.ndarray:
        """Return one of `data.extra_columns`. It is NaN for CLS, SEP, and a code that came without it."""
        return self.extras.get(name, np.full(len(self), np.nan, np.float32))

    def with_global_cls(self) -> Self:
        return replace(self, global_tokens=(1,) * len(self.lengths))


def pack(sequences: Sequence[Tokens]) -> Pack:
    lengths = tuple(map(len, sequences))
    rows = [(one.ids, np.arange(len(one)), one.days, one.current) for one in sequences]
    filled = [[np.zeros_like(row[0]) if part is None else part for part in row] for row in rows]
    ids, positions, days, current = np.concatenate(filled, axis=1).astype(np.int32)
    global_tokens = tuple(one.global_tokens for one in sequences)
    extras = {
        name: np.concatenate(
            [one.extras.get(name, np.full(len(one), np.nan)) for one in sequences], dtype=np.float32
        )
        for name in {name for one in sequences for name in one.extras}
    }
    return Pack(ids, positions, days, current, np.cumsum((0, *lengths[:-1])), lengths, global_tokens, extras)


def chunks(
    sequences: Sequence[Any], token_budget: int, size: Callable[[Any], int] = len, shortest_first: bool = True
) -> list[list[int]]:
    """Return indices in groups of at most `token_budget` tokens. A longer sequence goes alone.

    The shortest come first by default, because neighbours of one length share an attention call.
    """
    lengths = list(map(size, sequences))
    groups: list[list[int]] = []
    room = 0
    for index in np.argsort(lengths, kind="stable").tolist() if shortest_first else range(len(lengths)):
        if lengths[index] > room:
            groups.append([])
            room = token_budget
        groups[-1].append(index)
        room -= lengths[index]
    return groups


def take(states: Tensor, rows: np.ndarray) -> Tensor:
    """Return `states[rows]`, without making the host wait for the device."""
    return states.index_select(0, upload(rows.ravel(), states.device)).view(*rows.shape, *states.shape[1:])


def in_given_order(rows: Sequence[Tensor], groups: Sequence[list[int]]) -> Tensor:
    """Undo `chunks`: one tensor a group, one row a sequence, back in the order of the sequences."""
    return take(torch.cat(list(rows)), np.argsort(np.concatenate(groups)))
