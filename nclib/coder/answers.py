"""A coder's answers as a table, through a journal from which a killed job goes on."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from nclib.errors import UserError
from nclib.system import files, spreadsheets
from nclib.system.integrity import digest

if TYPE_CHECKING:
    from nclib.coder.note_coder import Code

ENDINGS = (".csv", ".tsv", ".parquet", ".jsonl")
_TEXTS = dict.fromkeys(["id", "code", "system", "description"], pa.string())
_SCHEMA = pa.schema(
    _TEXTS | {"score": pa.float64(), "assertion": pa.string(), "evidence": pa.string()},
    {"notecontrast_format": "1"},
)
_ROWS_AT_ONCE = 50_000


def as_rows(codes: Sequence["Code"]) -> list[dict]:
    return [asdict(code) | {"evidence": [span._asdict() for span in code.evidence]} for code in codes]


def require_writable(out: Path, inputs: Sequence[Path]) -> None:
    if out.suffix.lower() not in ENDINGS:
        raise UserError(f"--out {out}: give a name that ends in {', '.join(ENDINGS)}")
    if out.is_dir() or out.resolve() in {path.resolve() for path in inputs}:
        raise UserError(f"--out {out}: that is a folder or one of the inputs; give another name")


class Journal:
    """A line for each coded note: a hash of the coder, `top` and the text, and then its codes."""

    def __init__(self, out: Path, model: Path, top: int | None) -> None:
        self.out, self.top, self.path = out, top, out.with_name(f"{out.name}.unfinished")
        kept = (path for path in model.rglob("*") if path.suffix in (".safetensors", ".json"))
        self._coder = f"{version('notecontrast-workbook')} {digest(kept)} {top} "
        self._offsets: dict[bytes, int] = {}
        self._notes: list[tuple[str, int]] = []  # each one's id, and the offset of its line
        out.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            end = file.seek(0)
            for line in (line for line in file if line.endswith(b"\n")):  # a kill may have cut the last
                self._offsets[line.partition(b" ")[0]], end = end, end + len(line)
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
            with files.replacing(self.out) as draft:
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
            options = pyarrow.csv.WriteOptions(delimiter="," if ending == ".csv" else "\t")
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
