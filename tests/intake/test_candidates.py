import gzip

import pandas as pd
import pytest

from nclib import params
from nclib.data import labels, tasks
from nclib.errors import UserError
from nclib.intake import candidates
from nclib.system import logs

BILLED = {
    "10": ("train", "401.9 03.31"),
    "9": ("train", "372.2 00.66"),
    "20": ("dev", "486 37.22"),
    "21": ("dev", "038.9"),
    "30": ("test", "401.9 311"),
}
RANKED = {"9": "00.66 372.2", "10": "401.9 V10.61 03.31", "20": "37.22 486", "21": "038.9", "30": "486 401.9"}
ROWS = [
    (note, code, 1 - rank / 10) for note, codes in RANKED.items() for rank, code in enumerate(codes.split())
]


def lines(form, rows=ROWS):
    return "".join(form.format(*row) + "\n" for row in rows)


def data(billed):
    """The index of the notes and their codes, from note: (split, dotted ICD-9 codes)."""
    notes = [(note, note, note, True, 5, split) for note, (split, _) in billed.items()]
    codes = [
        (note, note, *labels.of_dotted_icd9(code).split(":"))
        for note, (_, own) in billed.items()
        for code in own.split()
    ]
    return (
        pd.DataFrame(notes, columns=["note_id", "patient_id", "encounter_id", "summary", "length", "split"]),
        pd.DataFrame(codes, columns=["patient_id", "encounter_id", "system", "code"]),
    )


def read(folder, files, parsing="correct", depth=300, billed=BILLED, report=print):
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    settings = params.Task(parsing=parsing)
    run = params.Params(out=folder, task=settings, retriever={"candidates_path": folder, "candidates": depth})
    task = tasks.build("full", *data(billed), settings)
    with logs.sent_to(report):
        rankings, _ = candidates.read(run, task, folder)
    return {
        note: " ".join(ranking.labels[place].split(":")[1] for place in places if place >= 0)
        for split, ranking in rankings.items()
        for note, places in zip(task.notes[split]["note_id"], ranking.places, strict=True)
    }


@pytest.mark.parametrize(
    "files",
    [
        {
            "a.csv": "hadm_id,code,score\n"
            + lines("{},{},{}", ROWS[::-1])
            + "10,401.9,0\n99,486,1\n30,nan,1\n"
        },
        {"a.csv": "\ufeffMSMN\r\nICD9_CODE;Score;HADM_ID\r\n\r\n" + lines(' {1} ;"{2}";{0}.0\r').lower()},
        {"a.tsv": lines("{}\t{}")},
        {"a.tsv": lines("{}\t{}\t{}", ROWS[::-1])},
        {"a.psv": "".join(f"{note}|{codes.replace(' ', '|')}\n" for note, codes in RANKED.items())},
        {"a.csv": "LABELS,HADM_ID\n" + "".join(f"{c.replace(' ', ';')},{n}\n" for n, c in RANKED.items())},
        {"a.csv.gz": gzip.compress(("encounter_id,label\n" + lines("{},{}")).encode())},
        {
            "a.jsonl": "".join(
                f'{{"id": {n}, "code": "{c}", "rank": {round(10 - 10 * s)}}}\n' for n, c, s in ROWS[::-1]
            )
        },
        {"a.parquet": pd.DataFrame(ROWS, columns=["_id", "code", "score"]).to_parquet()},
        {
            "train.csv": "id,code\n" + lines("{},{}", ROWS[:5]),
            "rest.csv": "id,code\n" + lines("{},{}", ROWS[5:]),
        },
    ],
)
def test_every_layout_gives_the_same_ranking(tmp_path, files):
    assert read(tmp_path, files) == RANKED


def test_only_the_best_are_kept(tmp_path):
    assert read(tmp_path, {"a.tsv": lines("{}\t{}")}, depth=1) == {n: c.split()[0] for n, c in RANKED.items()}


KEPT = {
    "mimic3_train_predtop50.txt": "66.;372.2\n401.9;V10.61;33.1;nan\n",
    "mimic3_dev_predtop50.txt": "37.22;486\r\n038.9",
    "mimic3_test_predtop50.txt": "486;401.9\n",
}


def test_kepts_lines_are_in_the_order_of_the_patients_numbers(tmp_path):
    assert read(tmp_path, KEPT, "literature") == RANKED | {"9": "66. 372.2", "10": "401.9 V10.61 33.1"}


ZEROS = {"1": ("train", "00.66 39.50 03.31 250.00"), "2": ("dev", "038.9 31.1"), "3": ("test", "486 99.20")}


