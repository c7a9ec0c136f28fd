"""Masked-token prediction, the same for codes and for words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from nclib.data.tokens import Tokens
from nclib.models.encoders import Encoder
from nclib.models.packing import Pack, chunks, pack
from nclib.settings import Schedule
from nclib.system import parallel
from nclib.train.loop import fit
from nclib.train.state import Callbacks
from nclib.train.steps import Batch, Loss, batches

UNMASKED = -100
EVALUATION_BATCH = 256  # sequences fetched at a time
PRIOR_NOTES = 2000


@dataclass(frozen=True)
class Masked:
    tokens: Tokens
    labels: np.ndarray  # [length]: the original id where one is to be predicted, else UNMASKED


@dataclass(frozen=True)
class MaskedPack:
    pack: Pack
    rows: np.ndarray  # [masked]: the only positions that reach the vocabulary
    labels: np.ndarray  # [masked]


def mask(tokens: Tokens, encoder: Encoder, rate: float, rng: np.random.Generator) -> Masked:
    """Choose `rate` of the tokens between CLS and SEP, at least one; mask 80%, swap 10%, keep 10%."""
    inner = len(tokens) - 2
    count = max(1, int(rate * inner + rng.random()))  # rounded at random, so that the mean is `rate`
    chosen = 1 + rng.permutation(inner)[:count]
    labels = np.full(len(tokens), UNMASKED)
    labels[chosen] = tokens.ids[chosen]
    fate = rng.random(len(chosen))
    ids = tokens.ids.copy()
    ids[chosen[fate < 0.8]] = encoder.mask_id
    ids[chosen[fate >= 0.9]] = rng.choice(encoder.ordinary_ids, (fate >= 0.9).sum())
    return Masked(replace(tokens, ids=ids), labels)


def pack_masked(masked: Sequence[Masked]) -> MaskedPack:
    labels = np.concatenate([one.labels for one in masked])
    rows = np.flatnonzero(labels != UNMASKED)
    return MaskedPack(pack([one.tokens for one in masked]), rows, labels[rows])


@dataclass
class MaskedLM:
    """The masked language model objective (MLM), which pretrains each encoder before the contrastive loss."""

    model: Encoder
    examples: Sequence[Tokens]
    mask_rate: float
    token_budget: int

    def __len__(self) -> int:
        return len(self.examples)

    def prepare(self, batch: Batch) -> list[MaskedPack]:
        return self._packs(batch, batch.share)

    def losses(self, prepared: list[MaskedPack]) -> Iterator[Loss]:
        count = parallel.total(sum(len(chunk.rows) for chunk in prepared))
        for chunk in prepared:
            yield Loss(self._summed_loss(chunk) / count, len(chunk.pack))

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        """Return the loss and perplexity over all examples, under the same masks every time."""
        self.model.eval()
        totals = []
        count = 0
        for start in range(0, len(self), EVALUATION_BATCH):
            batch = Batch(list(range(len(self))[start : start + EVALUATION_BATCH]), seed=0)
            for chunk in self._packs(batch, batch.indices):
                totals.append(self._summed_loss(chunk))
                count += len(chunk.rows)
        loss = torch.stack(totals).double().sum().item() / count
        return {"loss": loss, "perplexity": math.exp(min(loss, 700))}

    def _packs(self, batch: Batch, indices: list[int]) -> list[MaskedPack]:
        masked = [mask(self.examples[i], self.model, self.mask_rate, batch.rng(i)) for i in indices]
        groups = chunks([one.tokens for one in masked], self.token_budget)
        return [pack_masked([masked[i] for i in group]) for group in groups]

    def _summed_loss(self, chunk: MaskedPack) -> Tensor:
        return self.model.masked_token_loss(self.model(chunk.pack, chunk.rows), chunk.labels)


def warm_head(objective: MaskedLM, schedule: Schedule, seed: int, callbacks: Callbacks | None = None) -> None:
    """Fit a fresh head on the frozen encoder, whose weights its first gradients would otherwise damage."""
    encoder = objective.model
    bias = getattr(encoder.lm.get_output_embeddings(), "bias", None)
    if bias is not None and len(bias) == encoder.lm.config.vocab_size:  # some stock heads have no such bias
        sample = next(batches(len(objective), PRIOR_NOTES, seed)).indices
        token_ids = np.concatenate([objective.examples[i].ids[1:-1] for i in sample])
        counts = np.bincount(token_ids, minlength=len(bias))
        with torch.no_grad():  # start from word frequencies, which a few steps could not learn
            bias.copy_(torch.as_tensor(np.log((counts + 0.1) / counts.sum())))
    if schedule.steps:
        body = [weight for weight in encoder.lm.base_model.parameters() if weight.requires_grad]
        encoder.lm.base_model.requires_grad_(False)
        fit(objective, schedule, seed, callbacks=callbacks)
        for weight in body:
            weight.requires_grad_(True)
