"""A coder's answers as a table, through a journal from which a killed job goes on."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from nclib.errors import UserError
from nclib.system import files, outputs, spreadsheets
from nclib.system.digests import digest

if TYPE_CHECKING:
    from nclib.coder.note_coder import Code

ENDINGS = (".csv", ".tsv", ".parquet", ".jsonl")
_TEXTS = dict.fromkeys(["id", "code", "system", "description"], pa.string())
_SCHEMA = pa.schema(
    _TEXTS
    | {"score": pa.float64(), "assertion": pa.string(), "evidence": pa.string(), "edition": pa.string()},
    {"notecontrast_format": "2"},
)
_SCHEMAS = _SCHEMA, _SCHEMA.remove(len(_SCHEMA) - 1).with_metadata({"notecontrast_format": "1"})
_ROWS_AT_ONCE = 50_000
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_JOURNAL_START = re.compile(rb"[0-9a-f]{32} |[0-9a-f]{0,32}\0*\Z")  # a kill or a power cut may have torn it


def as_rows(codes: Sequence["Code"]) -> list[dict]:
    return [asdict(code) | {"evidence": [span._asdict() for span in code.evidence]} for code in codes]


def require_writable(out: Path, inputs: Sequence[Path]) -> None:
    if out.suffix.lower() not in ENDINGS:
        raise UserError(f"--out {out}: give a name that ends in {', '.join(ENDINGS)}")
    in_folders = (file for path in inputs for file in path.rglob("*") if file.suffix.lower() not in ENDINGS)
    outputs.require_own(out, chain(inputs, in_folders), _holds_answers)
    if (journal := _journal_path(out)).exists():
        with journal.open("rb") as file:
            if not _JOURNAL_START.match(file.read(33)):
                raise UserError(
                    f"--out {out}: {journal} exists, and is not this command's; give another name"
                )


def _journal_path(out: Path) -> Path:
    return Path(f"{out.resolve()}.unfinished")


def _holds_answers(path: Path) -> bool:
    """Tell whether a file is as `Journal` writes one with its ending."""
    if (ending := path.suffix.lower()) == ".parquet":
        return any(outputs.has_schema(path, schema) for schema in _SCHEMAS)
    with path.open("rb") as file:
        if ending == ".jsonl":
            return all(map(_is_answer, file))
        headers = (_DELIMITERS[ending].join(f'"{name}"' for name in schema.names) for schema in _SCHEMAS)
        return file.readline() in [f"{header}\n".encode() for header in headers]


def _is_answer(line: bytes) -> bool:
    match _parsed(line):
        case {"id": str(), "codes": list(codes), **others} if not others:
            fields = [set(schema.names[1:]) for schema in _SCHEMAS]
            return all(isinstance(code, dict) and set(code) in fields for code in codes)
    return False


def _parsed(text: bytes) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return None


class Journal:
    """A line for each coded note: a hash of the coder, its options and the text, and then its codes."""

    def __init__(self, out: Path, model: Path, top: int | None, all_mentions: bool = False) -> None:
        self.out = out
        self.top = top
        self.path = _journal_path(out)
        kept = (path for path in model.rglob("*") if path.suffix in (".safetensors", ".json"))
        self._coder = f"{version('notecontrast-workbook')} {digest(kept)} {top} {all_mentions} "
        self._offsets: dict[bytes, int] = {}
        self._notes: list[tuple[str, int]] = []  # each one's id, and the offset of its line
        out.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            end = file.seek(0)
            for line in (line for line in file if line.endswith(b"\n")):  # a kill may have cut the last
                key, _, codes = line.partition(b" ")
                if isinstance(_parsed(codes), list):  # else its note is coded again
                    self._offsets[key] = end
                end += len(line)
            file.truncate(end)

    def __contains__(self, text: str) -> bool:
        return self._key(text) in self._offsets

    def keep(self, text: str, codes: Sequence["Code"]) -> None:
        with self.path.open("ab") as file:
            self._offsets[key := self._key(text)] = file.tell()
            file.write(key + b" " + json.dumps(as_rows(codes)).encode() + b"\n")

    def add(self, name: str, text: str) -> None:
        """Put a note whose codes are kept next in the table."""
        self._notes.append((name, self._offsets[self._key(text)]))

    def _key(self, text: str) -> bytes:
        return hashlib.sha256((self._coder + text).encode()).hexdigest()[:32].encode()

    def finish(self, is_complete: bool) -> str:
        """Write the table. If a note failed the journal stays, so that a second try codes only that one."""
        if self._notes:
            require_writable(self.out, [])  # a file may have been put there meanwhile
            with files.replacing(self.out.resolve()) as draft:
                self._write(draft, self.out.suffix.lower())
        if is_complete or not self._offsets:
            self.path.unlink()
        return (
            f"Wrote the codes of {len(self._notes):,} notes to {self.out}" if self._notes else "Wrote nothing"
        )

    def _answers(self) -> Iterator[tuple[str, list[dict]]]:
        with self.path.open("rb") as file:
            for name, offset in self._notes:
                file.seek(offset)
                yield name, json.loads(file.readline().partition(b" ")[2])

    def _write(self, draft: Path, ending: str) -> None:
        if ending == ".jsonl":
            with draft.open("w", encoding="utf-8") as file:
                file.writelines(
                    json.dumps({"id": name, "codes": codes}) + "\n" for name, codes in self._answers()
                )
            return
        if is_parquet := ending == ".parquet":
            writer = pq.ParquetWriter(draft, _SCHEMA)
        else:
            options = pyarrow.csv.WriteOptions(delimiter=_DELIMITERS[ending])
            writer = pyarrow.csv.CSVWriter(draft, _SCHEMA, write_options=options)
        rows = (row for name, codes in self._answers() for row in _rows(name, codes))
        if not is_parquet:
            rows = ({column: spreadsheets.escape(cell) for column, cell in row.items()} for row in rows)
        with writer:
            while some := list(islice(rows, _ROWS_AT_ONCE)):
                writer.write_table(pa.Table.from_pylist(some, _SCHEMA))


def _rows(name: str, codes: list[dict]) -> list[dict]:
    """Return a row for each code. A note with none has one row all the same, with only its id."""
    rows = [
        code | {"evidence": json.dumps([[*span.values()] for span in code["evidence"]])} for code in codes
    ]
    return [{"id": name} | row for row in rows or [{}]]
