"""A baseline in the manner of LAAT and PLM-ICD: each label attends to the note with a query of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor, nn

from nclib.data.tokens import Tokens
from nclib.models import devices
from nclib.models.encoders import NoteEncoder
from nclib.models.heads import prompt as prompts
from nclib.models.packing import Pack, chunks, pack
from nclib.train.steps import Batch, Loss


class Head(nn.Module):
    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.keys, self.queries = nn.Linear(width, width, bias=False), nn.Linear(width, labels, bias=False)
        self.answers = nn.Linear(width, labels)

    def forward(self, states: Tensor) -> Tensor:
        """One note's [tokens, width] to [labels]."""
        shares = self.queries(self.keys(states).tanh()).softmax(0)  # [tokens, labels]
        return (shares * self.answers(states)).sum(0)


class LabelAttender(nn.Module):
    """The encoder reads a note in segments, and so to its end. The head sees them all at once."""

    def __init__(self, encoder: NoteEncoder, labels: int, segment: int) -> None:
        super().__init__()
        self.encoder, self.labels, self.segment = encoder, labels, min(segment, encoder.max_length)
        self.head = Head(encoder.width, labels)

    def start_from_rates(self, rates: np.ndarray) -> None:
        """Or a short run would spend its steps on learning that most labels are rare."""
        self.head.answers.bias.data.copy_(torch.from_numpy(rates).logit(1e-6))

    def packed(self, notes: Sequence[np.ndarray]) -> tuple[Pack, list[int]]:
        """From word ids: the notes' segments, and how many tokens each note has in them."""
        step = self.segment - 2
        each = [[self.encoder.frame(own[at : at + step]) for at in range(0, len(own), step)] for own in notes]
        return pack([part for parts in each for part in parts]), [sum(map(len, parts)) for parts in each]

    def forward(self, batch: Pack, sizes: list[int]) -> Tensor:
        """[notes, labels]"""
        return torch.stack([self.head(states) for states in self.encoder(batch).split(sizes)])


@dataclass
class LabelAttending:
    model: LabelAttender
    notes: Sequence[np.ndarray]  # word ids
    positives: csr_array  # [notes, at least the model's labels]
    token_budget: int

    def __len__(self) -> int:
        return len(self.notes)

    def _in_chunks(self, places: Sequence[int]) -> Iterator[tuple[list[int], Pack, list[int]]]:
        for group in chunks([Tokens(self.notes[place]) for place in places], self.token_budget):
            own = [places[i] for i in group]
            yield own, *self.model.packed([self.notes[place] for place in own])

    def _gold(self, places: Sequence[int]) -> np.ndarray:
        return self.positives[list(places)][:, : self.model.labels].toarray()

    def prepare(self, batch: Batch) -> list[tuple[Pack, list[int], np.ndarray, int]]:
        return [
            (packed, sizes, self._gold(places).astype(np.float32), len(batch.indices))
            for places, packed, sizes in self._in_chunks(batch.share)
        ]

    def losses(self, prepared: list[tuple[Pack, list[int], np.ndarray, int]]) -> Iterator[Loss]:
        """Summed over the labels: a mean over thousands would leave gradients below Adam's epsilon."""
        for packed, sizes, targets, count in prepared:
            logits = self.model(packed, sizes)
            total = F.binary_cross_entropy_with_logits(
                logits, devices.upload(targets, logits.device), reduction="sum"
            )
            yield Loss(total / count, len(packed))

    @devices.plain_errors()
    @torch.no_grad()
    def predict(self) -> np.ndarray:
        """[notes, labels] logits."""
        logits = np.empty((len(self), self.model.labels), np.float32)
        for places, packed, sizes in self._in_chunks(range(len(self))):
            logits[places] = self.model.eval()(packed, sizes).cpu().numpy()
        return logits

    def evaluate(self) -> dict[str, float]:
        return prompts.dev_metrics(self._gold(range(len(self))), self.predict())
