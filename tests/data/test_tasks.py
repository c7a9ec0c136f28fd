import pandas as pd
import pytest

from nclib import icd, params
from nclib.data import labels, tasks
from nclib.data.sequences import Vocabulary
from nclib.errors import UserError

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


def data(billed):
    """From note: (split, labels as billed)."""
    index = pd.DataFrame(
        [(n, n, n, True, 5, split) for n, (split, _) in billed.items()], columns=INDEX.columns
    )
    rows = [
        (n, n, *labels.of_dotted_icd9(c).split(":")) for n, (_, own) in billed.items() for c in own.split()
    ]
    return index, pd.DataFrame(rows, columns=CODES.columns[:4])


def listed(billed, **tasks):
    """From task: {note: its labels on the list}."""
    rows = [(t, billed[n][0], n, own.split()) for t, notes in tasks.items() for n, own in notes.items()]
    return pd.DataFrame(rows, columns=["task", "split", "encounter_id", "labels"])


def gold(task):
    codes = task.labels["code"].to_numpy()
    return {
        note: " ".join(sorted(codes[row]))
        for split, notes in task.notes.items()
        for note, row in zip(notes["note_id"], task.gold(split), strict=True)
    }


def test_labels_come_from_training_summaries_and_notes_need_one_of_them():
    task = tasks.build("top50", INDEX, CODES, params.Task(labels=2, systems=["icd9cm"]))
    assert task.labels["training_notes"].to_dict() == {"icd9cm:401.9": 2, "icd9cm:372.2": 1}
    assert gold(task) == {"a": "372.2 401.9", "b": "401.9", "d": "372.2", "e": "401.9"}
    assert task.rows("test").tolist() == [4]


def test_a_procedure_is_a_label_of_its_own():
    found = tasks.build("top50", INDEX, CODES, params.Task(labels=4)).labels
    assert found.index[0] == "icd9pcs:37.22" and "catheterization" in found["description"].iloc[0]
    with pytest.raises(UserError, match=r"task\.labels.*only 4"):
        tasks.build("top50", INDEX, CODES, params.Task(labels=5))


TAIL = {
    "a": ("train", "401.9 486 428.0 03.31 00.66"),
    "b": ("train", "401.9 486 428.0 33.1 03.31"),
    "c": ("train", "401.9 486 428.0 77.70"),
    "d": ("dev", "401.9 03.31 311"),
    "e": ("test", "00.66 311 496"),
    "f": ("test", "486 77.70"),
}


def test_rare50_is_the_commonest_of_the_rare_training_codes():
    task = tasks.build("rare50", *data(TAIL), params.Task(labels=2, rare_below=3, rare_labels=2))
    assert gold(task) == {"a": "00.66 03.31", "b": "03.31", "d": "03.31", "e": "00.66"}
    with pytest.raises(UserError, match=r"task\.rare_below: no dev note"):
        tasks.build("rare50", *data(TAIL), params.Task(labels=2, rare_below=2))


def test_full_counts_every_gold_code_unseen_ones_too():
    task = tasks.build("full", *data(TAIL), params.Task())
    assert gold(task) == {note: " ".join(sorted(codes.split())) for note, (_, codes) in TAIL.items()}
    assert list(task.labels["code"][~task.seen]) == ["311", "496"] and task.seen[:-2].all()
    assert set(tasks.build("full", *data(TAIL), params.Task(min_count=4)).labels["code"]) == {"401.9", "486"}


def test_the_literature_loses_zeros_and_merges_two_procedures():
    task = tasks.build("full", *data(TAIL), params.Task(parsing="literature", systems=["icd9pcs"]))
    assert gold(task) == {"a": "33.1 66.", "b": "33.1", "c": "77.70", "d": "33.1", "e": "66.", "f": "77.70"}
    assert task.labels.loc["icd9pcs:33.1"].tolist() == ["33.1", "Incision of lung", 2]
    assert "coronary angioplasty" in task.labels.loc["icd9pcs:66.", "description"]
    assert labels.of("icd9cm", "038.9", "literature") == "icd9cm:038.9"


def test_the_published_top50_has_its_own_admissions_and_the_pinned_codes():
    lists = listed(TAIL, full=dict.fromkeys(TAIL, ""), top50=dict.fromkeys("adef", ""))
    task = tasks.build("top50", *data(TAIL), params.Task(), lists)
    assert gold(task) == {"a": "401.9 428.0 486", "d": "311 401.9", "e": "311 496", "f": "486"}
    assert len(set(task.labels.index)) == 50 and task.labels.index[1] == "icd9pcs:38.93"
    assert all(icd.parse(*label.split(":")[::-1]).origin == "catalogue" for label in task.labels.index)


@pytest.mark.parametrize(
    ("parsing", "expected"),
    [
        ("literature", ["33.1 66.0", "77.7", "33.1", "66.0"]),
        ("correct", ["00.66 03.31", "77.70", "03.31", "00.66"]),
    ],
)
def test_rare50s_misread_labels_are_traced_to_the_billed_codes(parsing, expected):
    lists = listed(TAIL, rare50={"a": "33.1 66.0", "c": "77.7", "d": "33.1", "e": "66.0"})
    task = tasks.build("rare50", *data(TAIL), params.Task(parsing=parsing), lists)
    assert gold(task) == dict(zip("acde", expected, strict=True))
    assert any("coronary angioplasty" in description for description in task.labels["description"])


def test_lists_of_other_data_are_refused():
    with pytest.raises(UserError, match="only 1 of rare50's 3 labels"):
        tasks.build(
            "rare50", *data(TAIL), params.Task(), listed(TAIL, rare50={"a": "486", "d": "486", "e": "486"})
        )


def test_a_task_with_no_lists_of_its_own_stays_within_those_of_full():
    task = tasks.build(
        "top50", *data(TAIL), params.Task(labels=3), listed(TAIL, full=dict.fromkeys("bdef", ""))
    )
    assert list(gold(task)) == ["b", "d", "f"] and task.labels["training_notes"].max() == 1


def test_both_versions_share_their_chapters():
    same = {
        "401.9": "I10",
        "250.00": "E11.9",
        "285.9": "D64.9",
        "599.0": "N39.0",
        "E888.9": "W19",
        "V58.61": "Z79.01",
    }
    assert all(
        labels.chapter(f"icd9cm:{old}") == labels.chapter(f"icd10cm:{new}") for old, new in same.items()
    )
    assert labels.chapter("icd9pcs:1.") == "Procedures"


def test_pairs_hold_the_splits_summaries_with_their_known_icd10_codes():
    vocabulary = Vocabulary(["H10.4", "H10.5", "I10"])
    rows, code_sets = tasks.pairs(INDEX, CODES, vocabulary, "train", 512)
    assert rows.tolist() == [0, 1]
    assert [[vocabulary.tokens[i] for i in one.ids[1:-1]] for one in code_sets] == [vocabulary.codes, ["I10"]]
