"""Coding as yes or no for each label: binary cross-entropy on any head's logits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array, issparse

from nclib.data.tokens import Tokens
from nclib.models import devices
from nclib.models.heads import Head, Inputs
from nclib.models.heads.reranker import Reranker
from nclib.models.packing import chunks
from nclib.system import parallel
from nclib.train.steps import Batch, Loss

_EXAMPLES_AT_ONCE = 2048  # are built and sorted by length, when predicting


@dataclass
class MultiLabel:
    model: Head
    notes: Sequence[Any]  # as the head's `inputs` takes them
    targets: np.ndarray | csr_array  # [notes, labels], bool
    token_budget: int
    sums_labels: bool = False  # a mean over thousands of labels would leave gradients below Adam's epsilon

    def __len__(self) -> int:
        return len(self.notes)

    def prepare(self, batch: Batch) -> list[tuple[Inputs, np.ndarray, int]]:
        """Return each chunk's inputs and targets, with the number that the batch's loss is divided by."""
        count = self._count(batch.indices)
        chunked = ((inputs, self.targets[cells]) for cells, inputs in self._in_chunks(batch.share))
        return [(inputs, _dense(gold).astype(np.float32), count) for inputs, gold in chunked]

    def losses(self, prepared: list[tuple[Inputs, np.ndarray, int]]) -> Iterator[Loss]:
        for inputs, targets, count in prepared:
            logits = self.model.read(inputs)
            gold = devices.upload(targets, logits.device)
            total = F.binary_cross_entropy_with_logits(logits, gold, reduction="sum")
            yield Loss(total / count, len(inputs.pack))

    @devices.plain_errors()
    @torch.no_grad()
    def predict(self) -> np.ndarray:
        """Return logits in the shape of the targets. The ranks share the work, so all must call it."""
        self.model.eval()
        scores = np.zeros(self.targets.shape, np.float32)
        share = range(parallel.rank(), len(self), parallel.world_size())
        for start in range(0, len(share), _EXAMPLES_AT_ONCE):
            chunked = self._in_chunks(share[start : start + _EXAMPLES_AT_ONCE])
            for cells, logits in [(cells, self.model.read(inputs)) for cells, inputs in chunked]:
                scores[cells] = logits.float().cpu().numpy()
        parallel.all_reduce([torch.from_numpy(scores)])
        return scores

    def _count(self, examples: list[int]) -> int:
        if self.sums_labels:
            return len(examples)
        return len(examples) * self.targets.shape[1]

    def _in_chunks(self, examples: Sequence[int]) -> Iterator[tuple[Any, Inputs]]:
        """Yield, for each forward pass, the index of its cells in `targets` and its inputs."""
        for group, inputs in self.model.in_chunks([self.notes[i] for i in examples], self.token_budget):
            yield [examples[i] for i in group], inputs


def _dense(targets: Any) -> np.ndarray:
    return targets.toarray() if issparse(targets) else targets


def predict(model: Head, notes: Sequence[Tokens], token_budget: int) -> np.ndarray:
    """Return [notes, labels] logits for notes whose labels are not known."""
    return MultiLabel(model, notes, csr_array((len(notes), model.label_count)), token_budget).predict()


class Reranking(MultiLabel):
    """The same loss on each note's candidates. An example is one prompt, and a note has several.

    A note's candidates are shuffled once, so that a slot's place in the prompts says nothing of its rank.
    """

    model: Reranker

    def __init__(
        self,
        model: Reranker,
        notes: Sequence[Tokens],
        places: np.ndarray,  # [notes, depth] in `descriptions`; a short row ends in -1
        descriptions: Sequence[str],
        targets: np.ndarray,  # [notes, depth]: a gold code that is no candidate is not added
        token_budget: int,
        seed: int,
    ) -> None:
        super().__init__(model, notes, targets, token_budget)
        self.places = places
        self.names = model.names(descriptions)
        draws = np.random.default_rng(seed).random(places.shape, np.float32)
        self._order = np.argsort(np.where(places < 0, np.inf, draws), axis=1).astype(np.int32)
        counts = (places >= 0).sum(1)
        self._note, part = np.nonzero(np.arange(0, places.shape[1], model.slots) < counts[:, None])
        self._first = part * model.slots
        self._sizes = np.minimum(model.slots, counts[self._note] - self._first)

    def __len__(self) -> int:
        return len(self._note)

    def _count(self, examples: list[int]) -> int:
        return int(self._sizes[examples].sum())

    def _in_chunks(self, examples: Sequence[int]) -> Iterator[tuple[Any, Inputs]]:
        columns = [self._order[self._note[i], self._first[i] :][: self._sizes[i]] for i in examples]
        notes = self._note[list(examples)]
        prompts = [
            self.model.prompt([self.names[at] for at in self.places[note, asked]], self.notes[note])
            for note, asked in zip(notes, columns, strict=True)
        ]
        for group in chunks([tokens for tokens, _ in prompts], self.token_budget):
            rows = notes[group].repeat([len(columns[i]) for i in group])
            cells = rows, np.concatenate([columns[i] for i in group])
            yield cells, self.model.inputs([prompts[i] for i in group])
