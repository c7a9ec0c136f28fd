"""One table in the forms that programs save it in, through each reader of tables."""

import gzip
import json
import shutil
import zipfile
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_own_data import BILLED, CODES, NOTES, SPLITS, WRITTEN, Prepared, export, frame
from test_sources import read_dates

from nclib import params
from nclib.code_systems import ICD10CM
from nclib.coder import note_files
from nclib.data import cohort
from nclib.data.sequences import Icd9Mapping
from nclib.errors import UserError
from nclib.intake import gem, scoring, sources, terms, to_embed
from nclib.intake.files import encoding, reader
from nclib.intake.sources import lists
from nclib.simulate import rehearsal
from nclib.system import logs

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def write_sheets(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    path.parent.mkdir(exist_ok=True)
    book.save(path)
    return path


def cells(table):
    return [list(frame(table).columns), *frame(table).values.tolist()]


def save(folder, table, form):
    """Write a CSV's table in a form such as `cp1252 t.csv.gz` or `t.xlsx`."""
    *encodings, name = form.split()
    path, content = folder / name, table.encode(*encodings)
    if name.endswith("xlsx"):
        return write_sheets(path, export=[["Export of 3 May"], [], *([None, *row] for row in cells(table))])
    if "jsonl" in name:
        content = frame(table).to_json(orient="records", lines=True, force_ascii=False).encode(*encodings)
    if name.endswith("parquet"):
        content = frame(table).to_parquet()
    if name.endswith("zip"):
        with zipfile.ZipFile(path, "w") as zipped:
            zipped.writestr("export/t.csv", content)
    else:
        path.write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    return path


def notes_of(given, report=print):
    with logs.sent_to(report):
        return pd.concat(to_embed.notes(given))[["id", "text"]].values.tolist()


def history(path, as_of=None, warn=print, **keys):
    with logs.sent_to(logs.silent, warn):
        rows = to_embed.histories(path, as_of, keys, Icd9Mapping(), ICD10CM)
    return [(patient, str(day)[:10]) for patient, day in rows[["patient_id", "date"]].values]


def dated(folder, *days):
    rows = "".join(f"p{n},e{n},I10,{day}\n" for n, day in enumerate(days, 1))
    return save(folder, "patient_id,encounter_id,code,date\n" + rows, "codes.csv")


@pytest.mark.parametrize(
    "form",
    [
        "cp1252 t.csv",
        "utf-16 t.tsv",
        "cp1252 t.csv.gz",
        "utf-16 t.zip",
        "utf-16 t.jsonl",
        "t.parquet",
        "t.xlsx",
    ],
)
def test_every_reader_takes_every_form(tmp_path, form):
    assert notes_of(save(tmp_path, "id,text\nné,37 °C\n", form)) == [["né", "37 °C"]]
    codes = "patient_id,encounter_id,code,date\nné,1,I10,2019-04-23\n"
    assert history(save(tmp_path, codes, form)) == [("né", "2019-04-23")]
    assert terms.read(save(tmp_path, "code,term\nH81.0,Ménière’s\n", form)) == [("H81.0", "Ménière’s")]
    gold = save(tmp_path, "id,code\nné,I10\nné,R05\n", "gold.csv")
    assert scoring.score_files(gold, save(tmp_path, "id,code\nné,I10\n", form))["micro_recall"] == 0.5
    assert gem.targets("001.0", save(tmp_path, "icd9,icd10,flags\n0010,R69,00000\n", form)) == [("R69",)]


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_text_of_any_length_is_read_as_it_was_written(tmp_path, name):
    texts = ["é", "°", "5 µg", "naïve", "£5 €6", "“x”", "…", "½ tab", "a\xa0b", "Øre", "é\x0b\x1a", "MZ ±"]
    for text in [*texts, '<meta charset="koi8-r">è', "+AGE- ~{ab~}", ""]:
        (tmp_path / "note.txt").write_bytes(text.encode(name))
        assert reader.read_text(tmp_path / "note.txt") == note_files._read(tmp_path / "note.txt") == text


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize("beyond", [-1, 0, 5])  # at -1, a block ends within the character
def test_the_first_accent_may_come_late(tmp_path, name, beyond):
    start = "id,text\n1,"
    long = "x" * (encoding._BLOCK_BYTES - len(start) + beyond) + "é"
    assert notes_of(save(tmp_path, f"{start}{long}\n2,è\n", f"{name} t.csv.gz")) == [["1", long], ["2", "è"]]


@pytest.mark.slow
def test_an_export_of_excel_files_gives_the_same_tables(tmp_path):
    codes = [[*row[:-1], datetime.fromisoformat(row[-1])] for row in cells(CODES)[1:]]
    codes = [cells(CODES)[0], *([7.0, *row[1:]] if row[0] == "7" else row for row in codes)]
    sheets = {"notes": cells(NOTES), "codes": [["Billing"], *codes, []], "splits": cells(SPLITS)}
    for name, rows in sheets.items():
        write_sheets(tmp_path / "in" / f"{name}.xlsx", about=[["Made for patient_id"]], Sheet2=rows, blank=[])
    prepared = Prepared(tmp_path, {"~$notes.xlsx": "a lock"})
    assert (prepared.codes, prepared.notes) == (BILLED, WRITTEN) and not prepared.warns()
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path / "in")
    for path in (zipped, write_sheets(tmp_path / "one.xlsx", **sheets)):
        cohort.prepare(params.Data(format="tables", path=path), tmp_path / "again")
        for table in sheets:
            assert cohort.read(tmp_path / "again", table).equals(cohort.read(tmp_path / "out", table))


