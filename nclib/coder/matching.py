"""The span matcher's objective: it learns from notes with their codes, and from mined hard negatives."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from nclib.coder import corpus, naming, reading
from nclib.coder.catalogue import Catalogue
from nclib.coder.index import Index
from nclib.coder.matcher import SpanMatcher, priors
from nclib.coder.span_vectors import SpanVectors
from nclib.evaluation.rankings import gold_by_note
from nclib.models.packing import chunks, take
from nclib.models.spans import Packed, Phrases
from nclib.params import Matching
from nclib.system import parallel
from nclib.train import loop
from nclib.train.steps import Batch, Loss, batches
from nclib.workbook.stage import Stage
from nclib.workbook.tracking import Tracker

log = logging.getLogger(__name__)

RATE_FACTORS = {"odds": 50.0}  # these few parameters must move far, so they get a higher learning rate
MINED = 64  # wrong codes kept for each note, from which its hard negatives are drawn


@dataclass(frozen=True)
class Mined:
    """For each note, (code, name) rows: its gold codes, and the wrong ones that score highest."""

    gold: list[np.ndarray]
    wrong: list[np.ndarray]


def mine(index: Index, texts: Sequence[str], positives: csr_array) -> Mined:
    """Find each note's gold names and hard negatives. Training labels have one index in every catalogue."""
    codes = gold_by_note(positives)

    def search(number: int, spans: SpanVectors) -> tuple[np.ndarray, np.ndarray]:
        found = index.search(spans.joined(), 300, without=number)
        names = index.best_names(codes[number], found.name_cosines, number)
        new = np.flatnonzero(~np.isin(found.names, names))
        new = new[np.sort(np.unique(found.names[new], return_index=True)[1])][:MINED]
        return names, np.c_[found.codes[new], found.names[new]]

    mined = Mined([], [])
    for gold, found in zip(codes, corpus.each(index, texts, search), strict=True):
        names, wrong = found or (index.catalogue.titles[gold], np.empty((0, 2), int))
        mined.gold.append(np.c_[gold, names])
        mined.wrong.append(wrong)
    return mined


@dataclass(frozen=True)
class _Notes:
    """Some notes of a batch, against all the batch's codes."""

    spans: Packed
    sizes: list[int]  # spans of each note
    is_gold: np.ndarray  # [notes, codes]
    is_wrong: np.ndarray  # [notes, codes]; a code found by a gold code's very name is neither
    priors: np.ndarray  # [notes, codes, 3]


