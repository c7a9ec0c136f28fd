"""Two encoders, one space: each text is pulled towards its own codes and away from the others."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from nclib import masked_lm
from nclib.encoders import CodeEncoder, Encoder, NoteEncoder
from nclib.packing import Tokens, chunks, in_given_order
from nclib.training import Batch, Loss, batches

MAX_LOG_SCALE = math.log(100)
CENTRING_PAIRS = 128


class Projection(nn.Module):
    """A CLS state to a unit vector in the shared space."""

    def __init__(self, width: int, shared_width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.linear = nn.Linear(width, shared_width, bias=False)
        nn.init.normal_(self.linear.weight, std=width**-0.5)

    def forward(self, states: Tensor) -> Tensor:
        return F.normalize(self.linear(self.norm(states)), dim=-1)


class DualEncoder(nn.Module):
    def __init__(self, notes: NoteEncoder, codes: CodeEncoder) -> None:
        super().__init__()
        self.notes, self.codes = notes, codes
        self.note_projection = Projection(notes.width, notes.width)
        self.code_projection = Projection(codes.width, notes.width)
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))
        self.log_variances = nn.Parameter(torch.zeros(2))  # of the contrastive and the masked-word loss

    @property
    def scale(self) -> Tensor:
        """1 / temperature, held within [1, 100]. The gradient passes the clamp, so that it can come back."""
        excess = self.log_scale - self.log_scale.clamp(0, MAX_LOG_SCALE)
        return (self.log_scale - excess.detach()).exp()

    def note_vectors(self, notes: Sequence[Tokens], token_budget: int) -> Tensor:
        return self.note_projection(_cls_states(self.notes, notes, token_budget))

    def code_vectors(self, code_sets: Sequence[Tokens], token_budget: int) -> Tensor:
        return self.code_projection(_cls_states(self.codes, code_sets, token_budget))


def _each_chunk(forward: Callable, groups: list[list[int]]) -> list:
    """One softmax needs every chunk's graph at once. Past one chunk, the backward pass recomputes them in
    turn, under the same dropout, so that memory stays that of one chunk.
    """
    if len(groups) == 1 or not torch.is_grad_enabled():
        return [forward(group) for group in groups]
    # The empty tensor tells `checkpoint` that a GPU's random state is to be replayed too.
    on_device = torch.empty(0, device="cuda" if torch.cuda.is_initialized() else "cpu")
    return [checkpoint(lambda _, g=group: forward(g), on_device, use_reentrant=False) for group in groups]


def _cls_states(encoder: Encoder, sequences: Sequence[Tokens], token_budget: int) -> Tensor:
    def forward(group: list[int]) -> Tensor:
        batch = encoder.pack([sequences[i] for i in group])
        return encoder(batch)[batch.starts]

    groups = chunks(sequences, token_budget)
    return in_given_order(_each_chunk(forward, groups), groups)


def identities(sequences: Sequence[Tokens]) -> Tensor:
    """[sequences]: equal numbers for equal sequences."""
    numbers: dict[bytes, int] = {}
    return torch.tensor([numbers.setdefault(one.ids.tobytes(), len(numbers)) for one in sequences])


def twins(texts: Sequence[Tokens], code_sets: Sequence[Tokens]) -> Tensor:
    """[pairs, pairs]: true where two different pairs have the same codes or the same text."""
    text, codes = identities(texts), identities(code_sets)
    return ((text[:, None] == text) | (codes[:, None] == codes)).fill_diagonal_(False)


def info_nce(text_vectors: Tensor, code_vectors: Tensor, scale: Tensor | float, ignored: Tensor) -> Tensor:
    """The mean of both directions' cross-entropy. Row i matches row i; `ignored` pairs are no negatives."""
    logits_per_text = (scale * text_vectors @ code_vectors.T).masked_fill(
        ignored.to(text_vectors.device), -math.inf
    )
    own = torch.arange(len(logits_per_text), device=logits_per_text.device)
    return (F.cross_entropy(logits_per_text, own) + F.cross_entropy(logits_per_text.T, own)) / 2


def uncertainty_weighted(losses: Tensor, log_variances: Tensor) -> Tensor:
    """Kendall et al. 2018: each loss over its learned variance, plus the log of that variance."""
    return (losses * (-log_variances).exp() + log_variances).sum()