@pytest.mark.parametrize("parsing", ["correct", "literature"])
@pytest.mark.parametrize(
    "content",
    [
        "1|00.66|39.50|03.31|250.00\n2|038.9|31.1\n3|486|99.20",
        "1|66.|39.50|33.1|250.00\n2|038.9|31.1\n3|486|99.20",  # the labels of CAML's pipeline
        "1|66.0|39.5|33.1|250.00\n2|038.9|31.1\n3|486|99.2",  # its predictions
        "1|66.0|39.5|33.1|250.0\n2|38.9|31.1\n3|486.0|99.2",  # those, read as floats once more
        "1|00.66|39.50|03.31|250.00\n2|038.9|31.1\n3|486.0|99.20",
        "1|66|39.5|33.1|250\n2|38.9|31.1\n3|486|99.2",
    ],
)
def test_candidates_meet_their_labels_whatever_zeros_they_lost(tmp_path, content, parsing):
    said = []
    found = read(tmp_path, {"a.psv": content}, parsing, billed=ZEROS, report=said.append)
    first = "00.66 39.50 03.31 250.00" if parsing == "correct" else "66. 39.50 33.1 250.00"
    assert found == {"1": first, "2": "038.9 31.1", "3": "486 99.20"}
    assert not [line for line in said if line.startswith("warning")]


@pytest.mark.parametrize(("first", "meant"), [("66.0|39.5", {"39.50", "39.5"}), ("66.|39.50|39.5", None)])
def test_a_float_proposes_every_label_that_it_may_be_and_an_exact_spelling_one(tmp_path, first, meant):
    billed, said = ZEROS | {"2": ("dev", "03.95")}, []
    found = read(tmp_path, {"a.psv": f"1|{first}\n2|39.5\n3|486"}, "literature", 9, billed, said.append)
    assert set(found["2"].split()) == (meant or {"39.5"})
    assert any("stand for several" in line for line in said) == bool(meant)


def test_many_candidates_outside_the_task_are_warned_of(tmp_path):
    said = []
    read(tmp_path, {"a.psv": "1|00.66|88.72|96.04\n2|038.9\n3|486"}, billed=ZEROS, report=said.append)
    [line] = [line for line in said if line.startswith("warning")]
    assert "2 of 3 icd9pcs candidates are no label of the task" in line and "88.72, 96.04" in line


@pytest.mark.parametrize(
    ("files", "parsing", "message"),
    [
        (KEPT | {"mimic3_dev_predtop50.txt": "486"}, "literature", "has 1 lines and no ids.*has 2 notes"),
        (
            KEPT | {"mimic3_dev_predtop50.txt": "038.9\n486"},
            "literature",
            "dev lines fit their notes no better",
        ),
        (dict(list(KEPT.items())[1:]), "literature", "one mimic3_train_predtop50.txt, not 0"),
        ({"a.pkl": b"\x80\x04", "a.npy": b""}, "correct", "pickles and bare arrays are not read"),
        ({"a.tsv": lines("{}\t{}", ROWS[5:])}, "correct", "2 of 2 train admissions have no candidate"),
        (
            {"a.csv": "id,code\n" + lines("{},{}").replace(".", "")},
            "correct",
            "could be icd9cm:.* or icd9pcs:",
        ),
        (
            {"a.csv": "id,code\n9,E11.9\n"},
            "correct",
            "row 1 below the header: 'E11.9' is not a code of icd9cm",
        ),
        ({"a.csv": "id,code\n9,a long piece of a note\n"}, "correct", ": a long value is not a code"),
        ({"a.csv": "id,code,score\n9,486,1\n9,311,nan\n"}, "correct", "row 2 .*the score is not a number"),
        ({"a.csv": "id,code\n,486\n"}, "correct", "the admission's id is empty"),
        ({"a.csv": "id,code\n"}, "correct", "2 of 2 train admissions have no candidate"),
        ({"a.jsonl": '{"id": 9, "code": 38.9}\n'}, "correct", "the codes are numbers"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, files, parsing, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, files, parsing)


def test_in_icd10_the_dot_tells_a_diagnosis_from_a_procedure():
    found = [
        candidates.label_of(c, ["icd10cm", "icd10pcs"], True, "correct", [])
        for c in ("I10.", "B2111ZZ", "e11.9", "E116.5", "02.HV33Z")
    ]
    assert found == ["icd10cm:I10", "icd10pcs:B2111ZZ", "icd10cm:E11.9", "icd10cm:E11.65", "icd10pcs:02HV33Z"]
