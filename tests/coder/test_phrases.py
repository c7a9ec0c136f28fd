"""Evidence as supervision: phrases as names, their rates, and a note's own left out."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import tiny_notes
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from nclib.coder import matching, naming, phrases, reading
from nclib.coder.calibration import Calibrator
from nclib.coder.catalogue import Catalogue
from nclib.coder.index import Index
from nclib.coder.matcher import SpanMatcher
from nclib.coder.note_coder import NoteCoder, Settings
from nclib.coder.signals import COLUMNS, Signals
from nclib.coder.text.language import Language
from nclib.errors import UserError

SPANISH, TRANSLATED = Language.of("es"), Language.of("es", is_translated=True)
MATCHER = SpanMatcher(tiny_notes())
LABELS = pd.Index(["icd10cm:R52", "icd10cm:R10.9", "icd10cm:I10"])
WHOLE = Catalogue.build(pd.DataFrame({"description": "as billed", "training_notes": 2}, LABELS))
NEAR = WHOLE.only(WHOLE.near_training())
TEXTS = ["Dolor abdominal y HTA.", "Dolores en la pierna.", "Sin dolor. Hipertensión.", "Refiere dolor."]
GOLD = csr_array(np.array([[0, 1, 1], [1, 0, 0], [0, 0, 1], [1, 0, 0]], bool))
EVIDENCE = pd.DataFrame(
    [
        (0, LABELS[1], "Dolor abdominal"),
        (0, LABELS[2], "HTA"),
        (1, LABELS[0], "Dolores"),
        (2, LABELS[2], "Hipertensión"),
        (3, LABELS[0], "dolor"),
        (3, LABELS[2], "Refiere"),  # its note lacks the code
    ],
    columns=["note", "label", "phrase"],
)


def taught(language=SPANISH):
    texts = [f"{text}\n[translation]\nPain." for text in TEXTS] if language.is_translated else TEXTS
    return naming.with_evidence(replace(NEAR, language=language), EVIDENCE, texts, GOLD)


def coder(language=SPANISH):
    """It ranks a code by its phrase's rate."""
    calibrator = Calibrator()
    with torch.no_grad():
        calibrator.factor[COLUMNS.index("phrase_rate")] = 1
        calibrator.direct.weight[0, COLUMNS.index("phrase_rate")] = 30
    return NoteCoder(Signals(Index.build(MATCHER, taught(language))), calibrator, Settings(0.5, 50, True))


def rated(table, text, own=None):
    found = phrases.Rates(table, LABELS, SPANISH).of(reading.read(text, MATCHER.encoder, SPANISH), own)
    return {code: dict(zip(phrases.SIGNALS, each.signals, strict=True)) for code, each in found.items()}


def test_a_phrase_is_counted_whatever_its_case_accents_and_plural_and_becomes_a_name():
    catalogue = taught()
    assert catalogue.phrases[["name", "source", "notes", "hits"]].to_numpy().tolist() == [
        ["dolor abdominal", 0, 1, 1],
        ["hta", 0, 1, 1],
        ["dolores", phrases.SHARED, 4, 2],
        ["hipertensión", 2, 1, 1],
    ]
    assert catalogue.codes.loc[LABELS[2], "names"][-2:] == ["hta", "hipertensión"]


def test_a_phrase_within_a_longer_one_is_not_free_and_scattered_words_count_apart():
    nested, scattered = (
        rated(taught().phrases, text) for text in ("DOLOR ABDOMINAL", "abdominal, con dolor")
    )
    assert (nested[0]["phrase_rate"], nested[0]["free_rate"]) == (2 / 4.5, 0)
    assert (nested[1]["phrase_rate"], nested[1]["free_rate"]) == (1 / 1.5, 1 / 1.5)
    assert (scattered[1]["phrase_rate"], scattered[1]["scattered_rate"]) == (0, 1 / 1.5)


def test_a_phrase_does_not_span_two_items():
    assert rated(taught().phrases, "Tiene dolor. Abdominal normal.")[1]["phrase_rate"] == 0


