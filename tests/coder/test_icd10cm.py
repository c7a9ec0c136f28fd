"""The coder that needs no training, from the files that ship."""

import json

import pytest

from nclib.cli import main
from nclib.coder import guided, icd10cm
from nclib.coder.icd10cm import build
from nclib.coder.lexicon import building, tabular
from nclib.coder.note_coder import NoteCoder
from nclib.pretrained import compact

NOTE = "She has anaemia. No fever. Her mother has asthma.\n\nProblems:\n- HTN\n- Pneumonia"


@pytest.fixture(scope="module")
def coder():
    return NoteCoder.load("icd10cm")


@pytest.mark.slow
def test_what_ships_is_what_the_lexicon_and_the_edition_give_today(coder):
    advice = "run python -m nclib.coder.icd10cm.build"
    assert tabular.stored() == json.loads(json.dumps(building.record())), advice
    shipped, built = coder.signals.catalogue, build.catalogue()
    assert shipped.names == built.names and shipped.codes["form_rate"].equals(built.codes["form_rate"]), (
        advice
    )


@pytest.mark.slow
def test_the_catalogue_has_every_seventh_character_and_a_later_encounter_starts_behind(coder):
    codes = coder.signals.catalogue.codes.rename(index=lambda label: label.removeprefix("icd10cm:"))
    assert {"H35.3210", "H35.3211", "S72.001A", "S72.001D"} < set(codes.index)
    assert list(codes["names"]["S72.001A"]) == list(codes["names"]["S72.001D"])
    assert "high blood pressure" in codes["names"]["I10"]
    assert codes["form_rate"]["S72.001D"] < codes["form_rate"]["S72.001A"] < codes["form_rate"]["I10"]


@pytest.mark.slow
def test_the_shipped_vectors_are_near_those_that_the_encoder_gives(coder):
    index = coder.signals.index
    cosines = (index.matcher.embed_names(index.catalogue.names[::300]) * index.vectors[::300]).sum(1)
    assert cosines.mean() > 0.965 and cosines.min() > 0.93


@pytest.mark.slow
def test_it_is_unpacked_once_even_after_a_kill_and_a_note_gets_its_codes(tmp_path, capsys, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (note := tmp_path / "note.txt").write_text(NOTE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compact, "name_vectors", killed)
        assert main(["code", "icd10cm", str(note)]) == 130
    assert main(["code", "icd10cm", str(note), "--json"]) == 0
    assert {code["code"] for code in json.loads(capsys.readouterr().out)["codes"]} == {"I10", "J18.9"}
    monkeypatch.setattr(compact, "read", killed)
    assert main(["code", "icd10cm", str(note), "--all-mentions"]) == 0
    assert "D64.9" in (printed := capsys.readouterr().out) and building.edition() in printed


@pytest.mark.slow
def test_embedding_only_the_diagnoses_changes_neither_the_codes_nor_their_evidence(coder, monkeypatch):
    def answers():
        each = coder.code(NOTE), coder.code(NOTE, all_mentions=True)
        return [{(code.code, NOTE[slice(*code.evidence[0])]) for code in codes} for codes in each]

    billed = {("I10", "HTN"), ("J18.9", "Pneumonia")}
    mentioned = billed | {("D64.9", "anaemia"), ("Z82.5", "asthma")}  # the second is family history
    assert answers() == [billed, mentioned]
    assert len(coder._read(NOTE).passages) == 2 and coder.code(NOTE, top=5)[:2] == coder.code(NOTE)
    monkeypatch.setattr(guided, "what_counts", lambda note: note)
    assert answers() == [billed, mentioned] and len(coder._read(NOTE).passages) > 2


def test_a_coders_folder_of_that_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "icd10cm").mkdir()
    (tmp_path / "icd10cm" / "coder.json").touch()
    assert icd10cm.resolve("icd10cm").resolve() == tmp_path / "icd10cm"
