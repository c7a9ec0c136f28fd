"""The published lists, on simulated files in the real layouts."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import PurePosixPath

import pandas as pd
import pooch
import pytest

from nclib import cli, params
from nclib.data import audit, cohort
from nclib.errors import UserError
from nclib.intake import sources
from nclib.intake.sources import lists


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    for layout in ("mimic3", "mimic4"):
        assert cli.main(["simulate", layout, str(folder / layout), "--patients", "40", "--seed", "2"]) == 0
    return folder


@pytest.fixture
def data(written, tmp_path):
    path = shutil.copytree(written / "mimic3", tmp_path / "in")
    return params.Data(format="mimic3", path=path, lists="caml", lists_path=path / "lists")


def ids(data, split, size="full"):
    return (data.lists_path / f"{split}_{size}_hadm_ids.csv").read_text().split()


def add(data, split, size, admission):
    with (data.lists_path / f"{split}_{size}_hadm_ids.csv").open("a") as file:
        print(admission, file=file)


def publish(data, monkeypatch):
    """Make the folder's files count as the published ones."""
    files = {address: data.lists_path / PurePosixPath(address).name for address in lists.FILES["caml"]}
    checksums = {address: hashlib.sha256(file.read_bytes()).hexdigest() for address, file in files.items()}
    monkeypatch.setitem(lists.FILES, "caml", checksums)
    sizes = pd.DataFrame(lists.read(data).rows).groupby(["task", "split"]).size()
    counts = {task: tuple(sizes[task][list(lists.SPLITS)]) for task in lists.COUNTS["caml"]}
    monkeypatch.setitem(lists.COUNTS, "caml", counts)
    return files


def edit_notes(data, change):
    path = data.path / "NOTEEVENTS.csv.gz"
    change(pd.read_csv(path, dtype=str)).to_csv(path, index=False)


def test_lists_split_the_patients_and_are_stored(data, tmp_path):
    add(data, "test", "full", 999)
    counts = cohort.prepare(data, tmp_path / "out")
    table, notes, splits = (cohort.read(tmp_path / "out", name) for name in ("lists", "notes", "splits"))
    assert set(table.query("task == 'top50' and split == 'dev'").encounter_id) == set(ids(data, "dev", "50"))
    sides = table.merge(notes[notes.summary], on="encounter_id").merge(splits, on="patient_id")
    assert len(sides) == len(table) and (sides.split_x == sides.split_y).all()
    assert set(splits[~splits.patient_id.isin(sides.patient_id)].split) == {"train"}
    assert (table.labels.map(bool) == (table.task == "rare50")).all()
    assert (counts["lists_are_published"], counts["listed_full_test_missing"]) == (0, 1)
    assert sources.title(data) == "simulated files in MIMIC-III's layout"
    assert len(sources.files(data)) == 4 + 7
    assert data.settings()["lists"] == "caml" and str(tmp_path) not in str(data.settings())


@pytest.mark.parametrize("size", ["full", "50"])
def test_a_patient_on_two_sides_is_refused(data, tmp_path, size):
    admissions = pd.read_csv(data.path / "ADMISSIONS.csv.gz", dtype=str)
    unlisted = admissions[admissions.SUBJECT_ID.astype(int) % 20 == 19]
    stays = max(unlisted.groupby("SUBJECT_ID").HADM_ID.agg(list), key=len)
    add(data, "train", "full", stays[0])
    add(data, "test", size, stays[1])
    with pytest.raises(UserError, match="is on two sides"):
        cohort.prepare(data, tmp_path / "out")


