"""The contrastive loss (InfoNCE): each text is pulled towards its own codes and away from the others."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nclib.data.tokens import Tokens
from nclib.models.devices import upload
from nclib.models.dual_encoder import DualEncoder, cls_states, pooled
from nclib.models.packing import chunks, in_given_order, pack
from nclib.objectives.masked_lm import MaskedPack, mask, pack_masked
from nclib.system import named_code, parallel
from nclib.train.steps import Batch, Loss, batches

CENTRING_PAIRS = 128
MATCHED_SETS = 4096  # of the encounters, and as many single codes
NOTHING = np.zeros(0, int)


def identities(sequences: Sequence[Tokens]) -> np.ndarray:
    """Return a hash of each sequence, [sequences], which is the same in every process."""
    as_bytes = (sequence.ids.astype(np.int64).tobytes() for sequence in sequences)
    hashes = (hashlib.blake2b(ids, digest_size=8).digest() for ids in as_bytes)
    return np.frombuffer(b"".join(hashes), np.int64).copy()


def false_negatives(texts: Tensor, code_sets: Tensor) -> Tensor:
    """Return a [pairs, pairs] mask of the different pairs that share their text or their codes, by hash."""
    return ((texts[:, None] == texts) | (code_sets[:, None] == code_sets)).fill_diagonal_(False)


def info_nce(text_vectors: Tensor, code_vectors: Tensor, scale: Tensor | float, ignored: Tensor) -> Tensor:
    """Return the contrastive loss, InfoNCE: the mean of the text-to-codes and codes-to-text cross-entropy.

    Row i of the texts matches row i of the codes. Where `ignored` is true, a pair is not used as a negative.
    """
    ignored = ignored.to(text_vectors.device)
    logits_per_text = (scale * text_vectors @ code_vectors.T).masked_fill(ignored, -math.inf)
    labels = torch.arange(len(logits_per_text), device=logits_per_text.device)
    return (F.cross_entropy(logits_per_text, labels) + F.cross_entropy(logits_per_text.T, labels)) / 2


def uncertainty_weighted(losses: Tensor, log_variances: Tensor) -> Tensor:
    """Sum each loss over its learned variance, plus the log of that variance (Kendall et al. 2018)."""
    return (losses * (-log_variances).exp() + log_variances).sum()


def retrieval_ranks(queries: Tensor, candidates: Tensor, own: Tensor) -> Tensor:
    """Return [queries]: the rank, from 1, of candidate `own[i]` for query i. A tie counts against it."""
    places = []
    for some, theirs in zip(queries.split(1024), own.to(queries.device).split(1024), strict=True):
        similarity = some @ candidates.T  # all queries at once would take gigabytes on a large vocabulary
        places.append((similarity >= similarity.gather(1, theirs[:, None])).sum(1))
    return torch.cat(places)


def recalls(ranks: Tensor) -> dict[str, float]:
    return {f"recall_at_{k}": (ranks <= k).float().mean().item() for k in (1, 10)}


def set_recalls(text_vectors: Tensor, code_vectors: Tensor, code_sets: np.ndarray) -> dict[str, float]:
    """Return how often a text finds its own code set among the distinct ones, given each set's hash."""
    _, distinct, matching = np.unique(code_sets, return_index=True, return_inverse=True)
    return recalls(retrieval_ranks(text_vectors, code_vectors[distinct.tolist()], torch.as_tensor(matching)))


@dataclass(frozen=True)
class Chunk:
    """One forward pass of one encoder."""

    is_text: bool
    pairs: list[int]  # places in this rank's share of the batch
    masked: MaskedPack

    def __len__(self) -> int:
        return len(self.masked.pack)


@dataclass(frozen=True)
class Pairs:
    chunks: list[Chunk]
    identities: np.ndarray  # [share, 2]: of each text and code set
    size: int  # of the batch, over all ranks


def cached_chunks(sizes: list[int], token_budget: int) -> int:
    """Return how many of the first chunks must drop their graphs for the rest to fit the budget together."""
    kept = np.searchsorted(np.cumsum(sizes[::-1]), token_budget, side="right")
    return len(sizes) - max(1, int(kept))