def test_a_table_that_was_converted_from_excel_is_read_alone(tmp_path):
    folder = export(tmp_path, {"csv/notes.csv": NOTES, "notes.xlsx": "", "dx.csv": CODES, "dx.xlsx": ""})
    data = params.Data(format="tables", path=folder, files={"codes": "dx*"})
    assert sources.files(data) == [folder / "csv/notes.csv", folder / "dx.csv"]


HEADER = ["patient_id", "encounter_id", "code", "date"]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"a": [HEADER, [1, 1, "V58.61"], [1, 1, 389]]}, "column code holds numbers"),
        ({"a": [["Title"], HEADER, [12345678901234567, 1, "I10"]]}, "row 3: PATIENT_ID was rounded"),
        ({"dx": [HEADER, [1, 1, "I10"]], "px": [HEADER[:3], [1, 1, "BW03"]]}, "sheets 'dx' and 'px'"),
        ({"a": [["x"]], "b": [HEADER[1:], [1, "I10"]]}, "row 1: the header has no column PATIENT_ID"),
        ({"a": [HEADER, [1, 1, "x" * 32_767]]}, "row 2: Excel has cut a cell"),
        ({"a": [HEADER, [1, 1, "I10", 21306]]}, "row 2: DATE counts days"),
        ({"a": []}, "is empty"),
    ],
)
def test_what_excel_has_lost_or_leaves_open_is_refused(tmp_path, sheets, message):
    with pytest.raises(UserError, match=f"t.xlsx.*{message}"):
        history(write_sheets(tmp_path / "t.xlsx", **sheets))


def test_an_id_with_thousands_is_not_split_into_an_id_and_a_code(tmp_path):
    assert scoring._read(save(tmp_path, "7,001\tI10\n", "t.tsv"))[0] == [("7,001", "I10")]


def test_a_sheet_needs_no_header_where_a_csv_needs_none(tmp_path):
    ranked = write_sheets(tmp_path / "t.xlsx", a=[[501, "R05", 0.25], [], [501, "I10", 0.75]])
    assert scoring.score_files(save(tmp_path, "501,I10\n", "gold.csv"), ranked)["map"] == 1
    listed = write_sheets(tmp_path / "dev_50_hadm_ids.xlsx", a=[["hadm_id"], [100_001], ["2e+05"]])
    assert [row.encounter_id for row in lists._caml(listed)] == ["100001", "200000"]


@pytest.mark.parametrize("zone", ["Australia/Sydney", "America/Los_Angeles", "+10:00"])
def test_a_time_with_a_zone_falls_on_its_own_day(tmp_path, zone):
    clock = ZoneInfo(zone.replace("+10:00", "Australia/Brisbane"))
    times = [datetime(2019, 4, 23, 23, 30, tzinfo=clock), datetime(2019, 4, 24, 0, 30, tzinfo=clock)]
    columns = [["p1", "p2"], [1, 2], ["I10"] * 2, pa.array(times, pa.timestamp("us", zone))]
    pq.write_table(pa.table(columns, HEADER), tmp_path / "codes.parquet")
    assert history(tmp_path / "codes.parquet", "2019-04-23") == [("p1", "2019-04-23")]


