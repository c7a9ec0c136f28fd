"""The paper's head. Its prompt has a description and a mask for each label, then the note."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import torch
from torch import Tensor, nn

from nclib.data.tokens import Tokens
from nclib.errors import UserError
from nclib.models.encoders import NoteEncoder
from nclib.models.heads import Head, Inputs
from nclib.models.packing import Pack, chunks, pack
from nclib.models.spans import PASSAGE, Phrases
from nclib.settings import PromptHeadName

PROMPT_HEADS = get_args(PromptHeadName)
LEAST_NOTE_TOKENS = 16
SPAN_SCALE = 20.0  # logits per unit of cosine
SPAN_EVEN_ODDS = 0.6  # the cosine that adds nothing to a logit


def short_names(descriptions: Sequence[str]) -> list[str]:
    """Cut each description at its first comma, unless two would then read alike, and lower its case."""
    cut = [description.lower().split(",")[0] for description in descriptions]
    uses = Counter(cut)
    return [name if uses[name] == 1 else full.lower() for name, full in zip(cut, descriptions, strict=True)]


def with_masks(names: Sequence[list[int]], mask_id: int, separator: Sequence[int] = ()) -> tuple[list, list]:
    """Return the token ids of `name MASK separator name MASK ...`, and each mask's place counted from CLS."""
    ids: list[int] = []
    slots: list[int] = []
    for name in names:
        if slots:
            ids += separator
        ids += [*name, mask_id]
        slots.append(len(ids))
    return ids, slots


def joined(encoder: NoteEncoder, prompt: Sequence[int], note: Tokens) -> Tokens:
    """Return CLS, the prompt's ids, as much of the note as fits, and SEP. CLS and the prompt are global."""
    tokens = encoder.frame(np.r_[prompt, note.ids[1:-1]])
    return replace(tokens, global_tokens=min(1 + len(prompt), len(tokens)))


class Prompt:
    """`CLS name MASK, name MASK. note SEP`. The note is what gets cut, never a slot."""

    def __init__(self, descriptions: Sequence[str], encoder: NoteEncoder) -> None:
        self.encoder = encoder
        self.names = short_names(descriptions)
        names = [encoder.token_ids(f", {name}" if place else name) for place, name in enumerate(self.names)]
        self.ids, self.slots = with_masks(names, encoder.mask_id)
        self.ids += encoder.token_ids(".")
        self.note_room = encoder.max_length - 2 - len(self.ids)
        if self.note_room < LEAST_NOTE_TOKENS:
            raise UserError(
                f"note_lm.max_length: a prompt of {len(self.ids)} tokens leaves no room for the note in "
                f"{encoder.max_length}; raise it, or lower task.labels or task.rare_labels"
            )

    def before(self, note: Tokens) -> Tokens:
        """Return the prompt followed by as much of the note as fits."""
        return joined(self.encoder, self.ids, note)


class SlotReader(Head):
    """A head that gives a logit at each mask of a prompt.

    `linear` is a fresh layer that all slots share; `verbaliser` is the language model's "yes" minus "no".
    """

    def __init__(self, encoder: NoteEncoder, head: str) -> None:
        super().__init__(encoder)
        if head not in PROMPT_HEADS:
            raise UserError(f"head: a prompt has no head {head}; make it with heads.build")
        self.head = head
        if head == "linear":
            self.linear = nn.Linear(encoder.width, 1)
            return
        no, yes = encoder.token_ids("no"), encoder.token_ids("yes")
        if len(no) != 1 or len(yes) != 1:
            raise UserError("head: verbaliser needs a tokenizer in which yes and no are one token each")
        self.no_id = no[0]
        self.yes_id = yes[0]

    def answer(self, batch: Pack, slots: np.ndarray) -> Tensor:
        """Return a logit for each of `slots`, which are rows of the pack, in their shape."""
        states = self.encoder(batch, slots)
        if self.head == "linear":
            return self.linear(states).squeeze(-1)
        logits = self.encoder.vocabulary_logits(states)
        return logits[..., self.yes_id] - logits[..., self.no_id]

    def read(self, prompted: Inputs) -> Tensor:
        return self.answer(prompted.pack, prompted.slots)

    def take_head(self, other: nn.Module) -> None:
        """Copy another model's linear layer. It knows no label, so it carries over between tasks."""
        if isinstance(other, SlotReader) and self.head == other.head == "linear":
            self.linear.load_state_dict(other.linear.state_dict())


class PromptHead(SlotReader):
    """A logit for each of a fixed list of labels.

    With a `span_window`, each logit also gets how well the label's name matches its best span of the note.
    """

    def __init__(
        self, encoder: NoteEncoder, descriptions: Sequence[str], head: str, span_window: int | None = None
    ) -> None:
        super().__init__(encoder, head)
        self.descriptions = list(descriptions)
        self.span_window = span_window
        self.prompt = Prompt(self.descriptions, encoder)
        if span_window and head == "linear":  # so that, untrained, the logit comes from the spans alone
            nn.init.zeros_(self.linear.weight)
            nn.init.zeros_(self.linear.bias)

    def forward(self, notes: Sequence[Tokens]) -> Tensor:
        """Return [notes, labels] logits."""
        return self.read(self.inputs(notes))

    def in_chunks(self, notes: Sequence[Tokens], token_budget: int) -> Iterator[tuple[list[int], Inputs]]:
        for group in chunks([self.prompt.before(note) for note in notes], token_budget):
            yield group, self.inputs([notes[i] for i in group])

    def inputs(self, notes: Sequence[Tokens]) -> Inputs:
        batch = pack([self.prompt.before(note) for note in notes])
        return Inputs(notes, batch, batch.starts[:, None] + self.prompt.slots)

    def read(self, prompted: Inputs) -> Tensor:
        logits = super().read(prompted)
        if not self.span_window:
            return logits
        cosines = self.best_span_cosines(prompted.notes, self.span_window)
        return logits + SPAN_SCALE * (cosines - SPAN_EVEN_ODDS)

    def best_span_cosines(self, notes: Sequence[Tokens], window: int) -> Tensor:
        """Return [notes, labels]: each name's highest cosine with any `window` consecutive tokens."""
        encoder = self.encoder
        best = []
        names = Phrases.of_windows(list(map(encoder.tokenize, self.prompt.names))).packed().vectors(encoder)
        for note in notes:
            ids = note.ids[1:-1]
            # Passages overlap, so that every span lies entirely in one of them.
            starts = range(0, max(1, len(ids) - window + 1), PASSAGE - window + 1)
            spans = Phrases.of_windows([encoder.frame(ids[at : at + PASSAGE]) for at in starts], window)
            best.append((spans.packed().vectors(encoder) @ names.T).amax(0))
        return torch.stack(best)
