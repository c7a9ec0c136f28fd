"""The params reference in docs/params.md, and the script that writes it."""

import runpy
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import Field, PositiveInt

from nclib.params import Params, Section
from nclib.params.data import Data, Source

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "params.md").read_text(encoding="utf-8")
SCRIPT = runpy.run_path(str(DOCS / "params_reference.py"))


def keys(section: Section, prefix: str = "") -> list[str]:
    found = []
    for name, value in section:
        found += keys(value, f"{prefix}{name}.") if isinstance(value, Section) else [prefix + name]
    return found


def test_the_reference_is_current():
    assert SCRIPT["page"]() == PAGE, "run `make params`"


def test_every_key_has_a_row():
    params = Params(out=Path("out"), data=Data(histories=Source()))
    assert [key for key in keys(params) if f"\n| `{key}` |" not in PAGE] == []


def test_a_key_without_a_sentence_is_refused():
    class Bare(Section):
        """A section."""

        size: int = 1

    with pytest.raises(ValueError, match=r"Bare\.size needs a docstring"):
        list(SCRIPT["tables"](Bare))


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        (PositiveInt | None, "integer (above 0) or `null`"),
        (Literal["a", "b"] | Path, "`a`, `b` or path"),
        (
            dict[str, list[Annotated[int, Field(ge=2)]]],
            "mapping from [text] to [list of [integer (at least 2)]]",
        ),
    ],
)
def test_types_are_put_in_words(kind, words):
    assert SCRIPT["in_words"](kind) == words
