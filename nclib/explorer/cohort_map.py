"""Who is on the map of notes and patients, and where the map is kept."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from nclib.data import cohort
from nclib.explorer import spaces
from nclib.explorer.spaces import Space
from nclib.system import files
from nclib.system.scratch import in_memory
from nclib.workbook.description import Run

STAGE = "notecontrast_8k"  # the last that trained on notes
MOST_PATIENTS = 1000


def billed(tables: Path, vocabulary: list[str], count: int) -> pd.DataFrame:
    """Return the codes of `count` patients with a known one: dev's first, then training's, never test's.

    Each row also has the id of its patient's latest coded summary, and `is_noted` if it was billed for that.
    """
    with in_memory() as db:
        for table in ("notes", "codes", "splits"):
            cohort.attach(db, tables, table)
        query = """
            WITH every AS (
                SELECT DISTINCT patient_id, encounter_id, date, code
                FROM (SELECT patient_id, encounter_id, date, unnest(icd10) AS code FROM codes)),
            known AS (FROM every WHERE code IN (SELECT unnest($vocabulary))),
            latest AS (
                SELECT patient_id, split, note_id, encounter_id AS noted
                FROM notes JOIN known USING (patient_id, encounter_id) JOIN splits USING (patient_id)
                WHERE summary AND split != 'test'
                QUALIFY 1 = row_number() OVER (
                    PARTITION BY patient_id ORDER BY date DESC NULLS LAST, encounter_id DESC, note_id)
                ORDER BY split, md5(patient_id) LIMIT $count)
            SELECT * EXCLUDE (noted), encounter_id = noted AS is_noted
            FROM latest JOIN every USING (patient_id)
            ORDER BY split, md5(patient_id), date, encounter_id, code"""
        return db.execute(query, {"vocabulary": vocabulary, "count": count}).df()


def codes_of(tables: Path, note_ids: list[str]) -> dict[str, list[str]]:
    """Return the codes that were billed for each note's encounter."""
    with in_memory() as db:
        for table in ("notes", "codes"):
            cohort.attach(db, tables, table)
        query = """SELECT note_id, flatten(list(icd10)) FROM notes JOIN codes USING (patient_id, encounter_id)
            WHERE note_id IN (SELECT unnest(?)) GROUP BY ALL"""
        return dict(db.execute(query, [note_ids]).fetchall())


def members(rows: pd.DataFrame) -> pd.DataFrame:
    """Turn `billed` into a row a patient, with the codes of the history and those of the note."""
    patients = rows.groupby("patient_id", sort=False)
    return (
        patients[["note_id", "split"]]
        .first()
        .assign(
            codes=patients["code"].unique().map(list),
            note_codes=rows[rows["is_noted"]].groupby("patient_id")["code"].unique().map(list),
        )
    )


@dataclass(frozen=True)
class CohortMap:
    members: pd.DataFrame  # by patient_id: note_id, split, codes, note_codes
    spaces: dict[str, Space]  # by side: "code" has the members' histories, and "text" their notes

    def write(self, run: Run) -> None:
        table, arrays = _paths(run)
        spaces.write_spaces(self.spaces, arrays)
        with files.replacing(table) as draft:
            self.members.to_parquet(draft)

    @classmethod
    def read(cls, run: Run) -> Self | None:
        """Return the map that notebook 09 left, or None if it has left none."""
        table, arrays = _paths(run)
        if not (table.exists() and arrays.exists()):
            return None
        return cls(pd.read_parquet(table), spaces.read_spaces(arrays))


def cache_path(run: Run, name: str, suffix: str = "safetensors") -> Path:
    """Return a hidden file that belongs to the explorer's present result.

    It may hold patients' ids, codes and vectors. So closed data keeps it beside the notes, which stay put.
    """
    stage = run.explorer
    folder = stage.folder if run.params.data.open else run.data.folder
    return folder / ".cache" / f"{name}.{stage.manifest['digest'][:16]}.{suffix}"


def _paths(run: Run) -> tuple[Path, Path]:
    return cache_path(run, "cohort", "parquet"), cache_path(run, "cohort")
