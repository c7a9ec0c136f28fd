"""More names for codes: a user's table of code and term, or one of the official indexes as XML."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from nclib.errors import UserError
from nclib.intake.files import reader, scans
from nclib.intake.files.archive import Member

_CODE = reader.Column("code", ["code", "icd_code", "icd10_code", "icd10", "icd"], holds="codes")
_TERM = reader.Column("term", ["term", "name", "synonym", "description", "title"])
_LONGEST = 300  # characters of a term
_INDEXES = {"ICD10CM.index": "icd10cm", "ICD10PCS.index": "icd10pcs"}


def check(path: Path) -> None:
    """Refuse a table that lacks a column, without reading its rows."""
    if path.is_dir() or not (path.suffix.lower() in (".xml", ".zip") or scans.stem(path.name)):
        raise UserError(f"{path} is not a table ({scans.KINDS}) or an index in XML")
    if path.suffix.lower() != ".xml":
        for file in reader.parts(path):
            reader.describe(file, [_CODE, _TERM])


def read(path: str | Path) -> list[tuple[str, str]]:
    """Return the (code, term) rows. An index's codes begin with their system, as `icd10pcs:0UT9` does."""
    check(path := Path(path).expanduser())
    is_index = path.suffix.lower() == ".xml"
    rows = _index(path) if is_index else (row for file in reader.parts(path) for row in _table(file))
    if not (found := list(dict.fromkeys((code, " ".join(term.split())) for code, term in rows))):
        raise UserError(f"{path} has no code with a term")
    return found


def _table(path: Member) -> Iterator[tuple[str, str]]:
    for batch in reader.batches(path, [_CODE, _TERM]):
        for code, term, row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            code = (code or "").strip()
            term = str(term or "").strip()
            if bool(code) != bool(term):
                raise UserError(f"{scans.place(path, row)}: the row has no {'term' if code else 'code'}")
            if len(term) > _LONGEST:
                raise UserError(f"{scans.place(path, row)}: the term is longer than {_LONGEST} characters")
            if code:
                yield code, term


def _index(path: Path) -> Iterator[tuple[str, str]]:
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is not well-formed XML ({error})") from None
    if root.tag not in _INDEXES:
        raise UserError(f"{path} is not an index: its root is <{root.tag}>, not <{'> or <'.join(_INDEXES)}>")
    heads = {head.get("col"): head.text or "" for head in root.iter("head")}
    for entry in root.iter("mainTerm"):
        for code, term in _entries(entry, [], heads):
            yield f"{_INDEXES[root.tag]}:{code}", term


def _entries(entry: ElementTree.Element, above: list[str], heads: dict) -> Iterator[tuple[str, str]]:
    """Yield the codes of an entry and of those below it, each with the titles that lead to it."""
    # Of "boat, boating" the first spelling is enough. The words in brackets, <nemod>, are nonessential.
    titles = [*above, *(title.text.split(",")[0] for title in entry.findall("title") if title.text)]
    for path in ("code", "codes", "see/code", "see/codes", "cell"):  # a cell is of a table, as for neoplasms
        for each in entry.findall(path):
            if code := re.sub(r"\.?-+$", "", (each.text or "").strip()):
                yield code, " ".join([heads.get(each.get("col"), ""), *titles])
    for below in entry.findall("term"):
        yield from _entries(below, titles, heads)
