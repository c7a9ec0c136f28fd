"""Masked-token prediction, the same for codes and for words."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nclib import params
from nclib.encoders import Encoder
from nclib.packing import Tokens, chunks
from nclib.training import Batch, Loss, batches, fit

UNMASKED = -100
EVALUATION_BATCH = 256  # sequences fetched at a time
PRIOR_NOTES = 2000


@dataclass(frozen=True)
class Masked:
    tokens: Tokens
    answers: np.ndarray  # [length]: the original id where one is to be predicted, else UNMASKED

    @property
    def count(self) -> int:
        return int((self.answers != UNMASKED).sum())


def mask(tokens: Tokens, encoder: Encoder, rate: float, rng: np.random.Generator) -> Masked:
    """Choose `rate` of the tokens between CLS and SEP, at least one; mask 80%, swap 10%, keep 10%."""
    inner = len(tokens) - 2
    count = max(1, int(rate * inner + rng.random()))  # rounded at random, so that the mean is `rate`
    chosen = 1 + rng.permutation(inner)[:count]
    answers = np.full(len(tokens), UNMASKED)
    answers[chosen] = tokens.ids[chosen]
    fate = rng.random(len(chosen))
    ids = tokens.ids.copy()
    ids[chosen[fate < 0.8]] = encoder.mask_id
    ids[chosen[fate >= 0.9]] = rng.choice(encoder.ordinary_ids, (fate >= 0.9).sum())
    return Masked(replace(tokens, ids=ids), answers)


def summed_loss(encoder: Encoder, hidden: Tensor, masked: Sequence[Masked]) -> Tensor:
    """Cross-entropy over a pack's hidden states. Only masked positions reach the vocabulary."""
    answers = np.concatenate([one.answers for one in masked])
    where = np.flatnonzero(answers != UNMASKED)
    logits = encoder.vocabulary_logits(hidden[torch.as_tensor(where, device=hidden.device)])
    return F.cross_entropy(logits, torch.as_tensor(answers[where], device=hidden.device), reduction="sum")


@dataclass
class MaskedLM:
    model: Encoder
    examples: Sequence[Tokens]
    mask_rate: float
    token_budget: int

    def __len__(self) -> int:
        return len(self.examples)

    def losses(self, batch: Batch) -> Iterator[Loss]:
        masked = self._masked(batch)
        count = sum(one.count for one in masked)
        for total, tokens in self._summed_losses(masked):
            yield Loss(total / count, tokens)

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        """Loss and perplexity over all examples, under the same masks every time."""
        self.model.eval()
        total, count = 0.0, 0
        for start in range(0, len(self), EVALUATION_BATCH):
            masked = self._masked(Batch(list(range(len(self))[start : start + EVALUATION_BATCH]), seed=0))
            total += sum(loss.item() for loss, _ in self._summed_losses(masked))
            count += sum(one.count for one in masked)
        return {"loss": total / count, "perplexity": math.exp(min(total / count, 700))}

    def _masked(self, batch: Batch) -> list[Masked]:
        return [mask(self.examples[i], self.model, self.mask_rate, batch.rng(i)) for i in batch.indices]

    def _summed_losses(self, masked: list[Masked]) -> Iterator[tuple[Tensor, int]]:
        for group in chunks([one.tokens for one in masked], self.token_budget):
            hidden = self.model(self.model.pack([masked[i].tokens for i in group]))
            yield summed_loss(self.model, hidden, [masked[i] for i in group]), len(hidden)


def warm_head(objective: MaskedLM, schedule: params.NoteLM, seed: int, report: Callable[[str], None]) -> None:
    """Fit a fresh head on the frozen encoder, whose weights its first gradients would otherwise damage."""
    encoder = objective.model
    bias = encoder.lm.get_output_embeddings().bias
    sample = next(batches(len(objective), PRIOR_NOTES, seed)).indices
    counts = np.bincount(
        np.concatenate([objective.examples[i].ids[1:-1] for i in sample]), minlength=len(bias)
    )
    with torch.no_grad():  # start from word frequencies, which a few steps could not learn
        bias.copy_(torch.as_tensor(np.log((counts + 0.1) / counts.sum())))
    if schedule.head_steps:
        encoder.lm.base_model.requires_grad_(False)
        head_only = {"steps": schedule.head_steps, "learning_rate": 2e-3, "warmup_steps": 0, "accumulate": 1}
        fit(
            objective,
            schedule.model_copy(update=head_only),
            seed,
            report=lambda line: report(f"head, {line}"),
        )
        encoder.lm.base_model.requires_grad_(True)
