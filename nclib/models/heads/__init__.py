"""Heads: each puts a layer on the note encoder, and gives a note one logit for each label.

To add one, write `NAME.py` here with a subclass of `Head`, and add NAME to `HeadName` in params/coding.py.
Or keep the file beside your profile, and set `finetune.head: FILE:CLASS`.
"""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any, get_args

from torch import Tensor, nn

from nclib.errors import UserError
from nclib.models import own_code
from nclib.models.encoders import NoteEncoder
from nclib.models.packing import Pack, chunks, pack
from nclib.settings import PromptHeadName
from nclib.system import named_code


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
        self.encoder = encoder
        self.descriptions = list(descriptions)

    @property
    def label_count(self) -> int:
        return len(self.descriptions)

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


@cache
def _registered() -> dict[str, EntryPoint]:
    """Return the heads from outside this package, which pyproject.toml lists under their kinds."""
    return {entry.name: entry for entry in entry_points(group="nclib.heads")}


def find(kind: str) -> Any:
    """Return the head of a checkpoint's `kind`: a registered one, or the last in this package's KIND.py."""
    if kind in _registered():
        return _registered()[kind].load()
    module = import_module(f"{__name__}.{kind}")
    classes = (each for each in vars(module).values() if inspect.isclass(each) and issubclass(each, Head))
    return [each for each in classes if each.__module__ == module.__name__][-1]


def name_of(head: type) -> str | None:
    """Return the kind by which `find` gives this very class, if there is one."""
    package, _, file = head.__module__.rpartition(".")
    kinds = [file] if package == __name__ else list(_registered())
    return next((kind for kind in kinds if find(kind) is head), None)


def build_own(spec: dict[str, Any], encoder: NoteEncoder, descriptions: list[str]) -> Head:
    """Return a head of the user's, which remembers the code and the labels that it was made from."""
    head = own_code.build(spec, encoder, descriptions)
    if not isinstance(head, Head):
        raise UserError(f"{spec['code']} must be a subclass of nclib.models.heads.Head")
    head.own_code = spec
    head.descriptions = descriptions
    return head


def build(
    name: str, encoder: NoteEncoder, descriptions: Sequence[str], window: int | None = None, /, **params: Any
) -> Any:
    """Return an untrained head for these labels, by the name that `finetune.head` gives it."""
    if named_code.is_reference(name):
        return build_own(named_code.spec(name, params), encoder, list(descriptions))
    if name in get_args(PromptHeadName):
        return find("prompt")(encoder, descriptions, name, window)
    return find(name)(encoder, list(descriptions))
