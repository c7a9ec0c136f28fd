"""A few notes with their patients' codes, for the searches of notebook 13."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from nclib import params
from nclib.data import cohort
from nclib.data.sequences import EXTRA
from nclib.system import logs
from nclib.workbook.description import Run
from nclib.workbook.prepared import Prepared

NOTES = 200


class Sample(NamedTuple):
    name: str
    texts: pd.Series  # by note id
    codes: pd.DataFrame  # rows of the table `codes`, with any extra columns
    is_open: bool


def of_dev(run: Run) -> Sample:
    data = Prepared(run)
    notes = data.tokens.index.query("summary and split == 'dev' and length > 0")[:NOTES]
    codes = data.codes[data.codes["patient_id"].isin(notes["patient_id"])]
    if cohort.has(data.folder, "extras"):
        extras = cohort.with_extras(
            data.folder, codes.assign(first=codes["icd10"].str[0].astype(str)), "first"
        )
        codes = extras.drop(columns="first").rename(columns=lambda name: name.removeprefix(EXTRA))
    texts = cohort.texts(data.folder, notes["note_id"])
    return Sample(f"dev of {run.data_name}", texts, codes, run.params.data.open)


def simulated() -> Sample:
    with tempfile.TemporaryDirectory() as folder, logs.only_warnings():
        cohort.prepare(params.Data(patients=60), Path(folder))
        notes, codes = cohort.read(folder, "notes"), cohort.read(folder, "codes")
    short = notes[notes["summary"] & (notes["text"].str.len() < 3000)]
    return Sample("simulated patients", short.set_index("note_id")["text"][:NOTES], codes, True)
