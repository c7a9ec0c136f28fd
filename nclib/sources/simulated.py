"""A cohort made from a seed and written as MIMIC-III v1.4's files, for the `mimic3` reader to read."""

import gzip
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from random import Random

from nclib.sources.simulated_notes import Note, progress_note, summaries
from nclib.sources.simulated_patients import Admission, history

_CODE_COLUMNS = "ROW_ID SUBJECT_ID HADM_ID SEQ_NUM ICD9_CODE"
_COLUMNS = {
    "ADMISSIONS": "ROW_ID SUBJECT_ID HADM_ID ADMITTIME DISCHTIME DEATHTIME ADMISSION_TYPE ADMISSION_LOCATION "
    "DISCHARGE_LOCATION INSURANCE LANGUAGE RELIGION MARITAL_STATUS ETHNICITY EDREGTIME EDOUTTIME DIAGNOSIS "
    "HOSPITAL_EXPIRE_FLAG HAS_CHARTEVENTS_DATA",
    "DIAGNOSES_ICD": _CODE_COLUMNS,
    "PROCEDURES_ICD": _CODE_COLUMNS,
    "NOTEEVENTS": "ROW_ID SUBJECT_ID HADM_ID CHARTDATE CHARTTIME STORETIME CATEGORY DESCRIPTION CGID ISERROR "
    "TEXT",
}
# Long stays are counted out, not drawn, so that the smallest cohort has one too. About 0.4% of admissions.
_LONG_STAY_EVERY = 85

Row = dict[str, object]  # a column that is left out is empty in the file


def write(folder: Path, patients: int, seed: int) -> None:
    """Write the four tables, a patient at a time. The same arguments give the same bytes."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        files = {
            table: stack.enter_context(gzip.GzipFile(folder / f"{table}.csv.gz", "wb", 6, mtime=0))
            for table in _COLUMNS
        }
        for table, file in files.items():
            file.write(_line(_COLUMNS[table].split()))
        written: Counter[str] = Counter()
        for table, row in _rows(patients, seed):
            written[table] += 1
            row["ROW_ID"] = written[table]
            files[table].write(_line(row.get(column) for column in _COLUMNS[table].split()))


def _line(values: Iterable[object]) -> bytes:
    return (",".join(map(_field, values)) + "\n").encode()


def _field(value: object) -> str:
    """MIMIC quotes text but not numbers, dates or nulls, which the csv module of Python 3.11 cannot do."""
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    return "" if value is None else str(value)


def _rows(patients: int, seed: int) -> Iterator[tuple[str, Row]]:
    rng = Random(seed)
    admission_id = 100_000
    for patient in range(patients):
        for admission in history(rng, long_first_stay=patient % _LONG_STAY_EVERY == 0):
            admission_id += 1
            ids: Row = {"SUBJECT_ID": patient + 1, "HADM_ID": admission_id}
            yield "ADMISSIONS", ids | _admission_row(admission)
            yield from ((table, ids | row) for table, row in _code_rows(rng, admission))
            yield from (("NOTEEVENTS", ids | row) for row in _note_rows(rng, admission))


def _admission_row(admission: Admission) -> Row:
    return {
        "ADMITTIME": admission.start,
        "DISCHTIME": admission.end,
        "ADMISSION_TYPE": "EMERGENCY",
        "ADMISSION_LOCATION": "EMERGENCY ROOM ADMIT",
        "DISCHARGE_LOCATION": "HOME",
        "INSURANCE": "Medicare",
        "RELIGION": "NOT SPECIFIED",
        "ETHNICITY": "UNKNOWN/NOT SPECIFIED",
        "DIAGNOSIS": admission.diagnoses[0].phrasings[0].upper(),
        "HOSPITAL_EXPIRE_FLAG": 0,
        "HAS_CHARTEVENTS_DATA": 0,
    }


def _code_rows(rng: Random, admission: Admission) -> Iterator[tuple[str, Row]]:
    for table, coded in [("DIAGNOSES_ICD", admission.diagnoses), ("PROCEDURES_ICD", admission.procedures)]:
        for number, condition in enumerate(coded, start=1):
            yield table, {"SEQ_NUM": number, "ICD9_CODE": condition.code.replace(".", "")}
    if rng.random() < 0.01:
        yield "DIAGNOSES_ICD", {}  # the real table has rows with neither a number nor a code


def _note_rows(rng: Random, admission: Admission) -> Iterator[Row]:
    if rng.random() < 0.08:
        times: Row = {"CHARTDATE": admission.start.date(), "CHARTTIME": admission.start}
        row = _note_row(progress_note(rng, admission)) | times
        row |= {"STORETIME": admission.start, "CGID": rng.randint(14_000, 21_000)}
        if rng.random() < 0.2:
            row["HADM_ID"] = None
        if rng.random() < 0.04:
            row["ISERROR"] = "1"
        yield row
    for note in summaries(rng, admission):
        yield _note_row(note) | {"CHARTDATE": admission.end.date()}


def _note_row(note: Note) -> Row:
    return {"CATEGORY": note.category, "DESCRIPTION": note.description, "TEXT": note.text}