def test_hl7_times_fall_on_the_day_that_they_name(tmp_path):
    times = ["20190423233000-0400", "201904232330", "2019042323", "20190423003000.1234+1000", "20190423+0200"]
    assert read_dates(tmp_path, *times) == [date(2019, 4, 23)] * 5


def test_a_placeholder_is_no_date_and_is_counted(tmp_path):
    first = "1900-01-01 1899-12-30 0001-01-01T00:00:00 1753-01-01 1970-01-01 1/1/1900 1/0/1900 00010101"
    others = "9999-12-31 99991231235959 2099-12-31 4712-12-31 0000-00-00 0 99999999 2958465"
    real = ["1960-01-02", "2100-01-01", "2199-12-31", "2210-08-24"]
    days = read_dates(tmp_path, *first.split(), *others.split(), *real)
    assert days == [None] * 16 + list(map(date.fromisoformat, real))
    lines = []
    assert history(dated(tmp_path, "2018-05-02", "1900-01-01"), "2019-01-01", lines.append) == [
        ("p1", "2018-05-02")
    ]
    assert "row 2 below the header: DATE is a placeholder" in lines[0] and "(1 in all)" in lines[0]


@pytest.mark.slow
def test_stored_placeholders_are_no_dates_either(tmp_path):
    times = pa.array([datetime.min, datetime.max], pa.timestamp("us"))
    table = pa.table([["p1", "p2"], [1, 2], ["I10"] * 2, times], HEADER)
    for is_sparks in (False, True):
        pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=is_sparks)
        assert history(tmp_path / "t.parquet") == [("p1", "NaT"), ("p2", "NaT")]
    assert history(write_sheets(tmp_path / "t.xlsx", a=[HEADER, [1, 1, "I10", time(0)]])) == [("1", "NaT")]


@pytest.mark.parametrize("days", [[21306, 22235], [21306, 51134, 2936549], [60_000, 90_000]])
def test_day_numbers_that_could_be_sass_are_refused_with_the_key(tmp_path, days):
    with pytest.raises(UserError, match=r"row 1 .*DATE counts days.*data\.day_numbers.*--day-numbers"):
        history(dated(tmp_path, *days))


@pytest.mark.parametrize(("origin", "zero"), [("spreadsheet", -25569), ("sas", -3653), ("r", 0)])
def test_the_key_says_where_day_numbers_begin(tmp_path, origin, zero):
    days = ["2018-05-02", "1975-06-01", "9999-12-31"]
    numbers = [(date.fromisoformat(day) - date(1970, 1, 1)).days - zero for day in days]
    assert history(dated(tmp_path, *numbers), day_numbers=origin) == history(dated(tmp_path, *days))
    assert "day_numbers" not in params.Data().settings()


@pytest.mark.slow
def test_rs_round_ids_are_spelled_in_digits_in_every_reader(tmp_path):
    table = "patient_id,encounter_id,note_id,code,text\n1e+05,2.000000E+06,1.23e+08,I10,Gout.\n"
    path = save(tmp_path, table, "t.csv")
    assert history(path) == [("100000", "NaT")] and notes_of(path) == [["123000000", "Gout."]]
    assert scoring._read(path)[1] == {"123000000"}
    codes = "patient_id,encounter_id,code\n100000,2000000,I10\n"
    assert Prepared(tmp_path, {"notes.csv": table, "codes.csv": codes}).notes == [
        ["2000000", "100000", True, "Gout."]
    ]


