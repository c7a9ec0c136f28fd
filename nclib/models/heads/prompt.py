"""Coding as a cloze task: a description and a mask for each label, then the note."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nclib.data.tokens import Tokens
from nclib.errors import UserError
from nclib.evaluation import metrics
from nclib.models import devices
from nclib.models.encoders import NoteEncoder
from nclib.models.packing import Pack, chunks, in_given_order, pack
from nclib.train.steps import Batch, Loss

LEAST_NOTE_TOKENS = 16
PASSAGE = 64  # tokens read at a time for span matching: in a whole note, each word's vector is blurred
SPAN_SCALE = 20.0  # logits per unit of cosine
SPAN_EVEN_ODDS = 0.6  # the cosine that adds nothing to a logit


def short_names(descriptions: Sequence[str]) -> list[str]:
    """Lower case, up to the first comma, unless two labels would then read alike."""
    cut = [description.lower().split(",")[0] for description in descriptions]
    uses = Counter(cut)
    return [name if uses[name] == 1 else whole.lower() for name, whole in zip(cut, descriptions, strict=True)]


class Prompt:
    """`CLS name MASK, name MASK. note SEP`. The note is what gets cut, never a slot."""

    def __init__(self, descriptions: Sequence[str], encoder: NoteEncoder) -> None:
        self.encoder = encoder
        self.names = short_names(descriptions)
        self.ids: list[int] = []
        self.slots: list[int] = []  # counted from CLS
        for name in self.names:
            self.ids += encoder.token_ids(f", {name}" if self.ids else name)
            self.slots.append(1 + len(self.ids))
            self.ids.append(encoder.mask_id)
        self.ids += encoder.token_ids(".")
        self.note_room = encoder.max_length - 2 - len(self.ids)
        if self.note_room < LEAST_NOTE_TOKENS:
            raise UserError(
                f"note_lm.max_length: a prompt of {len(self.ids)} tokens leaves no room for the note in "
                f"{encoder.max_length}; raise it, or lower task.labels or task.rare_labels"
            )

    def before(self, note: Tokens) -> Tokens:
        return self.encoder.frame(np.r_[self.ids, note.ids[1:-1]])


@dataclass(frozen=True)
class Prompted:
    """Some notes, each behind its prompt, ready for one forward pass."""

    notes: Sequence[Tokens]
    pack: Pack
    slots: np.ndarray  # [notes, labels]: rows of the pack


class SlotReader(nn.Module):
    """A logit at each mask of a prompt.

    Head `linear` is a fresh layer shared by all slots; `verbaliser` is the language model's own "yes" minus
    "no".
    """

    def __init__(self, encoder: NoteEncoder, head: str) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head
        if head == "linear":
            self.linear = nn.Linear(encoder.width, 1)
            return
        answers = [encoder.token_ids(word) for word in ("no", "yes")]
        if any(len(ids) != 1 for ids in answers):
            raise UserError("head: verbaliser needs a tokenizer in which yes and no are one token each")
        self.no_id, self.yes_id = (ids[0] for ids in answers)

    def answer(self, batch: Pack, slots: np.ndarray) -> Tensor:
        """In the shape of `slots`, which are rows of the pack."""
        states = self.encoder(batch, slots)
        if self.head == "linear":
            return self.linear(states).squeeze(-1)
        words = self.encoder.vocabulary_logits(states)
        return words[..., self.yes_id] - words[..., self.no_id]

    def take_head(self, other: nn.Module) -> None:
        """A slot's layer knows no label, so one that was trained on another task's labels carries over."""
        if isinstance(other, SlotReader) and self.head == other.head == "linear":
            self.linear.load_state_dict(other.linear.state_dict())


class PromptHead(SlotReader):
    """A logit for each of a fixed list of labels.

    With a `span_window`, each logit also gets how well the label's name matches its best span.
    """

    def __init__(
        self, encoder: NoteEncoder, descriptions: Sequence[str], head: str, span_window: int | None = None
    ) -> None:
        super().__init__(encoder, head)
        self.descriptions, self.span_window = list(descriptions), span_window
        self.prompt = Prompt(self.descriptions, encoder)
        if span_window and head == "linear":  # so that the untrained coder is span matching alone
            nn.init.zeros_(self.linear.weight)
            nn.init.zeros_(self.linear.bias)

    def forward(self, notes: Sequence[Tokens]) -> Tensor:
        """[notes, labels]"""
        return self.read(self._prompted(notes, [self.prompt.before(note) for note in notes]))

    def in_chunks(self, notes: Sequence[Tokens], token_budget: int) -> Iterator[tuple[list[int], Prompted]]:
        """Groups of places in `notes`, each with what `read` takes."""
        prompts = [self.prompt.before(note) for note in notes]
        for group in chunks(prompts, token_budget):
            yield group, self._prompted([notes[i] for i in group], [prompts[i] for i in group])

    def _prompted(self, notes: Sequence[Tokens], prompts: Sequence[Tokens]) -> Prompted:
        batch = pack(prompts)
        return Prompted(notes, batch, batch.starts[:, None] + self.prompt.slots)

    def read(self, prompted: Prompted) -> Tensor:
        """[notes, labels]"""
        logits = self.answer(prompted.pack, prompted.slots)
        if self.span_window:
            cosines = self.best_span_cosines(prompted.notes, self.span_window)
            logits = logits + SPAN_SCALE * (cosines - SPAN_EVEN_ODDS)
        return logits

    def best_span_cosines(self, notes: Sequence[Tokens], window: int) -> Tensor:
        """[notes, labels]: each name's highest cosine with any `window` consecutive tokens of the note."""
        names = self._word_states([self.encoder.tokenize(name) for name in self.prompt.names])
        name_vectors = F.normalize(torch.stack([words.mean(0) for words in names]), dim=-1)
        best = []
        for note in notes:
            words = note.ids[1:-1]
            # Passages overlap, so that every span lies whole in one of them.
            starts = range(0, max(1, len(words) - window + 1), PASSAGE - window + 1)
            passages = self._word_states([self.encoder.frame(words[at : at + PASSAGE]) for at in starts])
            spans = torch.cat([states.unfold(0, min(window, len(states)), 1).mean(-1) for states in passages])
            best.append((F.normalize(spans, dim=-1) @ name_vectors.T).amax(0))
        return torch.stack(best)

    def _word_states(self, texts: list[Tokens]) -> list[Tensor]:
        """For each text, [words, width], without CLS and SEP unless there is nothing else."""
        batch = self.encoder.pack(texts)
        return [
            states[1:-1] if len(states) > 2 else states for states in self.encoder(batch).split(batch.lengths)
        ]