@dataclass
class Contrastive:
    """The objective that trains a `DualEncoder` by the contrastive loss (InfoNCE) on text and code pairs."""

    model: DualEncoder
    texts: Sequence[Tokens]
    code_sets: Sequence[Tokens]
    batch_size: int
    token_budget: int
    mask_rate: float | None = None  # None: no masked-word loss
    extra: int = 0  # the last so many pairs are a second pool, some of which join each batch
    extra_per_batch: int = 0

    def __len__(self) -> int:
        return len(self.texts) - self.extra

    @property
    def _word_weight(self) -> float | None:
        """Return the masked-word loss's weight: 0 without that loss, and None if it is learned."""
        if self.mask_rate is None:
            return 0
        weight = self.model.choices.get("masked_word_weight", "learned")
        return None if weight == "learned" else weight

    def _loss(self, text_vectors: Tensor, code_vectors: Tensor, ignored: Tensor) -> Tensor:
        model = self.model
        if model.lacks_its_loss:
            raise named_code.refusal(model.choices["loss"])
        loss = info_nce if model.loss is None else model.loss
        return loss(text_vectors, code_vectors, model.scale, ignored.to(text_vectors.device))

    def prepare(self, batch: Batch) -> Pairs:
        batch = batch.with_more(range(len(self), len(self.texts)), self.extra_per_batch)
        texts, code_sets = ([side[i] for i in batch.share] for side in (self.texts, self.code_sets))

        def packed(sequences: list[Tokens], group: list[int]) -> MaskedPack:
            if sequences is code_sets or self.mask_rate is None or self._word_weight == 0:
                return MaskedPack(pack([sequences[i] for i in group]), NOTHING, NOTHING)
            notes = self.model.notes
            share = batch.share
            rate = self.mask_rate
            return pack_masked([mask(sequences[i], notes, rate, batch.rng(share[i])) for i in group])

        sides = [(side, group) for side in (code_sets, texts) for group in chunks(side, self.token_budget)]
        in_order = [Chunk(side is texts, group, packed(side, group)) for side, group in sides]
        # The costliest chunks go last, where gradient caching reads them once and not twice.
        in_order.sort(key=lambda chunk: (chunk.is_text, len(chunk)))
        return Pairs(in_order, np.c_[identities(texts), identities(code_sets)], len(batch.indices))

    def losses(self, prepared: Pairs) -> Iterator[Loss]:
        """Yield the loss of one softmax over the whole batch, within the token budget, by gradient caching.

        Chunks past the budget keep only their pooled states. Once the softmax has left a gradient on those,
        each such chunk is read again, under the same dropout, and passes it on (Gao et al. 2021).
        """
        model = self.model
        processes = parallel.world_size()
        seeds = torch.randint(2**31, (len(prepared.chunks),)).tolist()
        cached = cached_chunks([len(chunk) for chunk in prepared.chunks], self.token_budget)
        masked_count = max(1, parallel.total(sum(len(chunk.masked.rows) for chunk in prepared.chunks)))
        states: list[Any] = []
        word_loss = model.log_scale.new_zeros(())
        for place, (chunk, seed) in enumerate(zip(prepared.chunks, seeds, strict=True)):
            if place < cached:
                # With gradients on, though the graph is dropped: the replay then runs the same kernels.
                states.append(self._read(chunk, seed)[0].detach().clone().requires_grad_())
            else:
                cls, hidden = self._read(chunk, seed)
                states.append(cls)
                word_loss = word_loss + self._word_loss(chunk, hidden) / masked_count

        loss = self._softmax_loss(prepared, states)
        parts = {"temperature": 1 / model.scale / processes}
        if (weight := self._word_weight) != 0:
            parts = {"contrastive_loss": loss / processes, "masked_word_loss": word_loss} | parts
            both = torch.stack([loss, word_loss * processes])
            loss = both[0] + weight * both[1] if weight else uncertainty_weighted(both, model.log_variances)
        yield Loss(loss / processes, sum(map(len, prepared.chunks)), parts)

        for chunk, seed, first_read in zip(prepared.chunks[:cached], seeds, states, strict=False):
            cls, hidden = self._read(chunk, seed)
            loss = ((cls - cls.detach()) * first_read.grad).sum()  # zero, with the cached gradient
            parts = {}
            if len(hidden):
                parts["masked_word_loss"] = self._word_loss(chunk, hidden) / masked_count
                loss = loss + parts["masked_word_loss"] * (weight or (-model.log_variances[1]).exp())
            yield Loss(loss, 0, parts)

    def _read(self, chunk: Chunk, seed: int) -> tuple[Tensor, Tensor]:
        """Return the pooled states and those at the masked tokens: one forward pass feeds both losses."""
        torch.manual_seed(seed)
        model = self.model
        masked = chunk.masked
        if chunk.is_text:
            return pooled(model.notes, masked.pack, model.note_pooling, masked.rows)
        return pooled(model.codes, masked.pack, model.code_pooling, masked.rows)

    def _word_loss(self, chunk: Chunk, hidden: Tensor) -> Tensor:
        if not len(hidden):
            return hidden.new_zeros(())
        return self.model.notes.masked_token_loss(hidden, chunk.masked.labels)

    def _softmax_loss(self, prepared: Pairs, states: list[Tensor]) -> Tensor:
        """Return the contrastive loss of the chunks' pooled states, with negatives from every rank."""
        model = self.model
        vectors = []
        for is_text, projection in ((True, model.note_projection), (False, model.code_projection)):
            places = [place for place, chunk in enumerate(prepared.chunks) if chunk.is_text == is_text]
            side = in_given_order([states[i] for i in places], [prepared.chunks[i].pairs for i in places])
            vectors.append(parallel.all_gather(projection(side), prepared.size))
        numbers = parallel.all_gather(upload(prepared.identities, model.notes.device), prepared.size)
        return self._loss(vectors[0], vectors[1], false_negatives(*numbers.T))

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        """Return the loss in batches of the training size, and recall among all the distinct code sets."""
        model = self.model.eval()
        texts, code_sets = list(self.texts), list(self.code_sets)
        text_vectors = model.note_vectors(texts, self.token_budget)
        code_vectors = model.code_vectors(code_sets, self.token_budget)
        numbers = torch.as_tensor(np.c_[identities(texts), identities(code_sets)])
        losses = []
        for batch in batches(len(self), self.batch_size, seed=0):
            if batch.epoch:
                break
            rows = batch.indices
            ignored = false_negatives(*numbers[batch.indices].T)
            losses.append(self._loss(text_vectors[rows], code_vectors[rows], ignored))
        found = set_recalls(text_vectors, code_vectors, numbers[:, 1].numpy())
        return {"contrastive_loss": torch.stack(losses).mean().item(), **found}

    @torch.no_grad()
    def centre_projections(self, seed: int) -> None:
        """Set fresh projections to subtract the mean CLS state, which dwarfs the differences between states.

        Otherwise every cosine is the same at first, and a short run never leaves that plateau.
        """
        model = self.model.eval()
        sample = next(batches(len(self.texts), CENTRING_PAIRS, seed)).indices
        for encoder, pooling, projection, sequences in (
            (model.notes, model.note_pooling, model.note_projection, self.texts),
            (model.codes, model.code_pooling, model.code_projection, self.code_sets),
        ):
            states = cls_states(encoder, [sequences[i] for i in sample], self.token_budget, pooling)
            projection.norm.bias.sub_(projection.norm(states).mean(0))

    @torch.no_grad()
    def match_projections(self, seed: int) -> None:
        """Start the two sides in the space that notes and names share already, for codes made from names.

        The notes' projection becomes the identity. The codes' is fitted by ridge regression, so that a code
        set comes out as the sum of its titles' vectors.
        """
        model, rng = self.model.eval(), np.random.default_rng(seed)
        vocabulary, projection = model.codes.vocabulary, model.code_projection
        sets = [self.code_sets[i] for i in rng.permutation(len(self.code_sets))[:MATCHED_SETS]]
        sets += [
            vocabulary.encounter([code]) for code in rng.permutation(list(vocabulary.ids))[:MATCHED_SETS]
        ]
        x = projection.norm(cls_states(model.codes, sets, self.token_budget, model.code_pooling)).double()
        names = model.codes.lm.name_vectors
        y = F.normalize(torch.stack([names[one.ids].double().sum(0) for one in sets]))
        penalty = 1e-3 * len(x) * torch.eye(x.shape[1], device=x.device)
        weight = torch.linalg.solve(x.T @ x + penalty, x.T @ (y - y.mean(0))).T
        projection.linear.weight.copy_(weight * projection.linear.weight.norm() / weight.norm())
        torch.nn.init.eye_(model.note_projection.linear.weight)

    def chance(self, k: int) -> float:
        """Return the recall at k of a random ranking."""
        return min(1.0, k / len(np.unique(identities(self.code_sets))))