@pytest.mark.parametrize("rounded", ["1.23457E+11", "1.23457e+11", "1E+11", '"1,23457E+11"', "1.2e+05"])
def test_a_rounded_id_is_refused_in_every_reader(tmp_path, rounded):
    table = f"patient_id,encounter_id,note_id,code,text\n1,1,{rounded},I10,Gout.\n"
    path = save(tmp_path, table, "t.csv")
    splits = {"codes.csv": table, "splits.csv": f"patient_id,split\n{rounded},test\n"}
    for read in (
        lambda: notes_of(path),
        lambda: scoring._read(path),
        lambda: Prepared(tmp_path / "a", {"notes.csv": table}),
        lambda: Prepared(tmp_path / "b", splits),
    ):
        with pytest.raises(UserError, match=r"row 1 .*ID was rounded"):
            read()


@pytest.mark.parametrize("as_written", [False, True])
def test_a_null_is_no_text(tmp_path, as_written):
    path = save(tmp_path, "id,text\n1,None seen.\n2,NULL\n3,na \n4,\\N\n5,\n,NA\n", "t.csv")
    assert pd.concat(to_embed.notes(path, as_written))["text"].tolist() == ["None seen.", "", "", "", ""]


def test_different_notes_under_one_id_are_warned_of_by_row(tmp_path, monkeypatch):
    monkeypatch.setattr("nclib.intake.files.scans._BATCH_ROWS", 2)
    table, lines = "patient_id,note_id,text\n1,a,Gout.\n1,a,Gout.\n1,b,Flu.\n1,a,CANARY\n", []
    assert len(notes_of(save(tmp_path, table, "t.csv"), lines.append)) == 4
    [line] = lines
    assert "row 4" in line and "another text" in line and "(1 in all)" in line and "CANARY" not in line
    assert Prepared(tmp_path, {"notes.csv": table}).warns("row 4", "another text", "(1 in all)")


def test_a_splits_file_without_rows_is_warned_of(tmp_path):
    assert Prepared(tmp_path, {"codes.csv": CODES, "splits.csv": "patient_id,split\n"}).warns("no rows")


def test_a_key_that_first_appears_late_is_read(tmp_path):
    early = [{"patient_id": 1, "encounter_id": 1, "code": "I10", "id": 1}] * 1500
    late = {"patient_id": 2, "encounter_id": 2, "code": "I10", "id": 2, "date": "2019-04-23", "text": "Flu."}
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, [*early, late])))
    assert history(tmp_path / "t.jsonl")[-1] == ("2", "2019-04-23")
    assert notes_of(tmp_path / "t.jsonl")[-1] == ["2", "Flu."]


PLAIN = "Atrial fibrillation, reflux, pneumonia, Ménière, COVID-19. WBC 10⁹/L, 5 µg/m², ½ tab."
TYPESET = (
    "\ufeffAtrial ﬁbril\xadlation, re\u200bﬂux, pneu\xad\nmonia, Me\u0301nie\u0300re, ＣＯＶＩＤ\u2011１９. "
    "WBC 10⁹/L, 5 µg/m², ½ tab. \u200b"
)


def test_a_typeset_note_is_cleaned_to_its_plain_spelling(tmp_path):
    assert cohort.clean(TYPESET) == cohort.clean(PLAIN) == PLAIN
    assert cohort.clean("Me\u0301nie\u0300re") == "Ménière"
    assert notes_of([TYPESET]) == [["0", PLAIN]]
    assert Prepared(tmp_path, {"notes.csv": f'patient_id,text\n1,"{TYPESET}"\n'}).notes[0][3] == PLAIN


def test_prepared_tables_never_replace_the_users(tmp_path):
    folder = export(tmp_path, {"notes.parquet": pa.table(frame(NOTES))})
    before = (folder / "notes.parquet").read_bytes()
    for data in (params.Data(format="tables", path=folder), params.Data(patients=20)):
        with pytest.raises(UserError, match=r"notes\.parquet is your own file"):
            cohort.prepare(data, folder)
    assert (folder / "notes.parquet").read_bytes() == before


@pytest.mark.parametrize(
    "name", ["thesis.docx", "ADMISSIONS.csv.gz", "hosp/admissions.csv.gz", "lists/a.csv"]
)
def test_simulate_writes_only_over_an_earlier_simulation(tmp_path, name):
    rehearsal.write(tmp_path, "mimic3", 21)
    rehearsal.write(tmp_path, "mimic3", 20)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(UserError, match=f"other files in it, such as {name}"):
        rehearsal.write(tmp_path, "mimic4", 20)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
