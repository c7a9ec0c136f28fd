"""The coder that needs no training, on a few categories: the whole catalogue takes minutes to embed."""

import json

import pytest

from nclib import icd
from nclib.cli import main
from nclib.coder import icd10cm
from nclib.coder.index import Index
from nclib.coder.note_coder import NoteCoder

CATEGORIES = ("D64", "E11", "I10", "I48", "J18", "J45", "M10.9", "R05", "R50", "S72.0")
FEW = {code: title for code, title in icd.billable("icd10cm").items() if code.startswith(CATEGORIES)}


@pytest.fixture(autouse=True)
def few_codes(tmp_path, monkeypatch):
    monkeypatch.setattr(icd, "billable", lambda _: FEW)
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setattr("nclib.system.logs.SECONDS_BETWEEN_COUNTS", 0)
    monkeypatch.chdir(tmp_path)


def test_the_catalogue_has_one_billable_code_for_all_seventh_characters():
    labels = [label.removeprefix("icd10cm:") for label in icd10cm.catalogue().codes.index]
    assert set(labels) < set(FEW) and {label[:7] for label in labels} == {code[:7] for code in FEW}
    assert [label for label in labels if label.startswith("S72.001")] == ["S72.001A"]


@pytest.mark.slow
def test_the_index_is_built_once_even_after_a_killed_build_and_a_note_gets_its_codes(tmp_path, capsys):
    def killed(self, folder):
        (folder / "names.safetensors").write_bytes(b"cut")
        raise KeyboardInterrupt

    text = "Problems:\n- Hypertension\n- Pneumonia\n\nNo fever. Her mother has asthma."
    (tmp_path / "note.txt").write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Index, "write", killed)
        assert main(["code", "icd10cm", "note.txt"]) == 130
    capsys.readouterr()
    assert main(["code", "icd10cm", "note.txt", "--json"]) == 0
    printed = capsys.readouterr()
    assert {code["code"] for code in json.loads(printed.out)["codes"]} == {"I10", "J18.9"}
    assert "building the index" in printed.err and "embedded 0 of" in printed.err
    assert {code.code for code in NoteCoder.load("icd10cm").code(text)} == {"I10", "J18.9"}
    assert not capsys.readouterr().err


def test_a_coders_folder_of_that_name_comes_first(tmp_path):
    (tmp_path / "icd10cm").mkdir()
    (tmp_path / "icd10cm" / "coder.json").touch()
    assert icd10cm.resolve("icd10cm").resolve() == tmp_path / "icd10cm"
