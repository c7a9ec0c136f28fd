"""A cohort made from a seed and written as MIMIC's files, for the `mimic` reader to read."""

import gzip
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from random import Random

from nclib.simulate.notes import Note, progress_note, summaries
from nclib.simulate.patients import Admission, history

MARKER = "SIMULATED.txt"  # beside the files, so that they are called simulated under any format
_NOTICE = "The files in this folder are simulated by notecontrast-workbook. They describe no real patient.\n"
_CODE_COLUMNS = "ROW_ID SUBJECT_ID HADM_ID SEQ_NUM ICD9_CODE"
COLUMNS = {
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
    """Write MIMIC-III v1.4's four tables, a patient at a time. The same arguments give the same bytes."""
    write_tables(folder, COLUMNS, rows(patients, seed), _field)


def write_tables(
    folder: Path, columns: dict[str, str], rows: Iterable[tuple[str, Row]], field: Callable[[object], str]
) -> None:
    def line(values: Iterable[object]) -> bytes:
        return (",".join(map(field, values)) + "\n").encode()

    with ExitStack() as stack:
        files = {}
        for table, names in columns.items():
            path = folder / f"{table}.csv.gz"
            path.parent.mkdir(parents=True, exist_ok=True)
            (path.parent / MARKER).write_text(_NOTICE, encoding="utf-8")
            files[table] = stack.enter_context(gzip.GzipFile(path, "wb", 6, mtime=0))
            files[table].write(line(names.split()))
        written: Counter[str] = Counter()
        for table, row in rows:
            written[table] += 1
            row["ROW_ID"] = written[table]
            files[table].write(line(row.get(column) for column in columns[table].split()))


def _field(value: object) -> str:
    """Write a CSV value as MIMIC does, quoting only text, which Python 3.11's csv module cannot do."""
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    return "" if value is None else str(value)


def rows(patients: int, seed: int) -> Iterator[tuple[str, Row]]:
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
