"""Any source as four Parquet tables: notes, codes, splits and histories. docs/data.md lists the columns.

DuckDB does the work on disk, so a source may be larger than memory.
"""

import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import Literal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from nclib import gem, icd, params, sources
from nclib.errors import UserError

Table = Literal["notes", "codes", "splits", "histories"]

_VERSION_KEY, _VERSION = "notecontrast_format", "1"
_ORDER = {
    "notes": "patient_id, note_id",
    "codes": "patient_id, encounter_id, system, code",
    "splits": "patient_id",
    "histories": "patient_id, day, encounter_id, code",
}

# SQL over a column `text`: delete placeholders such as [**Last Name 123**], then collapse whitespace.
_CLEAN = r"""trim(regexp_replace(
    regexp_replace(text, '\[\*\*[^\]]*\*\*\]', '', 'g'), '[\s\v\x{85}\pZ]+', ' ', 'g'))"""


def clean(text: str) -> str:
    """One text, cleaned as `prepare` cleans every note."""
    with duckdb.connect() as db:
        return db.execute(f"SELECT {_CLEAN} FROM (SELECT ? AS text)", [text]).fetchall()[0][0]


def prepare(data: params.Data, folder: Path) -> dict[str, int]:
    """Write the four tables in `folder`. Returns counts of what was read, kept and dropped."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".scratch-", dir=folder) as scratch, _connect(scratch) as db:
        report = _codes_and_splits(db, data, data, folder) | _notes(db)
        if data.histories is not None:
            db.execute("CREATE SCHEMA other; USE other")
            counts = _codes_and_splits(db, data.histories, data, folder)
            report |= {f"history_source_{key}": count for key, count in counts.items()}
            db.execute("USE main")
        report |= _histories(db, "main" if data.histories is None else "other")
        for table, order in _ORDER.items():
            options = f"FORMAT parquet, COMPRESSION zstd, KV_METADATA {{{_VERSION_KEY}: '{_VERSION}'}}"
            path = (folder / f"{table}.parquet").absolute()
            db.execute(f"COPY (FROM {table} ORDER BY {order}) TO ? ({options})", [str(path)])
    return report


def read(folder: Path, table: Table, columns: list[str] | None = None) -> pd.DataFrame:
    """A table that `prepare` wrote, or some of its columns."""
    path = folder / f"{table}.parquet"
    try:
        file = pq.ParquetFile(path)
    except (OSError, pa.ArrowInvalid):
        raise UserError(f"{path} is missing or damaged; run stage 01_data") from None
    with file:
        if (file.metadata.metadata or {}).get(_VERSION_KEY.encode()) != _VERSION.encode():
            raise UserError(f"{path} is not in table format {_VERSION}; run stage 01_data again")
        rows = file.read(columns)
    frame = rows.to_pandas(date_as_object=False)
    if "icd10" in frame:  # lists, not NumPy arrays, which have no truth value
        frame["icd10"] = pd.Series(rows["icd10"].to_pylist(), dtype=object)
    return frame


def _connect(scratch: str) -> DuckDBPyConnection:
    # Past this limit DuckDB spills beside its database. By default it would first fill the machine.
    megabytes = max(3000, 250 * (os.cpu_count() or 1))
    db = duckdb.connect(Path(scratch).absolute() / "cohort.duckdb", config={"memory_limit": f"{megabytes}MB"})
    return db.execute("SET enable_progress_bar = false")


def _counts(db: DuckDBPyConnection, query: str) -> dict[str, int]:
    """A query's one row, by column name."""
    result = db.execute(query)
    return dict(zip([column[0] for column in result.description], result.fetchall()[0], strict=True))


def _codes_and_splits(
    db: DuckDBPyConnection, source: params.Source, data: params.Data, folder: Path
) -> dict[str, int]:
    read_counts = sources.load(db, source, folder)
    return _splits(db, source.seed, data) | read_counts | _codes(db, source.seed, data.gem_path)


def _splits(db: DuckDBPyConnection, seed: int, data: params.Data) -> dict[str, int]:
    """The published split, else patients in the order of a seeded hash, cut at the shares."""
    db.execute(
        """CREATE TABLE splits AS
           WITH patients AS (SELECT patient_id FROM encounters UNION SELECT patient_id FROM written_notes),
           ranked AS (
               SELECT patient_id, row_number() OVER (ORDER BY md5($seed || ':' || patient_id)) AS place,
                      greatest(1, round($test * count(*) OVER ())) AS in_test,
                      greatest(1, round($dev * count(*) OVER ())) AS in_dev
               FROM patients)
           SELECT patient_id, coalesce(split, CASE WHEN place <= in_test THEN 'test'
                                                   WHEN place <= in_test + in_dev THEN 'dev'
                                                   ELSE 'train' END) AS split
           FROM ranked LEFT JOIN published USING (patient_id)""",
        {"seed": str(seed), "test": data.test_share, "dev": data.dev_share},
    )
    return _counts(
        db,
        """SELECT count(*) AS patients,
                  count(*) FILTER (split = 'train') AS train_patients,
                  count(*) FILTER (split = 'dev') AS dev_patients,
                  count(*) FILTER (split = 'test') AS test_patients,
                  (SELECT count(*) FROM encounters) AS encounters,
                  (SELECT count(*) - count(date) FROM encounters) AS encounters_without_date
           FROM splits""",
    )


