"""One sequence of token ids, as every encoder takes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Tokens:
    """One note, prompt or code history, special tokens included."""

    ids: np.ndarray  # [length]
    days: np.ndarray | None = None  # [length], codes only: signed days from the current encounter
    current: np.ndarray | None = None  # [length], codes only: 1 in the current encounter
    global_tokens: int = 0  # so many at its start are a prompt, to which Longformer gives global attention
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # [length] each, from the codes table

    def __len__(self) -> int:
        return len(self.ids)