def ranks(queries: Tensor, candidates: Tensor, own: Tensor) -> Tensor:
    """[queries]: the place, from 1, of candidate `own[i]` for query i. A tie counts against it."""
    places = []
    for some, theirs in zip(queries.split(1024), own.to(queries.device).split(1024), strict=True):
        similarity = some @ candidates.T  # all queries at once would take gigabytes on a large vocabulary
        places.append((similarity >= similarity.gather(1, theirs[:, None])).sum(1))
    return torch.cat(places)


@dataclass
class Contrastive:
    model: DualEncoder
    texts: Sequence[Tokens]
    code_sets: Sequence[Tokens]
    batch_size: int
    token_budget: int
    mask_rate: float | None = None  # None: no masked-word loss

    def __len__(self) -> int:
        return len(self.texts)

    def losses(self, batch: Batch) -> Iterator[Loss]:
        model = self.model
        texts = [self.texts[i] for i in batch.indices]
        code_sets = [self.code_sets[i] for i in batch.indices]
        code_vectors = model.code_vectors(code_sets, self.token_budget)
        ignored = twins(texts, code_sets)
        tokens = sum(map(len, texts + code_sets))
        if self.mask_rate is None:
            loss = info_nce(model.note_vectors(texts, self.token_budget), code_vectors, model.scale, ignored)
            yield Loss(loss, tokens, {"temperature": 1 / model.scale})
            return
        pairs = zip(batch.indices, texts, strict=True)
        masked = [masked_lm.mask(text, model.notes, self.mask_rate, batch.rng(i)) for i, text in pairs]
        text_vectors, word_loss = self._read_masked(masked)
        contrastive_loss = info_nce(text_vectors, code_vectors, model.scale, ignored)
        loss = uncertainty_weighted(torch.stack([contrastive_loss, word_loss]), model.log_variances)
        parts = {
            "contrastive_loss": contrastive_loss,
            "masked_word_loss": word_loss,
            "temperature": 1 / model.scale,
        }
        yield Loss(loss, tokens, parts)

    def _read_masked(self, masked: list[masked_lm.Masked]) -> tuple[Tensor, Tensor]:
        """One pass over the masked texts feeds both losses."""
        encoder = self.model.notes

        def forward(group: list[int]) -> tuple[Tensor, Tensor]:
            batch = encoder.pack([masked[i].tokens for i in group])
            hidden = encoder(batch)
            return hidden[batch.starts], masked_lm.summed_loss(encoder, hidden, [masked[i] for i in group])

        groups = chunks([one.tokens for one in masked], self.token_budget)
        states, word_losses = zip(*_each_chunk(forward, groups), strict=True)
        word_loss = torch.stack(word_losses).sum() / sum(one.count for one in masked)
        return self.model.note_projection(in_given_order(states, groups)), word_loss

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        """The loss in batches of the training size, and retrieval among all the distinct code sets."""
        model = self.model.eval()
        texts, code_sets = list(self.texts), list(self.code_sets)
        text_vectors = model.note_vectors(texts, self.token_budget)
        code_vectors = model.code_vectors(code_sets, self.token_budget)
        losses = []
        for batch in batches(len(self), self.batch_size, seed=0):
            if batch.epoch:
                break
            rows = batch.indices
            ignored = twins([texts[i] for i in rows], [code_sets[i] for i in rows])
            losses.append(info_nce(text_vectors[rows], code_vectors[rows], model.scale, ignored))
        own = identities(code_sets)
        distinct = {number: row for row, number in enumerate(own.tolist())}
        places = ranks(text_vectors, code_vectors[list(distinct.values())], own)
        return {
            "contrastive_loss": torch.stack(losses).mean().item(),
            "recall_at_1": (places <= 1).float().mean().item(),
            "recall_at_10": (places <= 10).float().mean().item(),
        }

    @torch.no_grad()
    def centre_projections(self, seed: int) -> None:
        """Start fresh heads so that they remove what all CLS states share, which is nearly all there is.

        Otherwise every cosine is the same at first, and a short run never leaves that plateau.
        """
        model = self.model.eval()
        sample = next(batches(len(self), CENTRING_PAIRS, seed)).indices
        for encoder, projection, sequences in (
            (model.notes, model.note_projection, self.texts),
            (model.codes, model.code_projection, self.code_sets),
        ):
            states = _cls_states(encoder, [sequences[i] for i in sample], self.token_budget)
            projection.norm.bias.sub_(projection.norm(states).mean(0))

    def chance(self, k: int) -> float:
        """The recall at k of a random ranking."""
        return min(1.0, k / len(identities(self.code_sets).unique()))
