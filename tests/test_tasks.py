import pandas as pd
import pytest

from nclib import params, tasks
from nclib.errors import UserError
from nclib.sequences import Vocabulary

BILLED = {  # note: split, ICD-9 diagnoses
    "a": ("train", ["401.9", "372.2"]),
    "b": ("train", ["401.9"]),
    "c": ("train", ["486"]),
    "d": ("dev", ["372.2", "486"]),
    "e": ("test", ["401.9", "486"]),
    "f": ("test", ["486"]),
    "nursing": ("train", ["486"]),
}
ICD10 = {"401.9": ["I10"], "372.2": ["H10.5", "H10.4"], "486": ["J18.9"]}
INDEX = pd.DataFrame(
    [(note, note, note, note != "nursing", 5, split) for note, (split, _) in BILLED.items()],
    columns=["note_id", "patient_id", "encounter_id", "summary", "length", "split"],
)
CODES = pd.DataFrame(
    [(note, note, "icd9cm", code, ICD10[code]) for note, (_, codes) in BILLED.items() for code in codes]
    + [(note, note, "icd9pcs", "37.22", []) for note in "abc"],
    columns=["patient_id", "encounter_id", "system", "code", "icd10"],
)


def test_labels_come_from_training_summaries_and_notes_need_one_of_them():
    task = tasks.top_codes(INDEX, CODES, params.Task(labels=2, systems=["icd9cm"]))
    assert task.labels["training_notes"].to_dict() == {"icd9cm:401.9": 2, "icd9cm:372.2": 1}
    assert {split: list(gold.index) for split, gold in task.gold.items()} == {
        "train": ["a", "b"],
        "dev": ["d"],
        "test": ["e"],
    }
    assert task.gold["dev"].to_numpy().tolist() == [[False, True]] and task.rows["test"].tolist() == [4]


def test_a_procedure_is_a_label_of_its_own():
    labels = tasks.top_codes(INDEX, CODES, params.Task(labels=4)).labels
    assert labels.index[0] == "icd9pcs:37.22" and "catheterization" in labels["description"].iloc[0]
    with pytest.raises(UserError, match=r"task\.labels.*only 4"):
        tasks.top_codes(INDEX, CODES, params.Task(labels=5))


def test_pairs_hold_the_splits_summaries_with_their_known_icd10_codes():
    vocabulary = Vocabulary(["H10.4", "H10.5", "I10"])
    rows, code_sets = tasks.pairs(INDEX, CODES, vocabulary, "train", 512)
    assert rows.tolist() == [0, 1]
    assert [[vocabulary.tokens[i] for i in one.ids[1:-1]] for one in code_sets] == [vocabulary.codes, ["I10"]]