@dataclass
class PromptCoding:
    model: PromptHead
    notes: Sequence[Tokens]
    targets: np.ndarray  # [notes, labels], bool
    token_budget: int

    def __len__(self) -> int:
        return len(self.notes)

    def prepare(self, batch: Batch) -> list[tuple[Prompted, np.ndarray, int]]:
        """For each chunk: its prompts, their targets, and the number of targets in the whole batch."""
        notes, targets = [self.notes[i] for i in batch.share], self.targets[batch.share].astype(np.float32)
        count = len(batch.indices) * targets.shape[1]
        return [
            (prompted, targets[group], count)
            for group, prompted in self.model.in_chunks(notes, self.token_budget)
        ]

    def losses(self, prepared: list[tuple[Prompted, np.ndarray, int]]) -> Iterator[Loss]:
        for prompted, targets, count in prepared:
            logits = self.model.read(prompted)
            total = F.binary_cross_entropy_with_logits(
                logits, devices.upload(targets, logits.device), reduction="sum"
            )
            yield Loss(total / count, len(prompted.pack))

    def predict(self) -> np.ndarray:
        return predict(self.model, self.notes, self.token_budget)

    def evaluate(self) -> dict[str, float]:
        return dev_metrics(self.targets, self.predict())


def dev_metrics(gold: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    return {
        "auc": float(np.nanmean(list(metrics.aucs(gold, scores).values()))),  # the paper chooses by both
        "micro_f1": metrics.micro_f1(gold, scores >= metrics.best_threshold(gold, scores)),
    }


@devices.plain_errors()
@torch.no_grad()
def predict(model: PromptHead, notes: Sequence[Tokens], token_budget: int) -> np.ndarray:
    """[notes, labels] logits."""
    model.eval()
    read = [(group, model.read(prompted)) for group, prompted in model.in_chunks(notes, token_budget)]
    groups, logits = zip(*read, strict=True)
    return in_given_order(logits, groups).cpu().numpy()
