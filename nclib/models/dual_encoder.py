"""The note encoder and the code encoder, each with a head into the space that they share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nclib.data.tokens import Tokens
from nclib.models import own_code
from nclib.models.encoders import CodeEncoder, Encoder, NoteEncoder
from nclib.models.packing import Pack, chunks, in_given_order, pack, take
from nclib.system import named_code

MAX_LOG_SCALE = math.log(100)
_NAMES_AT_ONCE = 4096


class Projection(nn.Module):
    """The layer that maps a pooled state to a unit vector in the shared space."""

    def __init__(self, width: int, shared_width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.linear = nn.Linear(width, shared_width, bias=False)
        nn.init.normal_(self.linear.weight, std=width**-0.5)

    def forward(self, states: Tensor) -> Tensor:
        return F.normalize(self.linear(self.norm(states)), dim=-1)


class _OwnProjection(nn.Module):
    def __init__(self, spec: dict, width: int, shared_width: int) -> None:
        super().__init__()
        self.own = own_code.build(spec, width, shared_width)

    def forward(self, states: Tensor) -> Tensor:
        return F.normalize(self.own(states), dim=-1)


def _projection(choice: str | dict, encoder: Encoder, shared_width: int) -> nn.Module:
    widths = encoder.width, shared_width
    return (_OwnProjection(choice, *widths) if isinstance(choice, dict) else Projection(*widths)).to(
        encoder.device
    )


class MeanPooling(nn.Module):
    def forward(self, states: Tensor) -> Tensor:
        """Turn one sequence's [tokens, width] into [width]."""
        return states.mean(0)


def _pooling(choice: str | dict, encoder: Encoder) -> nn.Module | None:
    if isinstance(choice, dict):
        return own_code.build(choice, width=encoder.width).to(encoder.device)
    return MeanPooling() if choice == "mean" else None


class DualEncoder(nn.Module):
    """The paper's model: two encoders that the contrastive loss (InfoNCE) aligns in one space."""

    def __init__(self, notes: NoteEncoder, codes: CodeEncoder) -> None:
        super().__init__()
        self.notes = notes
        self.codes = codes
        self.note_projection: Any = Projection(notes.width, notes.width)
        self.code_projection: Any = Projection(codes.width, notes.width)
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))
        self.log_variances = nn.Parameter(torch.zeros(2))  # of the contrastive and the masked-word loss
        self.choices: dict[str, Any] = {}  # where it departs from the paper
        self.loss: Any = None  # None stands for InfoNCE, and for pooling by the CLS state
        self.note_pooling: Any = None
        self.code_pooling: Any = None

    def choose(self, choices: dict[str, Any]) -> None:
        """Set the loss, the pooling and the like. Any that is omitted or repeated stays as it is."""
        choices = dict(choices)
        device = self.log_scale.device
        if temperature := choices.pop("temperature", None):
            self.log_scale.data.fill_(math.log(1 / temperature))
        new = {key: value for key, value in choices.items() if value != self.choices.get(key)}
        if "projection" in new and new["projection"] != self.choices.get("projection", "linear"):
            self.note_projection = _projection(new["projection"], self.notes, self.notes.width)
            self.code_projection = _projection(new["projection"], self.codes, self.notes.width)
        self.choices = self.choices | new
        if loss := new.get("loss"):  # vectors need no loss, so a model opens without the code of its own
            is_own = loss != "info_nce" and named_code.can_load(loss)
            self.loss = own_code.build(loss).to(device) if is_own else None
        if pooling := new.get("pooling"):
            self.note_pooling = _pooling(pooling, self.notes)
            self.code_pooling = _pooling(pooling, self.codes)
        self.log_scale.requires_grad_(self.choices.get("learn_temperature", True))

    @property
    def has_own_projection(self) -> bool:
        return isinstance(self.choices.get("projection"), dict)

    @property
    def lacks_its_loss(self) -> bool:
        """Return whether it was trained with a loss of the user's that no open profile names."""
        return self.loss is None and isinstance(self.choices.get("loss"), dict)

    @property
    def scale(self) -> Tensor:
        """Return 1 / temperature, clamped to [1, 100]. The gradient passes the clamp, so it cannot stick."""
        excess = self.log_scale - self.log_scale.clamp(0, MAX_LOG_SCALE)
        return (self.log_scale - excess.detach()).exp()

    def note_vectors(self, notes: Sequence[Tokens], token_budget: int) -> Tensor:
        return self.note_projection(cls_states(self.notes, notes, token_budget, self.note_pooling))

    def code_vectors(self, code_sets: Sequence[Tokens], token_budget: int) -> Tensor:
        return self.code_projection(cls_states(self.codes, code_sets, token_budget, self.code_pooling))


def pooled(
    encoder: Encoder, batch: Pack, pooling: nn.Module | None, rows: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Return one state for each sequence of a pack, and from the same forward pass the states at `rows`."""
    if pooling is None:
        states = encoder(batch.with_global_cls(), np.r_[batch.starts, rows])
        return states.split([len(batch.starts), len(rows)])
    states = encoder(batch)
    return torch.stack([pooling(sequence) for sequence in states.split(batch.lengths)]), take(states, rows)


def cls_states(
    encoder: Encoder, sequences: Sequence[Tokens], token_budget: int, pooling: nn.Module | None = None
) -> Tensor:
    """Return [sequences, width]: each one's CLS state, or what `pooling` makes of all its states."""
    groups = chunks(sequences, token_budget)
    packs = (pack([sequences[i] for i in group]) for group in groups)
    return in_given_order([pooled(encoder, batch, pooling, np.zeros(0, int))[0] for batch in packs], groups)


@torch.no_grad()
def name_vectors(encoder: NoteEncoder, names: Sequence[str], token_budget: int) -> Tensor:
    """Return [names, width] on the CPU: the mean of each name's token states, scaled to length 1."""
    parts = []
    for start in range(0, len(names), _NAMES_AT_ONCE):
        tokens = [encoder.tokenize(name) for name in names[start : start + _NAMES_AT_ONCE]]
        parts.append(F.normalize(cls_states(encoder.eval(), tokens, token_budget, MeanPooling())).cpu())
    return torch.cat(parts)
