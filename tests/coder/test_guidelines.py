"""The lexicon and the guidelines, which need no encoder. The notes, as in notes.yaml, are model-written."""

from pathlib import Path
from random import Random

import pytest
import yaml

from nclib.coder import guidelines, lexicon
from nclib.coder.guidelines import tables
from nclib.coder.lexicon import tabular
from nclib.coder.text import assertions

KINDS = yaml.safe_load(Path(__file__).with_name("notes.yaml").read_bytes())
MISSED = pytest.mark.xfail(strict=True, reason="still coded wrongly")
CASES = [
    pytest.param(*case[:3], id=f"{kind}:{number}", marks=[MISSED] if case[3:] else [])
    for kind, cases in KINDS.items()
    for number, case in enumerate(cases, 1)
]
CLINIC = """CHIEF COMPLAINT
Knee pain.

HISTORY OF PRESENT ILLNESS
She has asthma, and hurt her left knee while playing tennis. She also mentions a cough.

RESULTS
Impression: small effusion of the knee.

ASSESSMENT AND PLAN
1. Knee sprain, possible meniscus tear.
- Medical Reasoning: Her knee pain began with the injury.
2. Hypothyroidism.
- Medical Treatment: Continue levothyroxine, which may help her constipation.
"""


def read(note, nearest=None):
    return guidelines.read(assertions.parsed(note), nearest)


def billed(note):
    return [finding.code for finding in read(note).billed]


@pytest.mark.parametrize("note, must, must_not", CASES)
def test_a_note_gets_its_codes_and_not_those_that_it_invites(note, must, must_not):
    codes = billed(note)
    assert [wanted for wanted in must.split() if not any(code.startswith(wanted) for code in codes)] == []
    assert [code for code in codes if code.startswith(tuple(must_not.split()))] == []


def test_the_assessment_decides_and_the_rest_gives_the_side_and_the_activity():
    assert billed(CLINIC) == ["S83.92XA", "E03.9", "Y93.73"]
    assert {"J45.909", "R05.9", "K59.00", "M25.562"} < {finding.code for finding in read(CLINIC).named}


@pytest.mark.parametrize(
    "note, codes",
    [
        ("Assessment: chest pain, likely GERD.", ["R07.9"]),
        ("Discharge diagnosis: probable pneumonia. Gout.", ["J18.9", "M10.9"]),
        ("Likely pneumonia.", ["J18.9"]),
        ("Her mother had breast cancer.", ["Z80.3"]),
        ("Diabetes without neuropathy.", ["E11.9"]),
        ("Anxiety, depression.", ["F41.9", "F32.A"]),
        ("Diabetes, type 1.", ["E10.9"]),
        ("Neck and back pain.", ["M54.2", "M54.9"]),
        ("Bilateral medial epicondylitis.", ["M77.01", "M77.02"]),
        ("Chronic low back pain.", ["M54.50", "G89.29"]),
        ("Low back pain. Lumbar strain.", ["S39.012A"]),  # by Excludes1
        ("Assessment:\nAllergic rhinitis: continue the spray.", ["J30.9"]),
        ("Assessment\n1. Gout.\n2. Allergies.\n3. Asthma.", ["M10.9", "T78.40XA", "J45.909"]),
        ("Assessment\nGout.\nFollow-up.\nAsthma.", ["M10.9", "J45.909"]),
        ("The stroke volume is normal.", []),
        ("A 3-day history of pneumonia.", ["J18.9"]),
        ("History of pneumonia.", ["Z87.01"]),
    ],
)
def test_a_short_note_gets_exactly_these_codes(note, codes):
    assert billed(note) == codes


def test_every_code_is_billable_and_its_evidence_is_in_the_note_however_notes_are_joined():
    rng, listed = Random(0), tabular.load()
    notes = [case.values[0] for case in CASES]
    for _ in range(60):
        note = rng.choice(["\n", "\n\n", " "]).join(rng.sample(notes, 4))
        coded = read(note)
        assert len({each.code for each in coded.billed}) == len(coded.billed)
        for finding in [*coded.named, *coded.billed]:
            assert listed.is_billable(finding.code)
            assert all(0 <= start < end <= len(note) for start, end in finding.spans)


def test_evidence_counts_the_characters_of_the_note_as_it_was_given():
    note = "<p>Known atrial ﬁbrillation &amp; HTN</p>"
    assert [note[slice(*each.spans[0])] for each in read(note).billed] == ["atrial ﬁbrillation", "HTN"]


def test_only_a_diagnosis_that_is_no_name_is_asked_for_its_nearest_code():
    asked = []

    def nearest(texts):
        asked.extend(texts)
        return [("K59.00", 0.9), ("R53.83", 0.5)]

    note = "She is sluggish.\nAssessment:\n1. Gout\n2. Sluggish bowels\n3. Flat battery\n4. Normal pulses"
    assert [each.code for each in read(note, nearest).billed] == ["M10.9", "K59.00"]
    assert asked == ["sluggish bowels", "flat battery"]


def test_every_code_of_the_lexicon_and_the_tables_is_billable():
    listed = tabular.load()
    codes = [code for code, *_ in lexicon.rows("names.tsv")]
    assert len(set(codes)) == len(codes)
    codes += [past for _, past in tables.PAST if past[0].isupper()]
    for rule in tables.COMBINATIONS:
        codes += [first[:3] + rule.gives for first, _ in rule.base] if rule.gives[0] == "." else [rule.gives]
    assert [code for code in codes if not listed.is_billable(code)] == []


def test_nearly_every_name_of_the_lexicon_gets_its_own_category():
    rows = [(name, code) for code, _, names in lexicon.rows("names.tsv") for name in names.split("|")]
    sample = Random(0).sample([row for row in rows if row[1] < "V"], 500)  # a cause needs its injury
    right = [code[:3] in {each.code[:3] for each in read(name).named} for name, code in sample]
    assert sum(right) > 0.95 * len(sample)


@pytest.mark.slow
def test_the_cached_list_is_the_one_that_was_built(tmp_path, monkeypatch):
    kept = tabular.load()
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "file" / "cache")
    (tmp_path / "file").touch()  # so no cache can be written
    built = tabular.load.__wrapped__()
    assert (built.stems, built.codes, built.edition) == (kept.stems, kept.codes, kept.edition)
