"""A baseline in the manner of LAAT and PLM-ICD: each label attends to the note with a query of its own."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from nclib.models import heads
from nclib.models.encoders import NoteEncoder
from nclib.models.packing import Pack, pack


class LabelQueries(nn.Module):
    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.keys = nn.Linear(width, width, bias=False)
        self.queries = nn.Linear(width, labels, bias=False)
        self.answers = nn.Linear(width, labels)

    def forward(self, states: Tensor) -> Tensor:
        """Turn one note's [tokens, width] into [labels] logits."""
        weights = self.queries(self.keys(states).tanh()).softmax(0)  # [tokens, labels]
        return (weights * self.answers(states)).sum(0)


class LabelAttender(heads.Head):
    """The encoder reads a note's token ids in segments, and so to its end. The head sees them all at once."""

    def __init__(self, encoder: NoteEncoder, labels: int, segment: int) -> None:
        super().__init__(encoder)
        self.labels = labels
        self.segment = min(segment, encoder.max_length)
        self.head = LabelQueries(encoder.width, labels)

    @property
    def label_count(self) -> int:
        return self.labels

    def start_from_rates(self, rates: np.ndarray) -> None:
        """Set each label's bias from its frequency, which a short run would spend its steps on learning."""
        self.head.answers.bias.data.copy_(torch.from_numpy(rates).logit(1e-6))

    def inputs(self, notes: Sequence[np.ndarray]) -> heads.Inputs:
        step = self.segment - 2
        each = [[self.encoder.frame(ids[at : at + step]) for at in range(0, len(ids), step)] for ids in notes]
        sizes = [sum(map(len, segments)) for segments in each]
        return heads.Inputs(notes, pack([segment for segments in each for segment in segments]), sizes)

    def read(self, prompted: heads.Inputs) -> Tensor:
        return self(prompted.pack, prompted.slots)

    def forward(self, batch: Pack, sizes: list[int]) -> Tensor:
        """Return [notes, labels] logits. `sizes` are each note's tokens in the pack."""
        return torch.stack([self.head(states) for states in self.encoder(batch).split(sizes)])
