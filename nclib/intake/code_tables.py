"""The code system that `data.code_system` names: WHO's ICD-10, or a table of the user's."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nclib import code_systems, icd
from nclib.code_systems import CodeSystem
from nclib.errors import UserError
from nclib.intake.files import reader, scans
from nclib.system.scratch import in_memory

_CODE = reader.Column("code", ["code", "id"], holds="codes")
_TITLE = reader.Column("title", ["title", "long_title", "description", "name"])
_PARENT = reader.Column("parent", ["parent", "parent_code", "parent_id"], required=False)
_NAMES = reader.Column("names", ["names", "more_names", "synonym*", "alias*"], required=False, many=True)
_LONGEST_CODE, _LONGEST_NAME, _DEEPEST = 64, 400, 32


class _Row(NamedTuple):
    code: str
    title: str
    parent: str
    names: list[str]
    place: str  # for a message


def declared(name: str | Path | None) -> CodeSystem | None:
    """Return the system of `data.code_system`, or None for the US editions."""
    if isinstance(name, Path):
        return read(name)
    return code_systems.who() if name == code_systems.WHO else None


def read(path: Path) -> CodeSystem:
    """Read a row for each code. A further row of the same code gives it one more name."""
    titles: dict[str, str] = {}
    names: dict[str, list[str]] = {}
    first_with_parent: dict[str, _Row] = {}
    for row in _rows(path):
        titles.setdefault(row.code, row.title)
        names.setdefault(row.code, []).extend([row.title, *row.names])
        if row.parent:
            first_with_parent.setdefault(row.code, row)
    if len(titles) < 2:
        raise UserError(f"data.code_system: {path} has fewer than two codes")
    name = scans.stem(path.name) or path.stem
    key = re.sub(r"\W+", "_", name.lower()).strip("_")
    if not key or key in (*code_systems.EDITIONS, code_systems.WHO):
        key = f"own_{key}"
    flat = CodeSystem(key, name, titles)
    parents = {code: flat.find(row.parent) or row.parent for code, row in first_with_parent.items()}
    parents = {code: parent for code, parent in parents.items() if parent != code}  # a root may name itself
    for code in parents:
        _require_a_root(code, parents, first_with_parent[code].place)
    further = {code: list(dict.fromkeys(each))[1:] for code, each in names.items()}
    groups = {parent: parent for parent in parents.values() if parent not in titles}
    return CodeSystem(
        key, name, titles, {code: each for code, each in further.items() if each}, parents, groups
    )


def _require_a_root(code: str, parents: dict[str, str], place: str) -> None:
    ancestor = code
    for _ in range(_DEEPEST):
        if ancestor not in parents:
            return
        ancestor = parents[ancestor]
    raise UserError(f"{place}: the parents of {icd.shown(code)} run in a circle, or over {_DEEPEST} deep")


def _rows(path: Path) -> Iterator[_Row]:
    if not (reader.is_folder(path) or scans.stem(path.name)):
        raise UserError(f"data.code_system: {path} is not a table that is {scans.KINDS}")
    with in_memory() as db:
        for file in reader.parts(path):
            reader.load_table(db, "given", file, [_CODE, _TITLE, _PARENT, _NAMES])
        cells = db.sql(
            "SELECT code, title, parent, names, file, row FROM given ORDER BY file, row"
        ).fetchall()
    for code, title, parent, names, file, number in cells:
        code, title, parent = (" ".join((cell or "").split()) for cell in (code, title, parent))
        parent = unicodedata.normalize("NFKC", parent)
        names = [" ".join(name.split()) for cell in names or () for name in re.split(r"[|;]", cell or "")]
        place = scans.place(file, number)
        if bool(code) != bool(title):
            raise UserError(f"{place}: the row has no {'title' if code else 'code'}")
        if len(code) > _LONGEST_CODE or max(map(len, [title, *names])) > _LONGEST_NAME:
            raise UserError(
                f"{place}: a code may have {_LONGEST_CODE} characters, and a name {_LONGEST_NAME}"
            )
        if code:
            is_missing = parent.upper() in ("NA", "N/A", "NULL", "NONE", "NAN", "-")
            yield _Row(code, title, "" if is_missing else parent, list(filter(None, names)), place)
