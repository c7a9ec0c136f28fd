"""Four notes' candidates and gold codes, and a task to hold them."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nclib.data.tasks import Task
from nclib.evaluation.rankings import NOTHING, Ranking

LABELS = pd.Index([f"icd10cm:C0{number}" for number in range(5)])
PLACES = np.array([[4, 0, 1, 2, 3], [2, 1, 0, NOTHING, NOTHING], [NOTHING] * 5, [3, 4, 0, 1, NOTHING]])
CANDIDATES = Ranking(LABELS, PLACES, np.where(PLACES == NOTHING, -np.inf, -np.arange(5.0)).astype(np.float32))
GOLD = csr_array(np.array([[1, 0, 0], [0, 1, 1], [1, 0, 0], [0, 1, 1]], bool))  # C03 and C04 are on no note


def task_of(gold, patients=None, name="full"):
    """From split: [notes, labels]."""
    names = [f"icd10cm:C{number:02}" for number in range(gold["test"].shape[1])]
    counts = gold.get("train", gold["test"]).sum(0)
    labels = pd.DataFrame({"description": names, "training_notes": counts}, names)
    notes = {}
    for split, own in gold.items():
        ids = [str(number) for number in range(own.shape[0])]
        notes[split] = pd.DataFrame({"note_id": ids, "patient_id": (patients or {}).get(split, ids)})
    return Task(name, labels, notes, {split: csr_array(own) for split, own in gold.items()})