@dataclass
class SpanMatching:
    """Each gold code should match some span better than the batch's wrong codes match any."""

    model: SpanMatcher
    catalogue: Catalogue
    texts: Sequence[str]
    mined: Mined
    settings: Matching
    token_budget: int

    def __len__(self) -> int:
        return len(self.texts)

    def _rows(self, batch: Batch, note: int) -> np.ndarray:
        """Return [rows, 2]: the codes that a note brings to its batch, each by one name."""
        rng = batch.rng(note)
        gold = self.mined.gold[note]
        wrong = self.mined.wrong[note]
        # Sample hard negatives without replacement, the k-th ranked with weight 1/(k+2).
        times = rng.exponential(size=len(wrong)) * np.arange(3, len(wrong) + 3)
        others = rng.choice(np.flatnonzero(self.catalogue.counts), self.settings.random_negatives)
        by_title = np.r_[others, gold[rng.random(len(gold)) < 0.5, 0]]
        hard = wrong[np.argsort(times)[: self.settings.hard_negatives]]
        return np.r_[gold, hard, np.c_[by_title, self.catalogue.titles[by_title]]]

    def prepare(self, batch: Batch) -> tuple[Packed, np.ndarray, list[_Notes], int]:
        rows = np.unique(np.concatenate([self._rows(batch, note) for note in batch.indices]), axis=0)
        codes, firsts, sizes = np.unique(rows[:, 0], return_index=True, return_counts=True)
        rows_of = firsts[:, None] + np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)  # [codes, most]
        names, named = np.unique(rows[:, 1], return_inverse=True)
        catalogue = self.catalogue
        encoder = self.model.encoder
        packed = Phrases.of_names([catalogue.names[n] for n in names], encoder).packed(self.token_budget)

        readings = {note: reading.read(self.texts[note], encoder, catalogue.language) for note in batch.share}
        worded = [note for note in readings if len(readings[note])]
        chunked = []
        groups = chunks(worded, self.token_budget, lambda note: readings[note].size, shortest_first=False)
        for places in groups:
            group = [worded[place] for place in places]
            gold = [self.mined.gold[note] for note in group]
            is_gold = np.array([np.isin(codes, row[:, 0]) for row in gold])
            is_false_negative = np.array([np.isin(rows[rows_of, 1], row[:, 1]).any(1) for row in gold])
            # A note does not count towards its own codes' priors, so a code of one note looks unseen.
            known = priors(catalogue.counts[codes] - is_gold, catalogue.form_rates[codes])
            spans = reading.spans([readings[note] for note in group]).packed(self.token_budget)
            span_counts = [len(readings[note]) for note in group]
            chunked.append(_Notes(spans, span_counts, is_gold, ~is_gold & ~is_false_negative, known))
        return packed, named[rows_of], chunked, sum(len(self.mined.gold[note]) for note in batch.indices)

    def losses(self, prepared: tuple[Packed, np.ndarray, list[_Notes], int]) -> Iterator[Loss]:
        """Yield each chunk's loss. The names are encoded once, and their gradient is backpropagated last."""
        packed, named, chunked, count = prepared
        model = self.model
        names = model(packed)
        held = names.detach().requires_grad_()
        held.grad = torch.zeros_like(held)
        for notes in chunked:
            each = (model(notes.spans) @ held.T).split(notes.sizes)
            best = torch.stack([cosines.max(0).values for cosines in each], 1)  # [names, notes]
            logits = model.odds(take(best, named).max(1).values.T, model.upload(notes.priors))
            total = matching_loss(logits, model.upload(notes.is_gold), model.upload(notes.is_wrong))
            yield Loss(total / max(1, count), notes.spans.tokens)
        # This term is zero in value. `odds` is in it so that a rank with no note still has every gradient.
        carried = (names * held.grad).sum() + 0 * sum(each.sum() for each in model.odds.parameters())
        yield Loss(carried - carried.detach(), packed.tokens if parallel.rank() == 0 else 0)

    @torch.no_grad()
    @parallel.alone()
    def evaluate(self) -> dict[str, float]:
        each = islice(
            batches(len(self), self.settings.batch_size, 0), max(1, len(self) // self.settings.batch_size)
        )
        return {
            "loss": float(
                np.mean([sum(loss.value.item() for loss in self.losses(self.prepare(b))) for b in each])
            )
        }


def train(
    model: SpanMatcher,
    catalogue: Catalogue,
    texts: Sequence[str],
    gold: csr_array,
    stage: Stage,
    dev: tuple[Sequence[str], csr_array] | None = None,
) -> tuple[Index, loop.Fit]:
    """Train a stage's span matcher in rounds that each begin by mining, and index the catalogue with it.

    Under `patience`, `dev` gives the notes and training labels whose loss ends the training.
    """
    assert stage.training and stage.seed is not None
    settings = stage.training.schedule
    fits = []
    for number, schedule in enumerate(settings.schedules(), 1):
        phase = f"round_{number}"
        log.info(f"{phase}, mining hard negatives")
        pool = catalogue.mining_pool(np.random.default_rng([stage.seed, number]))
        index, budget = Index.build(model, pool), stage.compute.token_budget
        examples = SpanMatching(model, pool, texts, mine(index, texts, gold), settings, budget)
        evaluate: Callable = dict
        if schedule.patience and dev:
            notes, theirs = dev
            evaluate = SpanMatching(model, pool, notes, mine(index, notes, theirs), settings, budget).evaluate
        tracker = Tracker(stage, phase)
        seed = stage.seed + number
        fits.append(
            loop.fit(examples, schedule, seed, evaluate, rate_factors=RATE_FACTORS, callbacks=tracker)
        )
        if fits[-1].facts["last_step"] < schedule.steps:
            break
    log.info(f"embedding {len(catalogue.names):,} names of {len(catalogue):,} codes")
    index = Index.build(model, catalogue)
    if settings.evidence == "found":
        log.info("finding the gold codes' spans")
        index = index.of(naming.with_evidence(catalogue, naming.found_spans(index, texts, gold), texts, gold))
    return index, loop.join_phases(fits)


def matching_loss(logits: Tensor, is_gold: Tensor, is_wrong: Tensor) -> Tensor:
    """Sum over [notes, codes] a softmax loss, which orders codes, and a binary one, to compare notes."""
    competing = logits.masked_fill(~is_wrong, -1e4).logsumexp(1, keepdim=True)
    gold = F.softplus(competing - logits) + F.softplus(-logits)
    return (gold * is_gold + F.softplus(logits) * is_wrong).sum()  # the two are masks
