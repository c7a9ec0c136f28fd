"""What a note asserts of its findings. All cases here and in wordings/ are model-written.

A case marks each finding with its assertion: {+affirmed}, {-negated}, {^family} or {?hypothetical}.
"""

import re
import textwrap
from pathlib import Path
from random import Random

import pytest

import nclib
from nclib.coder.text import assertions, layout
from nclib.errors import UserError

SIGNS = dict(zip("+-^?", assertions.ASSERTIONS, strict=True))
FINDING = re.compile(r"\{([-+^?])([^{}]+)\}")
# A case to a line, with ¶ for its line ends and → for its tabs.
WORDINGS = [
    pytest.param(line.replace("¶", "\n").replace("→", "\t"), id=f"{path.stem}:{number}")
    for path in sorted(Path(__file__).with_name("wordings").glob("*.txt"))
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
]
PROSE = [
    "The film showed no pleural {-effusion} or {-pneumothorax}.",
    "There is no history of {-asthma}, {-gout}, {-COPD} or {-Crohn} disease.",
    "Dr. Roy treated her for E. coli {+sepsis} with 2.5 g b.i.d. for a week.",
    "She denies chest {-pain}, night {-sweats}, {-cough}, but has {+edema}.",
    "Her mother had breast {^cancer} and {^diabetes}.",
    "Pulmonary {-embolism} was ruled out by the scan.",
    "Please come back if you notice {?bleeding}, high {?fever} or a new {?rash}.",
    "No significant change in the {+nodule}.",
    "There is a strong family history of {^stroke}.",
    "Known {+hypertension} is well controlled.",
    "Heparin was given to prevent {?thrombosis}.",
]
NOTES = [
    "Problems:\n- No latex {-allergy}\n- {+Gout}\n- {+Anemia}",
    "Screening form\n{-Asthma}: No\n{+Gout}: Yes\n{-Heart failure}: No\n{+Anemia}: Yes",
    "[ ] {-Asthma}\n[x] {+Gout}\n[ ] {-Anemia}",
    "Diagnoses:\n1. No {-sepsis}\n2. {+Gout}\n3. {+Anemia}",
    "PMH:\n{+Gout}\n\nFamily History:\n{^Asthma}\n\nBrief Hospital Course:\n{+Anemia}",
    "FAMILY HISTORY:\n{^Asthma}, {^gout}.\n\nAdmitted with {+anemia}. {+Cough} too.",
    "FAMILY HISTORY\n{^Asthma}\nDISCHARGE DIAGNOSES\n{+Gout}",
    "Pertinent negatives: {-fever}, {-rash}.\nThe film showed {+pneumonia}.",
    "Call us if you have:\n- {?Fever}\n- {?Rash}\n\nDischarge diagnosis:\n{+Gout}",
]


def misread(case):
    """Return the findings of a case whose assertion is not the one marked."""
    text, wrong = FINDING.sub(r"\2", case), []
    for before, finding in enumerate(FINDING.finditer(case)):
        start = finding.start() - 3 * before
        if (said := nclib.assertion(text, start, start + len(finding[2]))) != SIGNS[finding[1]]:
            wrong.append((finding[0], said))
    return wrong


def marks(text):
    return [(text[start:end], kind) for start, end, kind in assertions.marked(text, layout.items(text))]


@pytest.mark.parametrize("case", [*PROSE, *NOTES, *WORDINGS])
def test_each_finding_has_its_assertion(case):
    assert FINDING.search(case) and not misread(case)


@pytest.mark.parametrize("case", NOTES)
def test_a_note_reads_alike_without_its_line_ends_and_with_crlf(case):
    assert not misread(" ".join(case.split())) and not misread(case.replace("\n", "\r\n"))


@pytest.mark.parametrize("width", [*range(1, 40, 3), *range(40, 121, 8)])
def test_wrapping_prose_changes_no_assertion(width):
    rng = Random(width)
    for count in (1, 2, 4):
        case = " ".join(rng.sample(PROSE, count))
        lines = textwrap.wrap(FINDING.sub(r"\2", case), width, break_long_words=False)
        words = iter(case.split())
        wrapped = "\n".join(" ".join(next(words) for _ in line.split()) for line in lines)
        assert not misread(wrapped), wrapped


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("No history of diabetes.", ["history of diabetes"]),
        ("No fever, cough or rash, and feels well", ["fever, cough or rash"]),
        ("Denies pain but has edema", ["pain"]),
        ("No fever, pneumonia on the film", ["fever"]),
        ("Embolism was ruled out.", ["Embolism"]),
        ("Smoker: no.", ["Smoker: no"]),
        ("Embolism cannot be ruled out.", []),
        ("He doesn't have asthma.", ["asthma"]),
        ("He hasn’t had a stroke", ["a stroke"]),
        ("Ascites wasn't seen.", ["Ascites"]),
        ("Embolism can’t be ruled out.", []),
        ("No improvement of the pneumonia", []),
        ("Known nodule", []),
    ],
)
def test_what_a_sentence_negates(sentence, expected):
    assert marks(sentence) == [(words, "negated") for words in expected]


def test_a_family_mark_holds_its_cue():
    assert marks("Has a family history of asthma.") == [("family history of asthma", "family")]


@pytest.mark.parametrize(
    "case",
    [
        "{+Diabetes without complications}",
        "{+Migraine w/o aura}",
        "Diabetes {-without complications}",
        "Diabetes without {-complications}",
        "{-Smoker, no diabetes}",
        "{-Smoker, no diabetes but gout}",
        "{-Diabetes without complications, no gout}",
        "Mother has {^diabetes without complications}",
        "No {-family history of asthma}",
    ],
)
def test_a_span_that_runs_over_a_cue(case):
    assert not misread(case)


def test_marks_lie_within_one_item_whatever_the_words():
    words = [*FINDING.sub(r"\2", " ".join([*PROSE, *NOTES])).split(" "), *"():,-", "negative", "(father)"]
    for seed in range(200):
        text = " ".join(Random(seed).choices(words, k=25))
        items = layout.items(text)
        for start, end, kind in assertions.marked(text, items):
            assert any(item.start <= start < end <= item.end for item in items) and kind != "affirmed"


@pytest.mark.parametrize(
    "arguments",
    [("Gout", -1, 2), ("Gout", 2, 2), ("Gout", 3, 1), ("Gout", 0, 5), ("Gout", 0.0, 2), (None, 0, 1)],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(UserError, match="must be"):
        nclib.assertion(*arguments)


@pytest.mark.parametrize("case", [case for case in WORDINGS if case.id.startswith("bare_lists")])
def test_no_item_of_a_list_holds_two_findings(case):
    text = FINDING.sub(lambda found: f"{found[2]}\0", case)
    places = [found.start() - before for before, found in enumerate(re.finditer("\0", text))]
    for item in layout.items(text.replace("\0", "")):
        assert sum(item.start < place <= item.end for place in places) <= 1
