"""Any source as Parquet tables: notes, codes, splits and others. docs/data.md has the columns."""

import glob
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NoReturn, get_args

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nclib import params
from nclib.data import preparation, sources
from nclib.data.preparation import notes
from nclib.data.sources import lists
from nclib.data.sources.intake import CLEAN, GAP, Intake
from nclib.errors import UserError
from nclib.system.reporting import Report

Table = Literal["notes", "codes", "splits", "histories", "lists", "evidence", "titles"]

_VERSION_KEY, _VERSION = "notecontrast_format", "1"
_NOTES_VERSION = "2"  # the text keeps its lines; version 1 is the same table with every text on one line
_ORDER = {
    "codes": "patient_id, encounter_id, system, code",
    "splits": "patient_id",
    "histories": "patient_id, day, encounter_id, code",
    "lists": "task, split, encounter_id",
    "evidence": "ALL",
    "titles": "ALL",
}
_NOTES_A_GROUP = 4096  # a row group is written and read whole, so it must be small beside the memory


def clean(text: str) -> str:
    """Clean one text as every note is cleaned for the encoders."""
    with duckdb.connect() as db:
        return db.execute(f"SELECT {CLEAN.replace('{}', '$1::TEXT')}", [text]).fetchall()[0][0]


def on_one_line(texts: pa.Array) -> pa.Array:
    """Turn each run of whitespace in the notes table's texts into one space."""
    return pc.replace_substring_regex(texts, GAP, " ")


def _stop(line: str) -> NoReturn:
    raise UserError(line)


def prepare(data: params.Data, folder: str | Path, report: Report | None = None) -> dict[str, int]:
    """Write the tables in `folder`, and return counts of what was read, kept and dropped.

    `report` is given lines of progress, and warnings.
    """
    folder = Path(folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    _require_only_our_tables(data, folder)
    for left in folder.glob(".scratch-*"):  # by a run that was killed
        shutil.rmtree(left)
    published = lists.read(data) if data.lists else None
    with preparation.workspace(folder, report) as intake:
        preparation.build(intake, data, published, _stop)
        _write_notes(intake, folder / "notes.parquet")
        is_made = {"lists": bool(published), "evidence": data.has_evidence, "titles": intake.count("titles")}
        for table in is_made:
            (folder / f"{table}.parquet").unlink(missing_ok=True)
        for table in [table for table in _ORDER if is_made.get(table, True)]:
            intake.report(f"writing {table}.parquet")
            options = f"FORMAT parquet, COMPRESSION zstd, KV_METADATA {{{_VERSION_KEY}: '{_VERSION}'}}"
            path = (folder / f"{table}.parquet").absolute()
            intake.db.execute(f"COPY (FROM {table} ORDER BY {_ORDER[table]}) TO ? ({options})", [str(path)])
    return dict(intake.counts)


def _require_only_our_tables(data: params.Data, folder: Path) -> None:
    """Refuse to write over a table that is an input, or that `prepare` did not write."""
    inputs = {file.resolve() for source in (data, data.histories) if source for file in sources.files(source)}
    for path in (folder / f"{table}.parquet" for table in get_args(Table)):
        try:
            is_ours = _VERSION_KEY.encode() in (pq.read_metadata(path).metadata or {})
        except (OSError, pa.ArrowInvalid):  # it is missing, or a run that was killed left a part of it
            continue
        if not is_ours or path.resolve() in inputs:
            raise UserError(f"{path} is your own file, and would be replaced; give another folder")


def _write_notes(intake: Intake, path: Path) -> None:
    intake.report(f"writing {path.name}")
    empty = intake.db.sql("FROM notes LIMIT 0").to_arrow_table()
    schema = empty.schema.with_metadata({_VERSION_KEY: _NOTES_VERSION})
    with pq.ParquetWriter(path, schema, compression="zstd", write_statistics=False) as writer:
        done = 0
        for number, part in enumerate(notes.in_order(intake), 1):
            writer.write_table(part, row_group_size=_NOTES_A_GROUP)
            done += len(part)
            if number % 5 == 0:
                intake.report(f"writing {path.name}, {done:,} of {intake.counts['notes']:,} notes")


def _path(folder: str | Path, table: Table) -> Path:
    return Path(folder, f"{table}.parquet").expanduser()


def open_table(folder: str | Path, table: Table) -> pq.ParquetFile:
    path = _path(folder, table)
    try:
        file = pq.ParquetFile(path, pre_buffer=False)
    except (OSError, pa.ArrowInvalid):
        raise UserError(f"{path} is missing or damaged; run stage 01_data") from None
    known = [_VERSION, _NOTES_VERSION] if table == "notes" else [_VERSION]
    if (file.metadata.metadata or {}).get(_VERSION_KEY.encode(), b"").decode() not in known:
        file.close()
        raise UserError(f"{path} is not in table format {' or '.join(known)}; run stage 01_data again")
    return file


def attach(db: duckdb.DuckDBPyConnection, folder: str | Path, table: Table) -> None:
    """Add a table that `prepare` wrote to a database, as a view."""
    open_table(folder, table).close()
    path = glob.escape(str(_path(folder, table).absolute()))
    db.read_parquet(path, hive_partitioning=False).create_view(table)


def read(folder: str | Path, table: Table, columns: list[str] | None = None) -> pd.DataFrame:
    """Read a table that `prepare` wrote, or some of its columns. A note's text comes on one line."""
    with open_table(folder, table) as file:
        rows = file.read(columns)
    if "text" in rows.column_names:
        rows = rows.set_column(rows.column_names.index("text"), "text", on_one_line(rows["text"]))
    nested = [name for name in ("icd10", "labels") if name in rows.column_names]
    frame = rows.drop_columns(nested).to_pandas(date_as_object=False)
    for name in nested:  # lists, not NumPy arrays, which have no truth value
        frame[name] = pd.Series(rows[name].to_pylist(), dtype=object)
    return frame[rows.column_names]


def titles(folder: str | Path) -> dict[str, str]:
    """Map `system:code` to its title in the data's own dictionary, which most data lacks."""
    rows = read(folder, "titles").to_numpy() if _path(folder, "titles").exists() else []
    return {f"{system}:{code}": title for system, code, title in rows}


def texts(folder: str | Path, note_ids: Iterable[str], lines: bool = False) -> pd.Series:
    """Read some notes' text, by id and in the order asked for, without loading the whole table.

    With `lines`, a text keeps its line ends and indents, which the coder reads.
    """
    wanted = list(note_ids)
    with open_table(folder, "notes") as file:
        ids = file.read(["note_id"])["note_id"]
        chosen = pc.is_in(ids, pa.array(wanted, pa.string()))
        found, start = [], 0
        for group in range(file.num_row_groups):
            here = chosen.slice(start, file.metadata.row_group(group).num_rows)
            start += len(here)
            if pc.any(here).as_py():
                some = file.read_row_group(group, ["text"])["text"].filter(here)
                found += (some if lines else on_one_line(some)).to_pylist()
    return pd.Series(found, index=ids.filter(chosen).to_pylist(), name="text", dtype=object).loc[wanted]
