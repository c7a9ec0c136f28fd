"""What may be passed on from closed data: only what enough patients have. Notes and visits do not count."""

from pathlib import Path

import numpy as np
import pandas as pd

from nclib.data import cohort
from nclib.data.tasks import Task
from nclib.system.scratch import in_memory

PATIENTS_FOR_WORDS = 5  # whose notes must have a phrase
PATIENTS_FOR_A_CODE = 11


def common_groups(task: Task, groups: np.ndarray) -> set[str]:
    """Return the groups that enough training patients have a label of. `groups` names one for each label.

    Dev and test are not counted, so that their labels shape no model.
    """
    notes, places = task.positives["train"].nonzero()
    patients = pd.Series(task.notes["train"]["patient_id"].to_numpy()[notes])
    counts = patients.groupby(groups[places]).nunique()
    return set(counts.index[counts >= PATIENTS_FOR_A_CODE])


def common_diagnoses(tables: Path, silver: pd.DataFrame | None = None) -> set[str]:
    """Return the ICD-10-CM codes that enough patients have: billed, in the histories, or as silver codes."""
    sources = [
        "SELECT patient_id, unnest(icd10) AS code FROM codes",
        "SELECT patient_id, code FROM histories",
    ]
    with in_memory() as db:
        for table in ("notes", "codes", "histories"):
            cohort.attach(db, tables, table)
        if silver is not None:
            db.register("silver", silver[["note_id", "icd10"]].explode("icd10").dropna())
            sources.append("SELECT patient_id, icd10 FROM silver JOIN notes USING (note_id)")
        query = f"""SELECT code FROM ({" UNION ".join(sources)})
                    GROUP BY code HAVING count(DISTINCT patient_id) >= {PATIENTS_FOR_A_CODE}"""
        return {code for (code,) in db.execute(query).fetchall()}
