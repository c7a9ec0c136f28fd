"""The span matcher: a code's logit is its name's best cosine with a span of the note, plus its priors."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from nclib.models import devices
from nclib.models.encoders import NoteEncoder
from nclib.models.heads import Head
from nclib.models.spans import Packed, Phrases

EVEN_ODDS = 0.75  # the cosine that adds nothing to a logit


def priors(counts: np.ndarray, form_rates: np.ndarray) -> np.ndarray:
    """Return [..., 3]: what is known of a code before the note is read."""
    return np.stack(np.broadcast_arrays(np.log1p(counts), counts > 0, form_rates), -1).astype(np.float32)


class Odds(nn.Module):
    """The layer that turns a code's best cosine and its priors into a logit."""

    def __init__(self) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor(math.log(20)))
        self.prior_weights = nn.Parameter(torch.tensor([1.0, 0.5, 0.7]))
        self.bias = nn.Parameter(torch.tensor(-4.0))

    def forward(self, cosines: Tensor, priors: Tensor) -> Tensor:
        return self.log_scale.exp() * (cosines - EVEN_ODDS) + priors @ self.prior_weights + self.bias


class SpanMatcher(Head):
    def __init__(self, encoder: NoteEncoder) -> None:
        super().__init__(encoder)
        self.odds = Odds()

    def upload(self, array: np.ndarray) -> Tensor:
        return devices.upload(array, self.encoder.device)

    def forward(self, packed: Packed) -> Tensor:
        return packed.vectors(self.encoder)

    @devices.plain_errors()
    @torch.no_grad()
    def embed(self, phrases: Phrases) -> Tensor:
        """Return the phrases' unit vectors, [phrases, width], without dropout or gradients."""
        return self.eval()(phrases.packed(self.encoder.compute.token_budget))

    def embed_names(self, names: Sequence[str]) -> Tensor:
        """Return the names' vectors, rounded to the half precision in which they are stored."""
        return self.embed(Phrases.of_names(names, self.encoder)).half().float()
