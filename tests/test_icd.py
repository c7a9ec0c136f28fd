import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nclib import icd
from nclib.errors import UserError


def test_a_leading_zero_makes_another_code():
    septicemia, hearing_loss = icd.parse("0389", "icd9cm"), icd.parse("389", "icd9cm")
    assert (septicemia.code, septicemia.description) == ("038.9", "Unspecified septicemia")
    assert hearing_loss.code == "389"
    assert "hearing loss" in hearing_loss.description


@pytest.mark.parametrize(
    ("text", "system", "code", "words"),
    [
        ("3722", "icd9pcs", "37.22", "cardiac catheterization"),
        ("3722", "icd9cm", "372.2", "blepharoconjunctivitis"),
        ("0331", "icd9pcs", "03.31", "spinal tap"),
        ("331", "icd9pcs", "33.1", "incision of lung"),
        ("E8490", "icd9cm", "E849.0", "home accidents"),
        ("E849", "icd10cm", "E84.9", "cystic fibrosis"),
        ("V5861", "icd9cm", "V58.61", "anticoagulants"),
        ("0ttb0zz", "icd10pcs", "0TTB0ZZ", "resection of bladder"),
    ],
)
def test_the_system_decides_what_a_code_is(text, system, code, words):
    parsed = icd.parse(text, system)
    assert parsed.code == code
    assert words in parsed.description.lower()


def test_case_padding_and_dots_do_not_change_a_code():
    [code] = {icd.parse(text, "icd10cm") for text in ["e11.9", "E119", " E11.9 "]}
    assert (code.code, code.origin) == ("E11.9", "catalogue")
    assert icd.parse("I10.", "icd10cm").code == "I10"


@pytest.mark.parametrize(
    ("system", "chapters"),
    [
        ("icd10cm", {"A00": "I", "R00.0": "XVIII", "Z3A.20": "XXI", "C50.911": "II"}),
        ("icd10cm", {"D3A.00": "II", "D49.9": "II", "D50.0": "III", "H59.011": "VII", "H60.00": "VIII"}),
        ("icd10cm", {"O9A.111": "XV", "T88.7": "XIX", "U07.1": "XXII", "V00.01": "XX", "Y99.9": "XX"}),
        ("icd9cm", {"001.0": "I", "139.8": "I", "140.0": "II", "428.0": "VII", "999.9": "XVII"}),
        ("icd9cm", {"V58.61": "XVIII", "E849.0": "XIX"}),
        ("icd9pcs", {"37.22": "procedure"}),
    ],
)
def test_every_code_has_its_chapter(system, chapters):
    assert {code: icd.parse(code, system).chapter for code in chapters} == chapters


def test_chapter_titles_are_in_order():
    assert list(icd.CHAPTERS.items())[8] == ("IX", "Circulatory")
    assert list(icd.CHAPTERS)[-3:] == ["XX", "XXI", "XXII"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "system", "description", "origin"),
    [
        ("U07.1", "icd10cm", "COVID-19", "edition"),
        ("F32.A", "icd10cm", "Depression, unspecified", "edition"),
        ("N18.31", "icd10cm", "Chronic kidney disease, stage 3a", "edition"),
        ("M54.50", "icd10cm", "Low back pain, unspecified", "edition"),
        ("E66.811", "icd10cm", "Obesity, class 1", "edition"),
        ("H40.11X0", "icd10cm", "Primary open-angle glaucoma, stage unspecified", "edition"),
        ("w19.xxx", "icd10cm", "Unspecified fall", "ancestor"),
        ("bw03", "icd10pcs", "Plain Radiography of Chest", "ancestor"),
        ("3e03", "icd10pcs", "Introduction into Peripheral Vein", "ancestor"),
        ("585", "icd9cm", "Chronic kidney disease", "ancestor"),
        ("A12.3", "icd10cm", "ICD-10-CM diagnosis A12.3", "unknown"),
    ],
)
def test_a_code_outside_the_catalogue_is_described(text, system, description, origin):
    code = icd.parse(text, system)
    assert (code.code, code.description, code.origin) == (text.upper(), description, origin)


@pytest.mark.parametrize(
    ("text", "system"),
    [("", "icd10cm"), ("NoDx", "icd10cm"), ("4019", "icd10cm"), ("37.22", "icd9cm"), ("372.2", "icd9pcs")],
)
def test_a_malformed_code_is_refused(text, system):
    with pytest.raises(UserError, match=f"'{text}' is not an ICD"):
        icd.parse(text, system)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "standings"),
    [
        ("icd10cm", {"E11.9": "COMPLETE", "E66811": "COMPLETE", "T814XXA": "COMPLETE", "M54.5": "COMPLETE"}),
        ("icd10cm", {"E11": "BRANCH", "W19.XXX": "BRANCH", "V5861": "ANCESTOR", "I10X": "ANCESTOR"}),
        ("icd10cm", {"I64": "UNKNOWN", "4019": "MALFORMED"}),
        ("icd10pcs", {"5A1D70Z": "COMPLETE", "BW03": "BRANCH", "5A1D60Z": "ANCESTOR", "ZZZZZZZ": "UNKNOWN"}),
        ("icd9cm", {"789.5": "COMPLETE", "372.2": "BRANCH", "401.5": "ANCESTOR", "E119": "UNKNOWN"}),
    ],
)
def test_a_code_is_known_if_any_edition_has_it(system, standings):
    assert {code: icd.standing(code, system).name for code in standings} == standings


def test_an_unknown_system_is_refused():
    with pytest.raises(UserError, match=r"'icd10'.*icd10cm"):
        icd.parse("E11.9", "icd10")


def test_a_sentence_in_place_of_a_code_is_not_repeated():
    with pytest.raises(UserError) as error:
        icd.parse("Seen by CANARY this morning", "icd9cm")
    assert "CANARY" not in str(error.value)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.from_regex(r"[A-Z][0-9][0-9A-Z]{1,5}", fullmatch=True))
def test_dotting_changes_no_character_and_is_stable(bare):
    code = icd.parse(bare.lower(), "icd10cm")
    assert code.code.replace(".", "") == bare
    assert icd.parse(code.code, "icd10cm") == code
    assert code.chapter in icd.CHAPTERS
