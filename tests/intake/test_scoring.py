"""`notecontrast score`, and through it the reader of answers."""

import gzip
import json

import pandas as pd
import pytest

from nclib.errors import UserError
from nclib.evaluation import results
from nclib.intake import scoring
from nclib.system import logs

GOLD = {"501": ["401.9", "428.0", "37.22"], "502": ["486"], "503": ["311"]}
RANKED = {"501": ["401.9", "V58.61", "37.22"], "502": ["038.9", "486"], "503": []}
SCORES = {"map": ((1 + 2 / 3) / 3 + 1 / 2) / 3, "micro_precision": 0.6, "micro_recall": 0.6, "micro_f1": 0.6}


def by_code(form, notes=RANKED, step=1):
    rows = [
        (note, code, at + 1, 0.9 - at / 4) for note, codes in notes.items() for at, code in enumerate(codes)
    ]
    return "".join(form.format(*row) + "\n" for row in rows[::step])


def by_note(form, between, notes=RANKED):
    return "".join(form.format(note, between.join(codes)) + "\n" for note, codes in notes.items())


def score(folder, ranked, gold=None, name="ranked.txt"):
    for file, content in [("gold.txt", gold or by_code("{0}\t{1}", GOLD)), (name, ranked)]:
        (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    with logs.sent_to(logs.to_stderr):
        return scoring.score_files(str(folder / "gold.txt"), str(folder / name))


LAYOUTS = [
    lambda notes: by_note("{}|{}", "|", notes),
    lambda notes: by_note("{},{},NA,", ",", notes).replace("311", "311.0"),
    lambda notes: by_note("{} {}", "  ", notes),
    lambda notes: by_note("{}\t{}", ";", notes),
    lambda notes: by_note('{},"{}"', ", ", notes),
    lambda notes: "SUBJECT_ID,HADM_ID,TEXT,LABELS\n" + by_note("7,{},a note,{}", ";", notes),
    lambda notes: "stay,dx1,dx2,dx3\n" + by_note("{},{}", ",", notes),
    lambda notes: "id,code,code_2,code_3\n" + by_note("{},{}", ",", notes),
    lambda notes: "id,target\n" + by_note("""{},"['{}']\"""", "', '", notes),
    lambda notes: "code,note\n" + by_code("{1},{0}", notes),
    lambda notes: "ICD9 code,stay\n" + by_code("{1},{0}", notes),
    lambda notes: "Run of 3 May\n\narticle,diagnosis\n" + by_code("{0}.0,icd9:{1}", notes),
    lambda notes: "\ufeff" + by_code('"{0}";"{1}";\r\n;;\r', notes),
    lambda notes: by_code("{0}\t{1}\t{2}", notes),
    lambda notes: "stay,code,rank\n" + by_code("{0},{1},{2}", notes, -1),
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gold_and_answers_score_the_same_in_any_layout(tmp_path, layout):
    assert score(tmp_path, layout(RANKED), layout(GOLD)) == pytest.approx(SCORES)


ROWS = [{"note_id": note, "codes": codes} for note, codes in RANKED.items()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", by_code("{0}\t{1}\t{3}", step=-1)),
        ("a.csv", "score,code,id\n" + by_code("{3},{1},{0}", step=-1)),
        ("a.csv", "id;code;prob\n" + by_code("{0};{1};-{2},5", step=-1)),
        ("a.tsv.gz", gzip.compress(by_code("{0}\t{1}").encode())),
        ("a.jsonl", "\n".join(map(json.dumps, ROWS))),
        ("a.parquet", pd.DataFrame(ROWS).to_parquet()),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_scores_set_the_order_and_any_kind_of_table_is_read(tmp_path, name, content):
    assert score(tmp_path, content, name=name) == pytest.approx(SCORES)


def test_rows_of_two_codes_are_not_taken_for_scores(tmp_path, capsys):
    rows = "501|401.9|37.22\n502|486|99.04\n503|\n"
    assert score(tmp_path, rows)["micro_precision"] == 0.75 and not capsys.readouterr().err


@pytest.mark.parametrize("exact_is_gold", [True, False])
def test_the_literatures_floats_meet_their_procedures(tmp_path, capsys, exact_is_gold):
    files = ["1|00.66|39.50|03.31|250.00\n", "1|66.0|39.5|33.1|250.00\n"]
    assert score(tmp_path, *(files[::-1] if exact_is_gold else files))["map"] == 1
    assert "66.0 for 00.66" in capsys.readouterr().err


def test_a_diagnosis_without_its_zeros_is_wrong_and_warned_of(tmp_path, capsys):
    assert score(tmp_path, "1|250|38.9|401.9\n", "1|250.00|038.9|401.9\n")["micro_f1"] == pytest.approx(1 / 3)
    assert "seems to write codes as numbers" in capsys.readouterr().err


def test_answers_of_another_version_are_refused_and_a_share_of_them_is_warned_of(tmp_path, capsys):
    gold = "1|I10|E11.9|Z79.01\n"
    with pytest.raises(UserError, match=r"2 of 2 answers are in ICD-9.*gold codes are in ICD-10"):
        score(tmp_path, "1|401.9|V58.61\n", gold)
    assert score(tmp_path, "1|I10|250.00\n", gold)["micro_precision"] == 0.5
    assert "1 of 2 answers are in ICD-9" in capsys.readouterr().err
    assert score(tmp_path, "1|J18.9\n", gold)["map"] == 0 and "no answer" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n1\ti10\n\nn2\n", "row 3: expected two"),
        ("n1\nn2\ti10\n", "row 1: expected two"),
        ("first\ti10\t0.9\nsecond\ti10\n", "row 1: expected two"),
        ("n1\ti10\thypertension\n", "row 1: expected two"),
        ("Some other file.\n", "row 1: expected two"),
        ("i10\tS0004-1\n", "id must come first"),
        ("7,100501,401.9\n", "row 1: expected two"),
        ("n1,i10,e11\nn1,r05,j45\n", "row 2: .*an id once with all its codes"),
        ("patient,stay,code\n7,501,401.9\n", "the header has no column NOTE_ID"),
        ("501;401,9\n", "row 1: a code has a decimal comma"),
        ("1,i10,2\n1,e11,1\n1,r05,3\n", "could be a rank or a score"),
        ("id,code,score\n1,i10,high\n", "row 1 below the header: the score is not a number"),
        ("id,code\n1,CANARY has i10\n", "row 1 below the header: a long value is not a code"),
        (b"\xd0\xcf\x11\xe0\0\0", "is not CSV"),  # as an .xls begins
        ("1.23457E+11,i10\n", "row 1: ID was rounded"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=f"ranked.txt.*{message}"):
        score(tmp_path, content)


def test_gold_with_scores_is_taken_for_swapped_files(tmp_path):
    with pytest.raises(UserError, match=r"gold\.txt has a column of scores"):
        score(tmp_path, by_code("{0}\t{1}", GOLD), by_code("{0}\t{1}\t{3}"))


@pytest.mark.parametrize("content", ["", "\n\n", "id\tcode\n", "article\tdiagnosis\n"])
def test_no_answer_scores_zero(tmp_path, content):
    assert score(tmp_path, content)["map"] == 0


def test_an_exported_id_starts_no_formula_and_reads_back_the_same(tmp_path):
    ids = ["=1+1", "'=1+1", "@SUM(1,2)", "-7", "+a;b", "'quoted", "day 2019-03-04", "NA", "007"]
    results._write_pairs(pd.DataFrame({"note_id": ids, "label": "icd10cm:I10"}), path := tmp_path / "a.tsv")
    assert not [line for line in path.read_text().splitlines() if line.lstrip('"')[0] in "=+-@"]
    assert scoring._read(path)[1] == set(ids)
