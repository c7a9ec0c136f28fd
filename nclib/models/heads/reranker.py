"""The task full: each note is asked about its own candidates, in prompts that each repeat the note."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from nclib.data.tokens import Tokens
from nclib.errors import UserError
from nclib.evaluation.rankings import NOTHING, Ranking
from nclib.models import devices
from nclib.models.encoders import NoteEncoder
from nclib.models.heads import prompt as prompts
from nclib.models.packing import Pack, chunks, pack
from nclib.system import parallel
from nclib.train.steps import Batch, Loss

_PROMPTS_AT_ONCE = 2048  # are built and sorted by length, when predicting


class Reranker(prompts.SlotReader):
    """`CLS name MASK; name MASK. note SEP`. It has no labels of its own, and scores any description."""

    def __init__(self, encoder: NoteEncoder, head: str, slots: int = 50, name_words: int = 15) -> None:
        super().__init__(encoder, head)
        self.slots, self.name_words = slots, name_words
        self._semicolon, self._stop = encoder.token_ids(";"), encoder.token_ids(".")

    def names(self, descriptions: Sequence[str]) -> list[list[int]]:
        """Each description's first words, in lower case, as token ids. Any prompt of them will fit."""
        cut = [" ".join(description.lower().split()[: self.name_words]) for description in descriptions]
        names = [self.encoder.token_ids(f" {name}") for name in cut]
        longest = sum(sorted(len(name) + 1 + len(self._semicolon) for name in names)[-self.slots :])
        if self.encoder.max_length - 2 - longest < prompts.LEAST_NOTE_TOKENS:
            raise UserError(
                f"rerank.slots: a prompt of up to {longest} tokens leaves no room for the note in "
                f"{self.encoder.max_length}; lower it or rerank.name_words"
            )
        return names

    def prompt(self, names: Sequence[list[int]], note: Tokens) -> tuple[Tokens, np.ndarray]:
        """The prompt with as much of the note as fits, and its slots, counted from CLS."""
        ids: list[int] = []
        slots: list[int] = []
        for name in names:
            ids += [*self._semicolon, *name] if slots else name
            slots.append(1 + len(ids))
            ids.append(self.encoder.mask_id)
        return self.encoder.frame(np.r_[ids, self._stop, note.ids[1:-1]]), np.array(slots)

    def forward(self, note: Tokens, descriptions: Sequence[str]) -> Tensor:
        """[descriptions]"""
        names = self.names(descriptions)
        built = [self.prompt(names[at : at + self.slots], note) for at in range(0, len(names), self.slots)]
        return self.answer(*_packed(built))

    @torch.no_grad()
    def score_whole_note(self, words: Sequence[int], descriptions: Sequence[str]) -> np.ndarray:
        """[descriptions]: each one's highest logit in any stretch of the note that fits behind a prompt."""
        names = self.names(descriptions)
        prompts = (names[at : at + self.slots] for at in range(0, len(names), self.slots))
        room = self.encoder.max_length - max(
            len(self.prompt(own, self.encoder.frame([]))[0]) for own in prompts
        )
        stretches = (self.encoder.frame(words[at : at + room]) for at in range(0, len(words), room))
        return torch.stack([self(each, descriptions) for each in stretches]).amax(0).float().cpu().numpy()


def _packed(built: Sequence[tuple[Tokens, np.ndarray]]) -> tuple[Pack, np.ndarray]:
    batch = pack([tokens for tokens, _ in built])
    return batch, np.concatenate(
        [start + slots for start, (_, slots) in zip(batch.starts, built, strict=True)]
    )


class Reranking:
    """An example is one prompt. A note's candidates are shuffled once, so that a slot's place in the prompts
    says nothing of its rank. A gold code that is no candidate is not added.
    """

    def __init__(
        self,
        model: Reranker,
        notes: Sequence[Tokens],
        candidates: Ranking,
        descriptions: Sequence[str],
        positives: csr_array,
        token_budget: int,
        seed: int,
    ) -> None:
        self.model, self.notes, self.candidates = model, notes, candidates
        self.positives, self.token_budget = positives, token_budget
        self.names, self.targets = model.names(descriptions), candidates.hits(positives)
        absent = candidates.places == NOTHING
        draws = np.random.default_rng(seed).random(absent.shape, np.float32)
        self._order = np.argsort(np.where(absent, np.inf, draws), axis=1).astype(np.int32)
        counts = (~absent).sum(1)
        self._note, part = np.nonzero(np.arange(0, absent.shape[1], model.slots) < counts[:, None])
        self._first = part * model.slots
        self._sizes = np.minimum(model.slots, counts[self._note] - self._first)

    def __len__(self) -> int:
        return len(self._note)

    def _in_chunks(self, examples: Sequence[int]) -> Iterator[tuple[Pack, np.ndarray, tuple]]:
        """Packs, each with its slots and with their cells in the candidates' [notes, depth]."""
        columns = [self._order[self._note[i], self._first[i] :][: self._sizes[i]] for i in examples]
        notes = self._note[list(examples)]
        built = [
            self.model.prompt([self.names[at] for at in self.candidates.places[note, own]], self.notes[note])
            for note, own in zip(notes, columns, strict=True)
        ]
        for group in chunks([tokens for tokens, _ in built], self.token_budget):
            rows = notes[group].repeat([len(columns[i]) for i in group])
            yield *_packed([built[i] for i in group]), (rows, np.concatenate([columns[i] for i in group]))

    def prepare(self, batch: Batch) -> list[tuple[Pack, np.ndarray, np.ndarray, int]]:
        """For each chunk: its pack, slots and targets, and the number of slots in the whole batch."""
        count = int(self._sizes[batch.indices].sum())
        return [
            (packed, slots, self.targets[cells].astype(np.float32), count)
            for packed, slots, cells in self._in_chunks(batch.share)
        ]

    def losses(self, prepared: list[tuple[Pack, np.ndarray, np.ndarray, int]]) -> Iterator[Loss]:
        for packed, slots, targets, count in prepared:
            logits = self.model.answer(packed, slots)
            total = F.binary_cross_entropy_with_logits(
                logits, devices.upload(targets, logits.device), reduction="sum"
            )
            yield Loss(total / count, len(packed))

    @devices.plain_errors()
    @torch.no_grad()
    def predict(self) -> Ranking:
        """The candidates, with logits in place of their scores. The ranks share the prompts."""
        self.model.eval()
        scores = np.zeros(self.targets.shape, np.float32)
        share = range(parallel.rank(), len(self), parallel.world_size())
        for start in range(0, len(share), _PROMPTS_AT_ONCE):
            chunked = self._in_chunks(share[start : start + _PROMPTS_AT_ONCE])
            for cells, logits in [
                (cells, self.model.answer(packed, slots)) for packed, slots, cells in chunked
            ]:
                scores[cells] = logits.float().cpu().numpy()
        parallel.all_reduce([torch.from_numpy(scores)])
        scores[self.candidates.places == NOTHING] = -np.inf
        return replace(self.candidates, scores=scores)

    def evaluate(self) -> dict[str, float]:
        return prompts.dev_metrics(*self.predict().matrices(self.positives))