WORDS = st.lists(st.sampled_from(["dolor", "tos", "agudo", "de", "gota"]), min_size=1, max_size=6)
NOTE = st.tuples(WORDS, st.dictionaries(st.integers(0, 2), st.tuples(st.integers(0, 5), st.integers(1, 2))))


@given(st.lists(NOTE, min_size=2, max_size=5))
def test_leaving_a_note_out_equals_counting_without_it(notes):
    texts, gold = [" ".join(words) for words, _ in notes], [set(LABELS[list(own)]) for _, own in notes]
    rows = [
        (number, LABELS[code], " ".join(words[start : start + length]))
        for number, (words, own) in enumerate(notes)
        for code, (start, length) in own.items()
    ]
    evidence, last = pd.DataFrame(rows, columns=EVIDENCE.columns), len(notes) - 1
    every = phrases.counted(evidence, texts, gold, SPANISH)
    others = phrases.counted(evidence[evidence["note"] < last], texts[:-1], gold[:-1], SPANISH)
    own = phrases.Own(last, np.array(list(notes[-1][1])))
    assert rated(every, texts[-1], own) == rated(others, texts[-1])


def test_a_note_is_not_trained_on_a_name_that_only_it_gave():
    index = Index.build(MATCHER, taught())
    texts = ["hta", "hta", "hipertensión", "dolores"]
    gold = csr_array(np.array([[0, 0, 1]] * 3 + [[1, 0, 0]], bool))
    names = [index.catalogue.names[rows[0, 1]] for rows in matching.mine(index, texts, gold).gold]
    assert names[0] != "hta" == names[1] and names[2] != "hipertensión" and names[3] == "dolores"


def test_found_spans_are_the_words_that_match_a_gold_codes_name():
    index = Index.build(MATCHER, NEAR)
    found = naming.found_spans(index, ["Seen today. Pain", ""], csr_array(np.array([[1, 0, 0]] * 2, bool)))
    assert found.to_numpy().tolist() == [[0, LABELS[0], "Pain"]]


def test_an_index_with_more_names_equals_one_built_anew():
    extended = Index.build(MATCHER, NEAR).of(taught())
    torch.testing.assert_close(extended.vectors, Index.build(MATCHER, taught()).vectors, atol=1e-3, rtol=0)


@pytest.mark.parametrize("language", [SPANISH, TRANSLATED])
def test_a_reloaded_coder_gives_the_phrase_as_evidence_and_reads_its_negation(language, tmp_path):
    (original := coder(language)).save(tmp_path)
    reloaded = NoteCoder.load(tmp_path)
    more = "\n[TRANSLATION]\nSeen today." if language.is_translated else ""
    assert reloaded.signals.catalogue.language == language
    text = f"Paciente con hipertension. Niega dolor abdominal.{more}"
    codes = reloaded.code(text, 50)
    assert codes == original.code(text, 50)
    said = {one.code: (text[slice(*one.evidence[0])], one.assertion, one.score > 0.5) for one in codes}
    assert said["I10"] == ("hipertension", "affirmed", True)
    assert said["R10.9"] == ("dolor abdominal", "negated", False)


def test_the_span_matcher_reads_a_translation_as_it_would_an_english_note():
    english, before = "Known hypertension.\nNo pain.", "Hipertensión conocida.\n\n[translation]\n"
    alone, after = Index.build(MATCHER, NEAR), Index.build(MATCHER, taught(TRANSLATED))
    assert after.catalogue.names == NEAR.names
    ours, theirs = after.reading(before + english), alone.reading(english)
    assert torch.equal(*(MATCHER.embed(reading.spans([each])) for each in (ours, theirs)))
    assert (ours.characters == theirs.characters + len(before)).all()
    assert (ours.assertions == theirs.assertions).all() and ours.original.words == [
        "hipertensión",
        "conocida",
    ]


@pytest.mark.parametrize("text", ["HTA.", "HTA. [translation] HTN. [translation] HTN."])
def test_a_note_without_its_one_translation_is_refused(text):
    with pytest.raises(UserError, match=r"one line \[translation\]"):
        coder(TRANSLATED).code(text)
