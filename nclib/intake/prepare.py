"""A source to the prepared tables on disk, which `nclib.data.cohort` reads."""

import logging
import shutil
from pathlib import Path
from typing import NoReturn, get_args

import pyarrow as pa
import pyarrow.parquet as pq

from nclib import code_systems, params
from nclib.data.cohort import NOTES_VERSION, VERSION, VERSION_KEY, Table
from nclib.errors import UserError
from nclib.intake import preparation, sources
from nclib.intake.database import Intake
from nclib.intake.preparation import notes
from nclib.intake.sources import lists
from nclib.system import logs

log = logging.getLogger(__name__)

_ORDER = {
    "codes": "patient_id, encounter_id, system, code",
    "splits": "patient_id",
    "histories": "patient_id, day, encounter_id, code",
    "lists": "task, split, encounter_id",
    "evidence": "ALL",
    "titles": "ALL",
    "extras": "ALL",
}
_NOTES_A_GROUP = 4096  # a row group is written and read whole, so it must be small beside the memory


def _stop(line: str) -> NoReturn:
    raise UserError(line)


def write(data: params.Data, folder: str | Path) -> dict[str, int]:
    """Write the tables in `folder`, and return counts of what was read, kept and dropped."""
    folder = Path(folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    _require_only_our_tables(data, folder)
    for left in folder.glob(".scratch-*"):  # by a run that was killed
        shutil.rmtree(left)
    published = lists.read(data) if data.lists else None
    with preparation.workspace(folder) as intake:
        preparation.build(intake, data, published, _stop)
        _write_notes(intake, folder / "notes.parquet")
        (folder / code_systems.FILE).unlink(missing_ok=True)
        if intake.code_system:
            intake.code_system.write(folder)
        is_made = {"lists": bool(published), "evidence": data.has_evidence, "titles": intake.count("titles")}
        is_made["extras"] = bool(data.extra_columns)
        for table in is_made:
            (folder / f"{table}.parquet").unlink(missing_ok=True)
        for table in [table for table in _ORDER if is_made.get(table, True)]:
            log.info(f"writing {table}.parquet")
            options = f"FORMAT parquet, COMPRESSION zstd, KV_METADATA {{{VERSION_KEY}: '{VERSION}'}}"
            path = (folder / f"{table}.parquet").absolute()
            intake.db.execute(f"COPY (FROM {table} ORDER BY {_ORDER[table]}) TO ? ({options})", [str(path)])
    return dict(intake.counts)


def _require_only_our_tables(data: params.Data, folder: Path) -> None:
    """Refuse to write over a table that is an input, or that `write` did not write."""
    inputs = {file.resolve() for source in (data, data.histories) if source for file in sources.files(source)}
    for path in (folder / f"{table}.parquet" for table in get_args(Table)):
        try:
            is_ours = VERSION_KEY.encode() in (pq.read_metadata(path).metadata or {})
        except (OSError, pa.ArrowInvalid):  # it is missing, or a run that was killed left a part of it
            continue
        if not is_ours or path.resolve() in inputs:
            raise UserError(f"{path} is your own file, and would be replaced; give another folder")


def _write_notes(intake: Intake, path: Path) -> None:
    log.info(f"writing {path.name}")
    empty = intake.db.sql("FROM notes LIMIT 0").to_arrow_table()
    schema = empty.schema.with_metadata({VERSION_KEY: NOTES_VERSION})
    with pq.ParquetWriter(path, schema, compression="zstd", write_statistics=False) as writer:
        done = 0
        for part in notes.in_order(intake):
            writer.write_table(part, row_group_size=_NOTES_A_GROUP)
            done += len(part)
            log.log(logs.COUNT, f"writing {path.name}, {done:,} of {intake.counts['notes']:,} notes")
