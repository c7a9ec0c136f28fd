"""The prepared tables: notes, codes, splits and others. docs/data.md has the columns."""

import glob
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nclib import code_systems
from nclib.code_systems import ICD10CM, CodeSystem
from nclib.data.cleaning import CLEAN, GAP
from nclib.errors import UserError
from nclib.system.scratch import in_memory

Table = Literal["notes", "codes", "splits", "histories", "lists", "evidence", "titles", "extras"]

VERSION_KEY = "notecontrast_format"
VERSION = "1"
NOTES_VERSION = "2"  # the text keeps its lines; version 1 is the same table with every text on one line


def clean(text: str) -> str:
    """Clean one text as every note is cleaned for the encoders."""
    with in_memory() as db:
        return db.execute(f"SELECT {CLEAN.replace('{}', '$1::TEXT')}", [text]).fetchall()[0][0]


def on_one_line(texts: pa.Array) -> pa.Array:
    """Turn each run of whitespace in the notes table's texts into one space."""
    return pc.replace_substring_regex(texts, GAP, " ")


def prepare(data: Any, folder: str | Path) -> dict[str, int]:
    """Write the tables from the source that `params.Data` names, and return counts of what it held."""
    from nclib.intake import prepare  # the one call out of this ring; only `intake` knows a source's format

    return prepare.write(data, folder)


def _path(folder: str | Path, table: Table) -> Path:
    return Path(folder, f"{table}.parquet").expanduser()


def has(folder: str | Path, table: Table) -> bool:
    return _path(folder, table).exists()


def open_table(folder: str | Path, table: Table) -> pq.ParquetFile:
    path = _path(folder, table)
    try:
        file = pq.ParquetFile(path, pre_buffer=False)
    except (OSError, pa.ArrowInvalid):
        raise UserError(f"{path} is missing or damaged; run 01_data") from None
    known = [VERSION, NOTES_VERSION] if table == "notes" else [VERSION]
    if (file.metadata.metadata or {}).get(VERSION_KEY.encode(), b"").decode() not in known:
        file.close()
        raise UserError(f"{path} is not in table format {' or '.join(known)}; run 01_data again")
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


def with_extras(folder: str | Path, rows: pd.DataFrame, code: str) -> pd.DataFrame:
    """Add any `data.extra_columns` to rows of the two ids and a column `code` of ICD-10 codes."""
    if not has(folder, "extras"):
        return rows
    extras = read(folder, "extras").rename(columns={"code": code})
    return rows.merge(extras, how="left", on=["patient_id", "encounter_id", code])


def titles(folder: str | Path) -> dict[str, str]:
    """Map `system:code` to its title in the data's own dictionary, which most data lacks."""
    rows = read(folder, "titles").to_numpy() if has(folder, "titles") else []
    return {f"{system}:{code}": title for system, code, title in rows}


def code_system(folder: str | Path) -> CodeSystem:
    """Return the system that pretraining speaks: the data's own, or ICD-10-CM under the data's titles."""
    folder = Path(folder).expanduser()
    if (folder / code_systems.FILE).exists():
        return code_systems.read(folder)
    given = {label: title for label, title in titles(folder).items() if label.startswith("icd10cm:")}
    return replace(ICD10CM, titles={label.partition(":")[2]: title for label, title in given.items()})


def texts(folder: str | Path, note_ids: Iterable[str], lines: bool = False) -> pd.Series:
    """Read some notes' text, by id and in the order asked for, without loading the whole table.

    With `lines`, a text keeps its line ends and indents.
    """
    wanted = list(note_ids)
    with open_table(folder, "notes") as file:
        ids = file.read(["note_id"])["note_id"]
        chosen = pc.is_in(ids, pa.array(wanted, pa.string()))
        found = []
        start = 0
        for group in range(file.num_row_groups):
            here = chosen.slice(start, file.metadata.row_group(group).num_rows)
            start += len(here)
            if pc.any(here).as_py():
                some = file.read_row_group(group, ["text"])["text"].filter(here)
                found += (some if lines else on_one_line(some)).to_pylist()
    return pd.Series(found, index=ids.filter(chosen).to_pylist(), name="text", dtype=object).loc[wanted]
