"""Notes in other languages: the lists of words, the warning, and a run from a hospital's tables."""

import re
import unicodedata

import pandas as pd
import pytest
from conftest import brief_calibrator, run_in_process

import nclib
from nclib.cli import main
from nclib.coder import reading
from nclib.coder.note_coder import NoteCoder
from nclib.coder.text.language import ENGLISH, Language
from nclib.errors import UserError
from nclib.params import Wording, profiles
from nclib.report import paper_tables
from nclib.run import preflight
from nclib.workbook import Workbook

KINDS = {"+": "affirmed", "-": "negated", "^": "family", "?": "hypothetical"}
TRANSLATION = "\n[translation]\nSeen today."
SPANISH_PROSE = "Mujer de 60 años que acude por fiebre y tos, con dolor en el costado desde la noche."
ENGLISH_PROSE = (
    "A woman of 60 came in with a fever and a cough, and has had pain in her side since the night."
)


@pytest.mark.parametrize(
    "marked",
    [
        "No refiere {-fiebre}, {-tos} ni {-disnea}, pero sí {+cefalea}.",
        "NIEGA: {-diabetes}. {+Asma} desde la infancia.",
        "{+Diabetes sin complicaciones}. Sin {-edemas}; {+anemia}.",
        "Nego {-tabaquismo}.",
        "{+Anemia}, con serología de {-VIH} negativa.",
        "No se puede descartar {+neumonía}. Sin embargo hay {+derrame}. {+Linfoma no Hodgkin}.",
        "Madre con {^cáncer de mama}. Acude por {+fiebre}.",
        "Antecedentes familiares:\n- {^gota}\n- {^asma}\n\nExploración:\n- {+ictericia}",
        "Se pide una ecografía para descartar {?trombosis}.",
        "Sin alergias conocidas\n{+Hipertensión}\n{+Gota}",
        "{-Asma}: no\n{+Gota}: sí",
    ],
)
def test_spanish_findings_get_their_assertions(marked):
    text = re.sub(r"\{.(.*?)\}", r"\1", marked)
    wanted = {words: KINDS[sign] for sign, words in re.findall(r"\{(.)(.*?)\}", marked)}
    assert {w: nclib.assertion(text, at := text.index(w), at + len(w), "es") for w in wanted} == wanted


def test_a_users_lists_replace_the_shipped_ones_one_by_one():
    own = Language.of("es", Wording(negation=["Cero"]))
    assert [kind for *_, kind in own.scopes("cero tos; niega fiebre; sin dolor")] == ["negation", "without"]
    german = Language.of("de", Wording(fillers=["Der", "und"], negation=["kein"]))
    assert [word[0] for word in reading.meaningful("der Husten und Fieber", german)] == ["Husten", "Fieber"]


def test_an_accent_of_its_own_does_not_split_a_word():
    assert len(reading.meaningful(unicodedata.normalize("NFD", "neumonía"), Language.of("es"))) == 1


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("data={format: tables, path: ., language: de}", "set wording.fillers and wording.negation"),
        ("wording.negation=nope", "English is read by rules"),
        ("data.language=es", "simulated has no notes in the language es"),
        ("data.translated=true", "set data.language too"),
    ],
)
def test_a_language_that_cannot_be_read_is_refused_before_any_work(setting, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(hospital(tmp_path))
    with pytest.raises(UserError, match=cause):
        preflight.models(Workbook(profiles.load("smoke", ["tasks=full", setting], tmp_path / "out")))


def test_prose_in_another_language_is_doubted_and_a_bare_list_is_not():
    spanish, german = Language.of("es"), "Der Patient kam mit Fieber und starkem Husten zur Aufnahme. " * 20
    assert ENGLISH.doubts(SPANISH_PROSE) and spanish.doubts(ENGLISH_PROSE) and ENGLISH.doubts(german)
    assert not any(map(ENGLISH.doubts, [ENGLISH_PROSE, "Gout\nAsthma\nDe Quervain's\nLA enlargement"]))
    assert not spanish.doubts(SPANISH_PROSE)


def hospital(folder, translated=False):
    """Write 45 notes, whose codes go with words that the catalogue lacks. Dev and test have their own too."""
    findings = [("R50.9", "calentura"), ("I10", "HTA"), ("R31.9", "orina roja")]
    notes, codes, evidence = [], [], []
    for number in range(45):
        (code, words), split = findings[number % 3], ["train", "dev", "test"][number // 15]
        text = f"Acude el día {number} con {words} de {split}.{TRANSLATION if translated else ''}"
        notes.append((number, number, text, split))
        codes.append((number, number, code))
        evidence += [(number, code.lower().replace(".", ""), each) for each in (words, f"{words} de {split}")]
    ids = ["patient_id", "encounter_id"]
    for name in ("notes", "splits"):
        pd.DataFrame(notes, columns=[*ids, "text", "split"]).to_csv(folder / f"{name}.csv", index=False)
    pd.DataFrame(codes, columns=[*ids, "code"]).to_csv(folder / "codes.csv", index=False)
    pd.DataFrame(evidence, columns=[ids[1], "code", "covered_text"]).to_csv(folder / "why.csv", index=False)
    (folder / "terms.csv").write_text("code,term\nI10,tensión alta\n", encoding="utf-8")
    return folder


def settings(folder, translated=False):
    data = f"format: tables, path: {folder}, language: es, translated: {translated}, files: {{evidence: why}}"
    matching = f"start: backbone, catalogue: near_training, steps: 2, names_path: {folder / 'terms.csv'}"
    coder_alone = "tasks=full", "seeds=7", "rerank.models=[]"
    return f"data={{{data}, open: true}}", f"matching={{{matching}}}", *coder_alone


@pytest.mark.slow
@brief_calibrator()
@pytest.mark.parametrize("translated", [False, True])
def test_a_run_learns_only_trainings_phrases_and_its_coder_warns_of_english(translated, tmp_path, capsys):
    book = run_in_process("smoke", tmp_path / "out", *settings(hospital(tmp_path, translated), translated))
    assert re.search(r"the same words +1\.0", capsys.readouterr().out)
    coder = NoteCoder.load(book.coder.folder)
    more = TRANSLATION if translated else ""
    learned = set(coder.signals.catalogue.phrases["name"])
    assert "hta de train" in learned and not any(name.endswith(("dev", "test")) for name in learned)
    assert "tensión alta" in coder.signals.catalogue.codes.loc["icd10cm:I10", "names"]
    assert coder.code(f"Tiene orina roja.{more}", 1)[0].code == "R31.9"
    assert paper_tables.ablation(book).loc["none", "map"] == 1
    with pytest.warns(UserWarning, match="not to be in the coder's language, es"):
        coder.code(ENGLISH_PROSE + more)
    (tmp_path / "note.txt").write_text(ENGLISH_PROSE + more)
    assert not main(["code", str(book.coder.folder), str(tmp_path / "note.txt")])
    assert re.search(r"warning: .*note\.txt: the note seems not to be", capsys.readouterr().err)


def test_the_words_and_the_terms_decide_the_matcher_by_their_contents(tmp_path):
    def decided(*more):
        params = profiles.load("smoke", [*settings(tmp_path), *more], tmp_path / "out")
        return Workbook(params).matcher.settings

    hospital(tmp_path)
    before = decided()
    assert str(tmp_path) not in str(before) and decided("wording.negation=cero") != before
    (tmp_path / "terms.csv").write_text("code,term\nI10,HTA\n")
    assert decided() != before
