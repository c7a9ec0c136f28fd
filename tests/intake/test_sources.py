import gzip
import shutil
import traceback
from datetime import date

import duckdb
import pooch
import pytest

from nclib import params
from nclib.data import cohort
from nclib.errors import UserError
from nclib.intake import dates, sources
from nclib.intake.database import Intake
from nclib.intake.files import reader, scans
from nclib.intake.sources import codiesp

COPY = "S0004-06142006000200010-1"


def load(tmp_path, content, columns=("id", "text"), name="table.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    db = duckdb.connect()
    reader.load_table(db, "loaded", path, list(columns))
    return db


def rows(db, query="SELECT id, text FROM loaded"):
    return db.execute(query).fetchall()


def test_a_late_leading_zero_survives(tmp_path):
    db = load(tmp_path, "id,text\n" + "1,389\n" * 70_000 + "007,0389\n")
    assert rows(db, "SELECT DISTINCT id, text FROM loaded ORDER BY ALL") == [("007", "0389"), ("1", "389")]


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
def test_newlines_quotes_and_backslashes_stay_in_their_field(tmp_path, name):
    texts = ['He said "no",\n2,"then"\r\n\nleft', "C:\\", '\\"', "word " * 100_000]
    content = "id,text\n" + "".join('1,"{}"\n'.format(text.replace('"', '""')) for text in texts)
    db = load(tmp_path, gzip.compress(content.encode()) if name.endswith("gz") else content, name=name)
    assert rows(db) == [("1", text) for text in texts]


@pytest.mark.parametrize(
    "content",
    [
        '"ID","TEXT"\n"1","a, b"\n',
        "\ufeffid;text\r\n1;a, b\r\n",
        '\ufeff"id","text"\r\n1,"a, b"\r\n',
        'id,text\r\n\n1,"a, b"\n\r',
        "Text\tother\t Id \na, b\tx\t1",
        '\ufeffExport of notes\n\nid,text,\n\n1,"a, b",\n\n',
    ],
)
def test_a_table_saved_another_way_reads_the_same(tmp_path, content):
    assert rows(load(tmp_path, content)) == [("1", "a, b")]


def test_a_line_of_a_note_that_looks_like_a_row_stays_in_its_note(tmp_path):
    db = load(tmp_path, "id,text\n" + ('1,"a' + "\n2,b" * 20 + '"\n') * 40_000)
    assert rows(db, "SELECT id, length(text), count(*), max(row) FROM loaded GROUP BY ALL") == [
        ("1", 81, 40_000, 40_000)
    ]


LONG_FILE = b"id,text\n" + b"".join(b"%d,CANARY\n" % number for number in range(50_000))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", 'id,text\n1,"a\nb"\n2,CANARY,c\n', "row 2 below the header: the row has more or fewer"),
        ("t.csv", "Title\nid,text\n1,a\nCANARY\n", "row 2 below the header: the row has more or fewer"),
        ("t.csv", 'id,text\n1,a\n2,"CANARY\n3,b\n', "row 2 below the header: a quote is left open"),
        (
            "t.csv",
            "id,text\n1,é\n".encode() + b"2,CANARY \xe9\n",
            "row 2 below the header: the text is not all",
        ),
        ("t.csv", "id,text\n1,CANARY\n".encode("utf-16")[:-1], "save the file as UTF-8"),
        ("t.csv", "id,text\n1,CANARY\n".encode("utf-32"), "with any text in UTF-8"),
        ("t.csv", "\n", "is empty"),
        ("t.csv", "id,note\n1,CANARY\n", "row 1: the header has no column TEXT"),
        ("t.csv", "id,text,TEXT\n1,CANARY,b\n", "names TEXT twice"),
        ("t.csv", "1,CANARY\n", "a header that names ID, TEXT"),
        ("t.csv.gz", "id,text\n1,CANARY\n", "damaged"),
        ("t.csv.gz", gzip.compress(LONG_FILE)[:-2000], "cut short"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_broken_table_is_refused_in_a_line_without_its_text(tmp_path, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}") as error:
        load(tmp_path, content, name=name)
    assert "\n" not in str(error.value)
    assert "CANARY" not in "".join(traceback.format_exception(error.value))


def test_ctrl_c_while_reading_is_not_taken_for_a_bad_file(tmp_path, monkeypatch):
    def interrupt(file, batch):
        raise KeyboardInterrupt

    monkeypatch.setattr(scans, "refuse_long_values", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load(tmp_path, "id,text\n1,a\n")


def read_dates(tmp_path, *values, order=None):
    db = load(tmp_path, "id;date\n" + "".join(f"1;{value}\n" for value in values), ["id", "date"])
    dates.add_date(Intake(db, tmp_path), "loaded", "date", order)
    return [day for (day,) in rows(db, "SELECT day FROM loaded")]


@pytest.mark.parametrize(
    "values",
    [
        ["2164-03-04 21:09:00", "2164-10-23T01:00:00+02:00", ""],
        ["21640304", "2164/10/23", ""],
        ["3/4/2164 9:09 PM", "10/23/2164", ""],
        ["04.03.2164", "23.10.2164", ""],
        ["4-Mar-2164", "October 23, 2164", ""],
        ["04MAR2164:10:00:00", "Tuesday, 23rd October 2164", ""],
        ["96489", "96722.5", ""],  # a spreadsheet's
        ["6127488000000", "6147619200000", ""],  # pandas' JSON
    ],
)
def test_dates_in_other_spellings(tmp_path, values):
    assert read_dates(tmp_path, *values) == [date(2164, 3, 4), date(2164, 10, 23), None]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1/1/2164", "3/4/2164"], "row 2 .* the day or with the month"),
        (["23/10/2164", "24/10/2164", "10/25/2164"], "row 3 .* not a date"),
        (["10/23/64"], "row 1 .* four-digit year"),
        (["100412", "110101"], "row 1 .* four-digit year"),
        (["2164-02-30"], "row 1 .* not a date"),
    ],
)
def test_a_doubtful_date_is_refused(tmp_path, values, message):
    with pytest.raises(UserError, match=message):
        read_dates(tmp_path, *values)


@pytest.fixture
def corpus(tmp_path):
    files = {f"background/text_files_en/{name}.txt": "Uncoded." for name in ["extra", COPY]}
    for split in ["train", "dev", "test"]:
        files[f"{split}/text_files_en/{split}-1.txt"] = "A fever."
        files[f"{split}/text_files/{split}-1.txt"] = "Fiebre."
        files[f"{split}/{split}D.tsv"] = f"{split}-1\tr50.9\n"
        files[f"{split}/{split}X.tsv"] = f"{split}-1\tDIAGNOSTICO\tr50.9\tFiebre\t0 6\n"
        files[f"{split}/{split}P.tsv"] = "train-1\tbw03\n"  # a stray in dev and in test
    for name, text in files.items():
        path = tmp_path / "corpus" / "v4" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "corpus"


@pytest.mark.parametrize("zipped", [False, True])
def test_codiesp(corpus, tmp_path, zipped):
    data = params.Data(
        format="codiesp", path=shutil.make_archive(corpus, "zip", corpus) if zipped else corpus
    )
    db = duckdb.connect()
    intake = Intake(db, tmp_path)
    sources.load_notes(intake, sources.load_codes(intake, data))
    report = intake.counts
    assert rows(db, "SELECT note_id, split, text FROM written_notes NATURAL JOIN published ORDER BY 1") == [
        ("dev-1", "dev", "A fever."),
        ("extra", "train", "Uncoded."),
        ("test-1", "test", "A fever."),
        ("train-1", "train", "A fever."),
    ]
    query = "SELECT system, written FROM billed WHERE encounter_id = 'train-1' ORDER BY 1"
    assert rows(db, query) == [("icd10cm", "r50.9"), ("icd10pcs", "bw03")]
    assert (report["dropped_notes_copying_labelled"], report["dropped_code_rows_without_encounter"]) == (1, 2)
    assert len(sources.files(data)) == (1 if zipped else 11)


@pytest.mark.parametrize(("translated", "more"), [(False, ""), (True, "\n\n[translation]\nA fever.")])
def test_codiesp_in_spanish_has_its_evidence(corpus, tmp_path, translated, more):
    data = params.Data(format="codiesp", path=corpus, language="es", translated=translated)
    cohort.prepare(data, tmp_path / "out")
    assert cohort.texts(tmp_path / "out", ["test-1"], lines=True).tolist() == [f"Fiebre.{more}"]
    evidence = cohort.read(tmp_path / "out", "evidence")
    assert (
        evidence.iloc[0].tolist() == ["dev-1", "dev-1", "icd10cm", "R50.9", "Fiebre"] and len(evidence) == 3
    )


def test_a_missing_file_is_named_before_anything_is_read(corpus):
    (corpus / "v4/dev/devP.tsv").unlink()
    with pytest.raises(UserError, match=r"no dev/devP\.tsv"):
        sources.files(params.Data(format="codiesp", path=corpus))
    for name in ["admissions.csv.gz", "DIAGNOSES_ICD.csv", "PROCEDURES_ICD.csv"]:
        (corpus / name).touch()
    with pytest.raises(UserError, match=r"no NOTEEVENTS\.csv"):
        sources.files(params.Data(format="mimic3", path=corpus))
    assert len(sources.files(params.Source(format="mimic3", path=corpus))) == 2  # histories need no notes
    with pytest.raises(UserError, match="neither a folder nor"):
        sources.files(params.Data(format="mimic3", path=corpus / "DIAGNOSES_ICD.csv"))


def test_codiesp_is_downloaded_once_and_a_failure_says_what_to_do(tmp_path, monkeypatch):
    def offline(store):
        raise ConnectionError

    def fetch(store, name):
        assert store.get_url(name) == "doi:10.5281/zenodo.3837305/codiesp.zip"
        (tmp_path / name).touch()
        return str(tmp_path / name)

    def listed(store):
        store.registry["codiesp.zip"] = "md5:0"

    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path)
    monkeypatch.setattr(pooch.Pooch, "fetch", fetch)
    monkeypatch.setattr(pooch.Pooch, "load_registry_from_doi", offline)
    with pytest.raises(UserError, match=r"data\.path"):
        codiesp.download()
    for registry in [listed, offline]:
        monkeypatch.setattr(pooch.Pooch, "load_registry_from_doi", registry)
        assert codiesp.download() == tmp_path / "codiesp.zip"
