"""The only package that knows a file format. Each format's module fills the same four DuckDB tables."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from nclib import params
from nclib.sources import codiesp, mimic3

if TYPE_CHECKING:  # the command line imports this package, and should start without DuckDB
    from duckdb import DuckDBPyConnection

# `file` and `row` say where a code was written, for the message if it is malformed.
# `published` stays empty unless the source comes with a split.
_TABLES = """
CREATE TABLE encounters (patient_id TEXT, encounter_id TEXT, date DATE);
CREATE TABLE billed (patient_id TEXT, encounter_id TEXT, system TEXT, written TEXT, file TEXT, row TEXT);
CREATE TABLE written_notes (
    note_id TEXT, patient_id TEXT, encounter_id TEXT, category TEXT, summary BOOLEAN, text TEXT);
CREATE TABLE published (patient_id TEXT, split TEXT);
"""


def files(source: params.Source) -> list[Path]:
    """The user's files that `load` would read. A missing one is a UserError."""
    if source.path is None:
        return []
    if source.format == "codiesp":
        members = codiesp.find(source.path)
    else:
        members = mimic3.find(source.path, _gives_notes(source))
    on_disk = sorted(member for member in members.values() if isinstance(member, Path))
    return on_disk or [source.path]  # all inside one zip


def load(db: DuckDBPyConnection, source: params.Source, folder: Path) -> dict[str, int]:
    """Make the four tables in db's current schema. Returns counts of the rows read and dropped."""
    db.execute(_TABLES)
    if source.format == "codiesp":
        return codiesp.load(db, source.path or codiesp.download())
    return mimic3.load(db, source.path or _simulate(source, folder), _gives_notes(source), folder)


def _gives_notes(source: params.Source) -> bool:
    """`data` itself does; `data.histories`, a plain Source, gives only codes."""
    return isinstance(source, params.Data)


def _simulate(source: params.Source, folder: Path) -> Path:
    from nclib.sources import simulated

    path = folder / ("simulated" if _gives_notes(source) else "simulated_histories")
    path.mkdir(parents=True, exist_ok=True)
    simulated.write(path, source.patients, source.seed)
    return path
