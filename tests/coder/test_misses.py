"""Each miss gets its cause, and the counts name no code that they were told to hide."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nclib.coder import misses
from nclib.data.tasks import Task
from nclib.report.error_tables import OTHERS

TITLES = {
    "icd10cm:I10": "Essential (primary) hypertension",
    "icd10cm:I50.9": "Heart failure, unspecified",
    "icd10cm:I50.22": "Chronic systolic (congestive) heart failure",
    "icd9cm:486": "Pneumonia, organism unspecified",
    "icd10cm:M10.9": "Gout, unspecified",
}
TEXTS = ["Known HTN and CHF. Treated for PNA.", "Feels well."]
GOLD = [[1, 0, 1, 1, 0], [1, 0, 0, 0, 1]]
SCORES = [(0, 0, 2.0), (0, 1, 1.0), (0, 2, -1.0), (0, 3, -0.5), (1, 0, -3.0), (1, 1, -2.0)]


def outcomes():
    labels = pd.DataFrame({"description": TITLES, "training_notes": 20})
    task = Task("full", labels, {}, {"dev": csr_array(np.array(GOLD, bool))})
    scores = pd.DataFrame(SCORES, columns=["note", "label", "score"])
    scores["label"] = labels.index[scores["label"]]
    return task, misses.outcomes(task, scores, 0, misses.said(task, TEXTS))


def test_each_miss_has_the_first_cause_that_holds():
    assert outcomes()[1].set_index(["note", "label"])["outcome"].to_dict() == {
        (0, "icd10cm:I10"): "found",
        (0, "icd10cm:I50.9"): "wrong",
        (0, "icd10cm:I50.22"): "a sibling given",
        (0, "icd9cm:486"): "under the threshold",
        (1, "icd10cm:I10"): "not said in the note",
        (1, "icd10cm:M10.9"): "never a candidate",
    }


def test_a_swap_is_within_a_chapter_and_a_hidden_code_is_only_counted():
    task, rows = outcomes()
    assert misses.counts(task, rows)["swaps"][["code", "given", "notes"]].to_numpy().tolist() == [
        ["I50.22", "I50.9", 1]
    ]
    hidden = misses.counts(task, rows, shown={"icd10cm:I10", "icd10cm:I50.9"})
    assert hidden["swaps"].empty and hidden["causes"]["missed"].item() == 4
    assert hidden["labels"].set_index("code")["missed"].to_dict() == {OTHERS: 3, "I10": 1, "I50.9": 0}
