"""Heads: each puts a layer on the note encoder, and gives a note one logit for each label.

To add one, write `NAME.py` here with a subclass of `Head`, and add NAME to `HeadName` in params/coding.py.
Or keep the file beside your profile, and set `finetune.head: FILE:CLASS`.
"""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from torch import Tensor, nn

from nclib.errors import UserError
from nclib.models import own_code
from nclib.models.encoders import NoteEncoder
from nclib.models.packing import Pack, chunks, pack
from nclib.params.own_code import is_own, spec


@dataclass(frozen=True)
class Inputs:
    """Some notes, ready for one forward pass."""

    notes: Sequence[Any]
    pack: Pack
    slots: Any = None  # where in the pack the head reads


class Head(nn.Module):
    """A note encoder with a head. A subclass defines `forward(pack)`, which returns [notes, labels] logits.

    A checkpoint rebuilds it from its constructor's arguments, so each is kept as an attribute of that name.
    """

    own_code: dict[str, Any] | None = None  # set for a head that a profile names as FILE:NAME

    def __init__(self, encoder: NoteEncoder, descriptions: Sequence[str] = ()) -> None:
        super().__init__()
        self.encoder, self.descriptions = encoder, list(descriptions)

    def in_chunks(self, notes: Sequence[Any], token_budget: int) -> Iterator[tuple[list[int], Inputs]]:
        """Yield groups of places in `notes` that fit the budget, each with what `read` takes."""
        for group in chunks(notes, token_budget):
            yield group, self.inputs([notes[i] for i in group])

    def inputs(self, notes: Sequence[Any]) -> Inputs:
        """Pack notes for one forward pass. This may run in a loader process, so it touches no tensor."""
        return Inputs(notes, pack(notes))

    def read(self, prompted: Inputs) -> Tensor:
        """Return the logits of what `inputs` packed."""
        return self(prompted.pack)

    def take_head(self, other: nn.Module) -> None:
        """Copy the weights that carry over from a model that was trained on other labels. None do here."""

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments after the encoder, for the checkpoint."""
        return {name: getattr(self, name) for name in list(inspect.signature(type(self)).parameters)[1:]}


def find(kind: str) -> type[Head]:
    """Return the last head that the file `kind`.py of this package defines."""
    module = import_module(f"{__name__}.{kind}")
    classes = (each for each in vars(module).values() if inspect.isclass(each) and issubclass(each, Head))
    return [each for each in classes if each.__module__ == module.__name__][-1]


def build_own(spec: dict[str, Any], encoder: NoteEncoder, descriptions: list[str]) -> Head:
    """Return a head of the user's, which remembers the code and the labels that it was made from."""
    head = own_code.build(spec, encoder, descriptions)
    if not isinstance(head, Head):
        raise UserError(f"{spec['code']} must be a subclass of nclib.models.heads.Head")
    head.own_code, head.descriptions = spec, descriptions
    return head


def build(
    name: str, encoder: NoteEncoder, descriptions: Sequence[str], window: int | None = None, /, **params: Any
) -> Any:
    """Return an untrained head for these labels, by the name that `finetune.head` gives it."""
    from nclib.models.heads.prompt import PROMPT_HEADS, PromptHead

    if is_own(name):
        return build_own(spec(name, params), encoder, list(descriptions))
    if name in PROMPT_HEADS:
        return PromptHead(encoder, descriptions, name, window)
    return find(name)(encoder, list(descriptions))