def _parse(db: DuckDBPyConnection, system: str, written: str) -> icd.Code:
    try:
        return icd.parse(written, system)
    except UserError as error:
        query = (
            "SELECT file, row FROM billed WHERE system = ? AND written = ? ORDER BY file, length(row), row"
        )
        file, row = db.execute(query, [system, written]).fetchall()[0]
        raise UserError(f"{file}, row {row}: {error}") from None


def _icd10_targets(code: icd.Code, gem_path: Path | None) -> list[tuple[str, ...]]:
    if code.system == "icd9cm":
        return gem.targets(code.code, gem_path)
    return [(code.code,)] if code.system == "icd10cm" else []


def _codes(db: DuckDBPyConnection, seed: int, gem_path: Path | None) -> dict[str, int]:
    # Python parses each spelling once, some thousands in all; SQL then joins them to the millions of rows.
    spellings = db.execute("SELECT DISTINCT system, written FROM billed ORDER BY ALL").fetchall()
    parsed = [_parse(db, system, written) for system, written in spellings]
    columns = {
        "system": pa.array([code.system for code in parsed], pa.string()),
        "written": pa.array([written for _, written in spellings], pa.string()),
        "code": pa.array([code.code for code in parsed], pa.string()),
        "targets": pa.array(
            [_icd10_targets(code, gem_path) for code in parsed], pa.list_(pa.list_(pa.string()))
        ),
    }
    db.register("spellings", pa.table(columns))
    db.execute(
        f"""CREATE TABLE codes AS
            SELECT DISTINCT patient_id, encounter_id, date, system, code, coalesce({gem.DRAW}, []) AS icd10
            FROM billed JOIN spellings USING (system, written)
            JOIN encounters USING (patient_id, encounter_id)""",
        {"seed": str(seed)},
    )
    origins = Counter(code.origin for code in set(parsed))
    return _counts(
        db,
        """SELECT count(*) AS code_rows,
                  (SELECT count(*) FROM billed) - count(*) AS dropped_code_rows_repeated,
                  count(DISTINCT (system, code)) AS distinct_codes,
                  count(DISTINCT code) FILTER (system = 'icd9cm' AND icd10 = []) AS unmapped_codes,
                  count(*) FILTER (system = 'icd9cm' AND icd10 = []) AS unmapped_code_rows
           FROM codes""",
    ) | {
        "codes_described_by_other_edition": origins["edition"],
        "codes_described_by_ancestor": origins["ancestor"],
        "unknown_codes": origins["unknown"],
    }


def _notes(db: DuckDBPyConnection) -> dict[str, int]:
    db.execute(f"""
        CREATE TABLE notes AS
        FROM (SELECT * REPLACE ({_CLEAN} AS text) FROM written_notes) WHERE text != ''""")
    return _counts(
        db,
        """SELECT count(*) AS notes, count(*) FILTER (summary) AS summaries,
                  (SELECT count(*) FROM written_notes) - count(*) AS dropped_notes_empty
           FROM notes""",
    )


def _histories(db: DuckDBPyConnection, schema: str) -> dict[str, int]:
    """What the code encoder may see. A patient who is in the notes' splits keeps that split."""
    db.execute(f"""
        CREATE TABLE visits AS  -- a row an encounter with an ICD-10-CM code
        SELECT patient_id, encounter_id, list(DISTINCT part) AS parts,
               coalesce(ours.split, own.split) AS split,
               -- With no dates every encounter is on day 0. With some, an undated one has no day.
               if(count(date) OVER patient = 0, 0, date - min(date) OVER patient)::INTEGER AS day
        FROM (SELECT patient_id, encounter_id, date, unnest(icd10) AS part FROM {schema}.codes)
        JOIN {schema}.splits AS own USING (patient_id) LEFT JOIN main.splits AS ours USING (patient_id)
        GROUP BY patient_id, encounter_id, date, ours.split, own.split
        WINDOW patient AS (PARTITION BY patient_id);

        CREATE TABLE histories AS
        SELECT patient_id, encounter_id, day, unnest(parts) AS code, split
        FROM visits AS this
        WHERE split != 'test' AND day IS NOT NULL AND NOT EXISTS (
            FROM visits AS that  -- of two equal encounters, the one with the lower id stays
            WHERE that.patient_id = this.patient_id AND that.day = this.day
              AND list_has_all(that.parts, this.parts)
              AND (len(that.parts) > len(this.parts) OR that.encounter_id < this.encounter_id))""")
    return _counts(
        db,
        f"""WITH kept AS (SELECT count(DISTINCT (patient_id, encounter_id)) FROM histories)
            SELECT (SELECT count(DISTINCT patient_id) FROM histories) AS history_patients,
                   (FROM kept) AS history_encounters,
                   (SELECT count(*) FROM histories) AS history_code_rows,
                   (SELECT count(*) FROM {schema}.encounters) - count(*)
                       AS history_dropped_encounters_uncoded,
                   count(*) FILTER (split = 'test') AS history_dropped_encounters_test,
                   count(*) FILTER (split != 'test' AND day IS NULL) AS history_dropped_encounters_undated,
                   count(*) FILTER (split != 'test' AND day IS NOT NULL) - (FROM kept)
                       AS history_dropped_encounters_contained
            FROM visits""",
    )
