"""The paper's head for the task full: each note is asked about its own candidates, some in each prompt."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nclib.data.tokens import Tokens
from nclib.errors import UserError
from nclib.models.encoders import NoteEncoder
from nclib.models.heads import Inputs
from nclib.models.heads.prompt import LEAST_NOTE_TOKENS, SlotReader, joined, with_masks
from nclib.models.packing import pack


class Reranker(SlotReader):
    """`CLS name MASK; name MASK. note SEP`. It has no labels of its own, and scores any description."""

    def __init__(self, encoder: NoteEncoder, head: str, slots: int = 50, name_words: int = 15) -> None:
        super().__init__(encoder, head)
        self.slots = slots
        self.name_words = name_words
        self._semicolon, self._stop = encoder.token_ids(";"), encoder.token_ids(".")

    def names(self, descriptions: Sequence[str]) -> list[list[int]]:
        """Tokenize each description's first words, and check that any prompt of them leaves the note room."""
        cut = [" ".join(description.lower().split()[: self.name_words]) for description in descriptions]
        names = [self.encoder.token_ids(f" {name}") for name in cut]
        longest = sum(sorted(len(name) + 1 + len(self._semicolon) for name in names)[-self.slots :])
        if self.encoder.max_length - 2 - longest < LEAST_NOTE_TOKENS:
            raise UserError(
                f"rerank.slots: a prompt of up to {longest} tokens leaves no room for the note in "
                f"{self.encoder.max_length}; lower it or rerank.name_words"
            )
        return names

    def prompt(self, names: Sequence[list[int]], note: Tokens) -> tuple[Tokens, np.ndarray]:
        """Return the prompt with as much of the note as fits, and its slots, counted from CLS."""
        ids, slots = with_masks(names, self.encoder.mask_id, self._semicolon)
        return joined(self.encoder, [*ids, *self._stop], note), np.array(slots)

    def inputs(self, notes: Sequence[tuple[Tokens, np.ndarray]]) -> Inputs:
        """Pack what `prompt` returned. All the slots form one row, since prompts differ in their number."""
        sequences, slots = zip(*notes, strict=True)
        batch = pack(sequences)
        return Inputs(sequences, batch, np.concatenate(slots) + batch.starts.repeat(list(map(len, slots))))

    def forward(self, note: Tokens, descriptions: Sequence[str]) -> Tensor:
        """Return a logit for each description."""
        return self.read(self.inputs(self._prompts(descriptions, note)))

    @torch.no_grad()
    def score_whole_note(self, token_ids: Sequence[int], descriptions: Sequence[str]) -> np.ndarray:
        """Return each description's highest logit in any stretch of the note that fits behind a prompt."""
        frame = self.encoder.frame
        room = self.encoder.max_length - max(len(each) for each, _ in self._prompts(descriptions, frame([])))
        stretches = (frame(token_ids[at : at + room]) for at in range(0, len(token_ids), room))
        return torch.stack([self(each, descriptions) for each in stretches]).amax(0).float().cpu().numpy()

    def _prompts(self, descriptions: Sequence[str], note: Tokens) -> list[tuple[Tokens, np.ndarray]]:
        names = self.names(descriptions)
        return [self.prompt(names[at : at + self.slots], note) for at in range(0, len(names), self.slots)]
