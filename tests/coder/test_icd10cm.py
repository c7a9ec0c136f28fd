"""The coder that needs no training, on a few categories: the whole catalogue takes minutes to embed."""

import json

import pytest

from nclib.cli import main
from nclib.coder import icd10cm
from nclib.coder.index import Index
from nclib.coder.lexicon import building, tabular
from nclib.coder.note_coder import NoteCoder

CATEGORIES = ("D64", "E11", "I10", "I48", "J18", "J45", "M10.9", "R05", "R50", "S72.00", "H35.32")


@pytest.fixture(autouse=True)
def few_codes(tmp_path, monkeypatch):
    tabular.load()
    few = {code: title for code, title in building.billable().items() if code.startswith(CATEGORIES)}
    names = [(name, code) for name, code in building.names() if code.startswith(CATEGORIES)]
    monkeypatch.setattr(building, "billable", lambda: few)
    monkeypatch.setattr(building, "names", lambda: names)
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setattr("nclib.system.logs.SECONDS_BETWEEN_COUNTS", 0)
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_the_catalogue_has_every_seventh_character_and_a_later_encounter_starts_behind():
    codes = icd10cm.catalogue().codes.rename(index=lambda label: label.removeprefix("icd10cm:"))
    assert {"H35.3210", "H35.3211", "S72.001A", "S72.001D"} < set(codes.index)
    assert (
        codes["names"]["S72.001A"] == codes["names"]["S72.001D"]
        and "high blood pressure" in codes["names"]["I10"]
    )
    assert codes["form_rate"]["S72.001D"] < codes["form_rate"]["S72.001A"] < codes["form_rate"]["I10"]


@pytest.mark.slow
def test_the_index_is_built_once_even_after_a_killed_build_and_a_note_gets_its_codes(tmp_path, capsys):
    def killed(self, folder):
        (folder / "names.safetensors").write_bytes(b"cut")
        raise KeyboardInterrupt

    text = "She has anaemia. No fever. Her mother has asthma.\n\nProblems:\n- HTN\n- Pneumonia"
    (tmp_path / "note.txt").write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Index, "write", killed)
        assert main(["code", "icd10cm", "note.txt"]) == 130
    capsys.readouterr()
    assert main(["code", "icd10cm", "note.txt", "--json"]) == 0
    printed = capsys.readouterr()
    assert {code["code"] for code in json.loads(printed.out)["codes"]} == {"I10", "J18.9"}
    assert "building the index" in printed.err and "embedded 0 of" in printed.err
    coder = NoteCoder.load("icd10cm")
    codes = coder.code(text)
    assert {(code.code, text[slice(*code.evidence[0])]) for code in codes} == {
        ("I10", "HTN"),
        ("J18.9", "Pneumonia"),
    }
    assert {code.edition for code in codes} == {building.edition()} and coder.code(text, top=5)[:2] == codes
    assert {code.code for code in coder.code(text, all_mentions=True)} == {"I10", "J18.9", "D64.9"}
    assert not capsys.readouterr().err
    assert main(["code", "icd10cm", "note.txt", "--all-mentions"]) == 0
    assert "D64.9" in (printed := capsys.readouterr().out) and building.edition() in printed


def test_a_coders_folder_of_that_name_comes_first(tmp_path):
    (tmp_path / "icd10cm").mkdir()
    (tmp_path / "icd10cm" / "coder.json").touch()
    assert icd10cm.resolve("icd10cm").resolve() == tmp_path / "icd10cm"