@pytest.mark.slow
def test_published_counts_must_hold_but_a_copied_summary_is_only_left_out(data, tmp_path, monkeypatch):
    publish(data, monkeypatch)
    copy, original, absent = ids(data, "train")[0], ids(data, "test")[0], ids(data, "dev")[0]
    edit_notes(
        data, lambda notes: notes[~notes.HADM_ID.isin([copy, original]) | (notes.DESCRIPTION == "Report")]
    )
    edit_notes(
        data, lambda notes: notes.assign(TEXT=notes.TEXT.mask(notes.HADM_ID.isin([copy, original]), "Same"))
    )
    counts = cohort.prepare(data, tmp_path / "out")
    listed = set(cohort.read(tmp_path / "out", "lists").encounter_id)
    assert (counts["lists_are_published"], counts["listed_full_train_copies"]) == (1, 1)
    assert original in listed and copy not in listed
    assert audit.warnings(audit.run(tmp_path / "out")) == []

    edit_notes(data, lambda notes: notes[absent != notes.HADM_ID])
    size = len(ids(data, "dev"))
    with pytest.raises(UserError, match=f"{size - 1} admissions of the full dev list .* count is {size};"):
        cohort.prepare(data, tmp_path / "out")


def test_kepts_file_is_parsed_and_never_run(data, tmp_path):
    script = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    for number, split in enumerate(lists.SPLITS):
        script += f"{split}_ids = ['5_10{number}']\n{split}_labels = ['550.11;53.02;53.02;52.0']\n"
    (data.lists_path / "collectrare50data.py").write_text(script)
    assert lists.read(data).rows[-1] == ("rare50", "test", "102", ["550.11", "53.02", "52.0"])
    assert not (tmp_path / "ran").exists()
    (data.lists_path / "collectrare50data.py").write_text("<!DOCTYPE html>")
    with pytest.raises(UserError, match="is not Python"):
        lists.read(data)


def test_lists_are_downloaded_once_and_by_checksum(data, tmp_path, monkeypatch):
    for address, file in publish(data, monkeypatch).items():
        (tmp_path / "host" / address).parent.mkdir(parents=True, exist_ok=True)
        last = shutil.copy(file, tmp_path / "host" / address)
    expected, online = lists.read(data), data.model_copy(update={"lists_path": None})
    assert lists.read(data.model_copy(update={"lists_path": tmp_path / "host"})) == expected  # as cloned
    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(lists, "HOST", f"http://127.0.0.1:{server.server_port}")
        good = last.read_bytes()
        last.unlink()
        with pytest.raises(UserError, match=r"could not be downloaded.*data\.lists_path"):
            lists.read(online)
        last.write_bytes(good + b"#")
        with pytest.raises(UserError, match="has another checksum"):
            lists.read(online)
        last.write_bytes(good)
        assert lists.read(online) == expected
        shutil.rmtree(tmp_path / "host")
        assert lists.read(online) == expected
        server.shutdown()


@pytest.mark.parametrize("version", [9, 10])
def test_mimic4_with_its_notes_elsewhere(written, tmp_path, version):
    path = written / "mimic4"
    data = params.Data(
        format="mimic4", path=path / "hosp", lists=f"edin_icd{version}", lists_path=path / "lists"
    )
    with pytest.raises(UserError, match=r"has no notes.*data\.notes_path"):
        cohort.prepare(data, tmp_path)
    cohort.prepare(data.model_copy(update={"notes_path": path / "note"}), tmp_path)
    table, codes, notes = (cohort.read(tmp_path, name) for name in ("lists", "codes", "notes"))
    published = pd.read_feather(path / "lists" / f"mimiciv_icd{version}_split.feather")
    assert set(table.query("split == 'dev'").encounter_id) == set(
        published.query("split == 'val'")["_id"].map(str)
    )
    assert set(codes.merge(table).system) == {f"icd{version}cm", f"icd{version}pcs"}
    assert notes.summary.all() and notes.encounter_id.is_unique and not notes.text.str.contains("___").any()


def test_each_mimic_is_found_in_a_folder_that_holds_both(written):
    for layout in ("mimic3", "mimic4"):
        files = sources.files(params.Data(format=layout, path=written))
        assert len(files) == 4 and all(file.is_relative_to(written / layout) for file in files)


def test_simulate_overwrites_nothing_else(tmp_path, capsys):
    (tmp_path / "ADMISSIONS.csv.gz").write_text("real")
    assert cli.main(["simulate", "mimic3", str(tmp_path)]) == 1
    assert "other files" in capsys.readouterr().err
