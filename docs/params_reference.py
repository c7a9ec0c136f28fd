"""Write the reference at the end of docs/params.md from the schema in nclib/params. `make params` runs it."""

from collections.abc import Iterator, Sequence
from inspect import cleandoc
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml
from pydantic import JsonValue
from pydantic.fields import FieldInfo

from nclib.params import Params, Section

PAGE = Path(__file__).with_name("params.md")
MARKER = "<!-- `make params` writes everything below this line from nclib/params/. -->"
NOUNS = {
    int: "integer",
    float: "number",
    str: "text",
    bool: "`true` or `false`",
    Path: "path",
    Any: "any value",
    JsonValue: "any JSON value",
    NoneType: "`null`",
}
BOUNDS = {
    "gt": "above {:,}",
    "ge": "at least {:,}",
    "lt": "below {:,}",
    "le": "at most {:,}",
    "multiple_of": "a multiple of {}",
    "pattern": "matching `{}`",
    "min_length": "not empty",
}


def one_of(choices: Sequence[str]) -> str:
    return choices[0] if len(choices) == 1 else f"{', '.join(choices[:-1])} or {choices[-1]}"


def bounds(metadata: Sequence[Any]) -> Iterator[str]:
    for item in metadata:
        if isinstance(item, FieldInfo):
            yield from bounds(item.metadata)
            continue
        for name, words in BOUNDS.items():
            if (limit := getattr(item, name, None)) is not None:
                yield words.format(limit)


def alternatives(kind: Any) -> list[str]:
    """Describe each thing that a union or a literal allows."""
    if get_origin(kind) is Literal:
        return [f"`{value}`" for value in get_args(kind)]
    if get_origin(kind) in (Union, UnionType):
        return [words for member in get_args(kind) for words in alternatives(member)]
    return [in_words(kind)]


def in_words(kind: Any, metadata: Sequence[Any] = ()) -> str:
    """Describe a type and its range."""
    origin = get_origin(kind) or kind
    arguments = get_args(kind)
    if origin is Annotated:
        return in_words(arguments[0], [*arguments[1:], *metadata])
    if origin in (Literal, Union, UnionType):
        noun = one_of(alternatives(kind))
    elif origin is list:
        noun = f"list of [{in_words(arguments[0] if arguments else Any)}]"
    elif origin is dict:
        key, value = arguments or (str, Any)
        noun = f"mapping from [{in_words(key)}] to [{in_words(value)}]"
    else:
        noun = NOUNS.get(origin) or "section"
        if noun == "section" and not section_in(origin):
            raise TypeError(f"{__file__} has no words for the type {kind}")
    limits = ", ".join(bounds(metadata))
    return f"{noun} ({limits})" if limits else noun


def section_in(kind: Any) -> type[Section] | None:
    """Return the section that a key holds, even if it is optional or each value of a mapping."""
    if get_origin(kind) is None:
        return kind if isinstance(kind, type) and issubclass(kind, Section) else None
    return next(filter(None, map(section_in, get_args(kind))), None)


def sentence(section: type[Section], name: str) -> str:
    """Return a key's docstring. A subclass that only changes a default inherits its parent's."""
    for owner in section.__mro__:
        if (field := getattr(owner, "model_fields", {}).get(name)) and field.description:
            return " ".join(field.description.split())
    raise ValueError(f"{section.__name__}.{name} needs a docstring on the line below it")


def default(field: FieldInfo) -> str:
    if field.is_required():
        return "none"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, float):
        return f"`{value:g}`"
    text = yaml.safe_dump([str(value) if isinstance(value, Path) else value], default_flow_style=True)
    return f"`{' '.join(text.split())[1:-1]}`"


def tables(section: type[Section], path: str = "") -> Iterator[str]:
    """Yield the lines for a section's own keys, and then those for each section inside it."""
    if not section.__doc__:
        raise ValueError(f"{section.__name__} needs a docstring")
    yield from ["", f"{'###' if '.' in path else '##'} {f'`{path}`' if path else 'The run'}", ""]
    yield from [cleandoc(section.__doc__), "", "| key | type | default | meaning |", "|---|---|---|---|"]
    inner = {}
    for name, field in section.model_fields.items():
        key = f"{path}.{name}".lstrip(".")
        if held := section_in(field.annotation):
            inner[f"{key}.NAME" if get_origin(field.annotation) is dict else key] = held
        if not held or field.description:
            cells = f"`{key}`", in_words(field.annotation, field.metadata)
            shown = "as below" if isinstance(field.default, Section) else default(field)
            row = (*cells, shown, sentence(section, name))
            yield f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |"
    for key, held in inner.items():
        yield from tables(held, key)


def page() -> str:
    introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    return "\n".join([introduction + MARKER, *tables(Params), ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
