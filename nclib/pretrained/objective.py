"""Each text must find its codes in the whole catalogue, and not only among the codes of its batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nclib.data.sequences import SPECIALS
from nclib.data.tokens import Tokens
from nclib.models import devices
from nclib.models.dual_encoder import DualEncoder
from nclib.train.steps import Batch, Loss, batches

SEARCHED = 1 / 4  # of the catalogue, for hard negatives. A new sample for each batch varies them.


class Pool(NamedTuple):
    """Texts of one kind, some of which are in each batch."""

    texts: Sequence[Tokens]
    code_sets: Sequence[Tokens]
    rows: Sequence[int] | np.ndarray  # of those two. One that stands twice is drawn twice as often.
    per_batch: int
    weight: float = 1.0  # of the pool's mean loss


class _Prepared(NamedTuple):
    texts: list[Tokens]
    codes: list[np.ndarray]
    weights: np.ndarray  # [texts], which add up to 1 over all ranks
    searched: np.ndarray  # tokens of codes
    drawn: np.ndarray  # likewise: the random negatives


def finding_loss(logits: Tensor, is_own: Tensor) -> Tensor:
    """Return [texts] from two [texts, codes]: the mean loss of an own code against all wrong ones."""
    wrong = logits.masked_fill(is_own, -torch.inf).logsumexp(1, keepdim=True)
    return (F.softplus(wrong - logits) * is_own).sum(1) / is_own.sum(1)


@dataclass
class FindingCodes:
    """A softmax over the batch's own codes, those whose titles are nearest to its texts, and random ones.

    InfoNCE takes its negatives from the batch, so a common code is pushed away as often as it is pulled.
    Here they come from the catalogue, so a common code comes to lie nearer than its rare siblings.
    """

    model: DualEncoder
    pools: Sequence[Pool]  # the first decides what an epoch is
    hard_negatives: int  # for each text
    random_negatives: int  # for each batch
    token_budget: int

    def __len__(self) -> int:
        return len(self.pools[0].rows)

    def prepare(self, batch: Batch) -> _Prepared:
        texts, codes, weights = [], [], []
        pools = [pool for pool in self.pools if pool.per_batch and len(pool.rows)]
        total = sum(pool.weight for pool in pools)
        for pool in pools:
            own = next(batches(len(pool.rows), pool.per_batch, batch.seed, skipped=batch.number))
            texts += [pool.texts[pool.rows[i]] for i in own.share]
            codes += [pool.code_sets[pool.rows[i]].ids[1:-1] for i in own.share]
            weights += [pool.weight / total / len(own.indices)] * len(own.share)
        vocabulary, rng = self.model.codes.vocabulary, batch.rng(batch.number)
        every = np.arange(len(SPECIALS), len(vocabulary.tokens))
        searched = rng.permutation(every)[: int(SEARCHED * len(every))]
        drawn = rng.choice(every[: len(vocabulary.codes)], self.random_negatives)
        return _Prepared(texts, codes, np.array(weights, np.float32), searched, drawn)

    def losses(self, prepared: _Prepared) -> Iterator[Loss]:
        model = self.model
        vocabulary, device = model.codes.vocabulary, model.codes.device
        text_vectors = model.note_vectors(prepared.texts, self.token_budget)
        nearest = self._nearest(text_vectors, prepared.searched)
        tokens = np.unique(np.concatenate([*prepared.codes, nearest, prepared.drawn]))
        singles = [vocabulary.encounter([vocabulary.tokens[token]]) for token in tokens]
        logits = model.scale * text_vectors @ model.code_vectors(singles, self.token_budget).T
        is_own = np.zeros(logits.shape, bool)
        for row, own in zip(is_own, prepared.codes, strict=True):
            row[np.searchsorted(tokens, own)] = True
        each = finding_loss(logits, devices.upload(is_own, device))
        yield Loss(each @ devices.upload(prepared.weights, device), sum(map(len, prepared.texts)))

    @torch.no_grad()
    def _nearest(self, text_vectors: Tensor, searched: np.ndarray) -> np.ndarray:
        """Return the tokens whose titles are nearest. The shared space stays near the backbone's own."""
        encoder = self.model.codes
        with devices.mixed_precision(encoder.compute, encoder.device):
            cosines = text_vectors @ self._titles[devices.upload(searched, encoder.device)].T
        return searched[cosines.topk(min(self.hard_negatives, len(searched))).indices.cpu().numpy().ravel()]

    @cached_property
    def _titles(self) -> Tensor:
        titles = self.model.codes.lm.name_vectors.float()
        return F.normalize(titles - titles.mean(0))
