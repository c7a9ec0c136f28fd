"""The note encoder and the code encoder, each with a head into the space that they share."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nclib.data.tokens import Tokens
from nclib.models.encoders import CodeEncoder, Encoder, NoteEncoder
from nclib.models.packing import chunks, in_given_order, pack

MAX_LOG_SCALE = math.log(100)


class Projection(nn.Module):
    """The layer that maps a CLS state to a unit vector in the shared space."""

    def __init__(self, width: int, shared_width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.linear = nn.Linear(width, shared_width, bias=False)
        nn.init.normal_(self.linear.weight, std=width**-0.5)

    def forward(self, states: Tensor) -> Tensor:
        return F.normalize(self.linear(self.norm(states)), dim=-1)


class DualEncoder(nn.Module):
    """The paper's model: two encoders that the contrastive loss (InfoNCE) aligns in one space."""

    def __init__(self, notes: NoteEncoder, codes: CodeEncoder) -> None:
        super().__init__()
        self.notes, self.codes = notes, codes
        self.note_projection = Projection(notes.width, notes.width)
        self.code_projection = Projection(codes.width, notes.width)
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))
        self.log_variances = nn.Parameter(torch.zeros(2))  # of the contrastive and the masked-word loss

    @property
    def scale(self) -> Tensor:
        """Return 1 / temperature, clamped to [1, 100]. The gradient passes the clamp, so it cannot stick."""
        excess = self.log_scale - self.log_scale.clamp(0, MAX_LOG_SCALE)
        return (self.log_scale - excess.detach()).exp()

    def note_vectors(self, notes: Sequence[Tokens], token_budget: int) -> Tensor:
        return self.note_projection(cls_states(self.notes, notes, token_budget))

    def code_vectors(self, code_sets: Sequence[Tokens], token_budget: int) -> Tensor:
        return self.code_projection(cls_states(self.codes, code_sets, token_budget))


def cls_states(encoder: Encoder, sequences: Sequence[Tokens], token_budget: int) -> Tensor:
    groups = chunks(sequences, token_budget)
    packs = (pack([sequences[i] for i in group]) for group in groups)
    return in_given_order([encoder(batch, batch.starts) for batch in packs], groups)
