"""The simulated cohort, measured from the files that it writes."""

import gzip
import re
from collections import Counter
from itertools import pairwise
from random import Random

import pandas as pd
import pytest
import simple_icd_10_cm

from nclib import assertion, icd
from nclib.intake import gem
from nclib.simulate import simulated
from nclib.simulate.patients import conditions, history, tail, themes

HEADERS = {
    "ADMISSIONS": '"ROW_ID","SUBJECT_ID","HADM_ID","ADMITTIME","DISCHTIME","DEATHTIME","ADMISSION_TYPE",'
    '"ADMISSION_LOCATION","DISCHARGE_LOCATION","INSURANCE","LANGUAGE","RELIGION","MARITAL_STATUS",'
    '"ETHNICITY","EDREGTIME","EDOUTTIME","DIAGNOSIS","HOSPITAL_EXPIRE_FLAG","HAS_CHARTEVENTS_DATA"',
    "DIAGNOSES_ICD": '"ROW_ID","SUBJECT_ID","HADM_ID","SEQ_NUM","ICD9_CODE"',
    "PROCEDURES_ICD": '"ROW_ID","SUBJECT_ID","HADM_ID","SEQ_NUM","ICD9_CODE"',
    "NOTEEVENTS": '"ROW_ID","SUBJECT_ID","HADM_ID","CHARTDATE","CHARTTIME","STORETIME","CATEGORY",'
    '"DESCRIPTION","CGID","ISERROR","TEXT"',
}
DIAGNOSES = {c.code.replace(".", ""): c for c in conditions().values() if c.course != "procedure"}
WITH_TAIL = DIAGNOSES | {c.code.replace(".", ""): c for theme in themes() for c in tail(theme)}
CODE_OF = {name: code for code, condition in WITH_TAIL.items() for name in condition.phrasings}


def read(folder, table):
    return pd.read_csv(folder / f"{table}.csv.gz", dtype=str)


def words(text):
    """Words and marks outside placeholders: a lower bound on the tokens of a BERT tokenizer."""
    return re.findall(r"\w+|\S", re.sub(r"\[\*\*.*?\*\*\]", "", text))


def mentions(text, code):
    return any(name in text for name in WITH_TAIL[code].phrasings)


def named_after(cue, stays):
    """For each diagnosis that follows the cue and ends its line: is it coded in that stay?"""
    found = [(name, s.codes) for s in stays.itertuples() for name in re.findall(rf"(?:{cue}) (.+)\.", s.text)]
    return pd.Series([CODE_OF[name] in codes for name, codes in found])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("simulated")
    simulated.write(path, patients=2000, seed=0)
    return path


@pytest.fixture(scope="module")
def stays(folder):
    """An admission a row, in order of time within a patient, with its codes and its summary and addendum."""
    codes = read(folder, "DIAGNOSES_ICD").dropna().groupby("HADM_ID")["ICD9_CODE"].agg(list)
    notes = read(folder, "NOTEEVENTS").query("CATEGORY == 'Discharge summary'")
    admissions = read(folder, "ADMISSIONS").set_index("HADM_ID").sort_values(["SUBJECT_ID", "ADMITTIME"])
    return admissions.assign(codes=codes, text=notes.groupby("HADM_ID")["TEXT"].sum())


def test_the_seed_alone_decides_the_bytes(tmp_path, monkeypatch):
    def written(name, seed):
        simulated.write(tmp_path / name, patients=20, seed=seed)
        return [(tmp_path / name / f"{table}.csv.gz").read_bytes() for table in HEADERS]

    first = written("first", seed=1)
    monkeypatch.setattr("time.time", lambda: 12345.0)  # gzip stamps the time unless told not to
    assert written("again", seed=1) == first
    assert all(a != b for a, b in zip(written("other", seed=2), first, strict=True))


@pytest.mark.parametrize("table", HEADERS)
def test_tables_have_mimics_header_and_distinct_row_ids(folder, table):
    with gzip.open(folder / f"{table}.csv.gz", "rt") as file:
        assert file.readline() == HEADERS[table] + "\n"
    assert read(folder, table)["ROW_ID"].astype(int).is_unique


def test_files_have_mimics_quirks(folder):
    codes, notes = read(folder, "DIAGNOSES_ICD")["ICD9_CODE"], read(folder, "NOTEEVENTS")
    assert "0389" in set(codes) and "0331" in set(read(folder, "PROCEDURES_ICD")["ICD9_CODE"])
    assert not codes.dropna().str.contains(".", regex=False).any()
    assert 0 < codes.isna().mean() < 0.01
    assert 0 < notes["HADM_ID"].isna().mean() < 0.05
    assert set(notes["ISERROR"].dropna()) == {"1"}
    assert set(notes["CATEGORY"]) == {"Discharge summary", "Physician ", "Nursing"}
    assert 0 < (notes["DESCRIPTION"] == "Addendum").mean() < 0.05
    for awkward in ['"', "\\", "\n"]:
        assert notes["TEXT"].str.contains(awkward, regex=False).any()


def test_every_note_says_that_it_is_simulated(folder):
    assert read(folder, "NOTEEVENTS")["TEXT"].str.startswith("Simulated note.").all()


def test_stays_follow_each_other_within_mimics_years(stays):
    assert stays["ADMITTIME"].min() >= "2100" and stays["DISCHTIME"].max() < "2211"
    assert (stays["ADMITTIME"] < stays["DISCHTIME"]).all()
    assert (stays.groupby("SUBJECT_ID")["DISCHTIME"].shift().fillna("") < stays["ADMITTIME"]).all()


def test_a_fifth_of_patients_meet_the_papers_five_encounters(stays):
    admissions = stays.groupby("SUBJECT_ID").size()
    assert len(admissions) == 2000
    assert 2.7 < admissions.mean() < 3.3
    assert 0.15 < (admissions >= 5).mean() < 0.25
    assert set(stays["codes"].map(len)) == set(range(2, 8))


def test_chronic_codes_recur_and_acute_ones_seldom_do_unless_the_patient_is_soon_back():
    recurs = {"chronic": [], "acute, soon": [], "acute, late": []}
    rng = Random(0)
    for before, after in (pair for _ in range(1000) for pair in pairwise(history(rng, False))):
        when = "soon" if (after.start - before.end).days < 30 else "late"
        for each in before.diagnoses:
            recurs["chronic" if each.course == "chronic" else f"acute, {when}"].append(
                each in after.diagnoses
            )
    shares = {kind: pd.Series(found).mean() for kind, found in recurs.items()}
    assert 0.6 < shares["chronic"] < 0.9 and shares["acute, late"] < 0.4 and shares["acute, soon"] > 0.9


@pytest.mark.parametrize(("cause", "effect"), [("25000", "5853"), ("30390", "5712"), ("5789", "2851")])
def test_conditions_go_together_across_themes(stays, cause, effect):
    has_cause = stays["codes"].map(lambda codes: cause in codes)
    has_effect = stays["codes"].map(lambda codes: effect in codes)
    assert has_effect[has_cause].mean() > 4 * has_effect[~has_cause].mean()


def test_a_head_of_common_codes_and_a_long_tail_of_rare_ones(stays):
    counts = stays["codes"].explode().value_counts()
    assert (counts >= 15).sum() > 180
    assert (counts < 5).mean() > 0.6
    assert counts.max() > 100 * counts.median()


def test_summaries_are_short_and_have_headers_and_placeholders(stays):
    assert 60 < stays["text"].map(words).map(len).median() < 90
    for part in ["\nHistory of Present Illness:\n", "\nDischarge Diagnosis:\n", "[**Known lastname "]:
        assert stays["text"].str.contains(part, regex=False).all()


def test_denied_findings_and_family_history_are_not_coded(stays):
    denied = named_after("No evidence of|Ruled out|Workup negative for", stays)
    in_family = named_after("(?:Mother|Father|Sister|Brother) had", stays)
    assert len(denied) > 0.3 * len(stays) and not denied.any()
    assert len(in_family) > 0.15 * len(stays) and not in_family.any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        (r"(?m)^(?:\d[.)]|\*) (?!No known|NKDA)(.+)\n\nHospital", {"affirmed", "family"}),
        (r"(?:No known drug allergies|NKDA)\n(?:\S\S? )?(.+)", {"affirmed"}),
        (r"(?m)^(.+)(?:: Yes| - yes)$", {"affirmed"}),
        (r"(?m)^(.+)(?:: No| - no)$", {"negated"}),
        (r"\[ \] (.+)", {"negated"}),
        (r"Denies (?!.*(?:due to|after|from|with|exacerbation of)).+, (.+)\.", {"negated"}),  # these end it
        (r"Family History:\n[-*] (.+)", {"family"}),
        (r"(?:Return if you develop|Call us in case of|Watch for signs of) (.+)\.", {"hypothetical"}),
    ],
)
def test_lists_forms_and_warnings_are_read_as_the_stay_is_coded(stays, pattern, said):
    found = [
        (assertion(stay.text, *match.span(1)), CODE_OF[match[1]] in stay.codes)
        for stay in stays[:1500].itertuples()
        for match in re.finditer(pattern, stay.text)
        if match[1] in CODE_OF
    ]
    agreeing = [read in said and is_coded == (read == "affirmed") for read, is_coded in found]
    assert len(found) > 20 and sum(agreeing) > 0.95 * len(found)


def test_notes_and_codes_disagree_now_and_then(stays):
    mentioned = pd.Series([mentions(stay.text, code) for stay in stays.itertuples() for code in stay.codes])
    coded = named_after("Found to have|Treated for", stays)
    assert 0.95 < mentioned.mean() < 0.995
    assert 0.9 < coded.mean() < 0.99


def test_long_stays_name_some_diagnoses_only_past_4096_tokens(stays):
    long = stays[stays["text"].map(words).map(len) > 4096]
    assert 0.002 < len(long) / len(stays) < 0.006
    late = 0
    for stay in long.itertuples():
        assert len(words(stay.text)) < 5000
        assert all(mentions(stay.text, code) for code in stay.codes)
        window = stay.text[: list(re.finditer(r"\w+|\S", stay.text))[4096].start()]
        late += any(not mentions(window, code) for code in stay.codes)
    assert late > 0.8 * len(long)


@pytest.mark.parametrize("seed", range(5))
def test_the_smallest_cohort_has_a_long_stay(tmp_path, seed):
    simulated.write(tmp_path, patients=20, seed=seed)
    assert read(tmp_path, "NOTEEVENTS")["TEXT"].map(words).map(len).max() > 4096


def test_every_row_of_the_table_is_a_real_code_with_phrasings_of_its_own():
    for condition in conditions().values():
        system = "icd9pcs" if condition.course == "procedure" else "icd9cm"
        parsed = icd.parse(condition.code.replace(".", ""), system)
        assert (parsed.code, parsed.origin) == (condition.code, "catalogue")
        assert set(condition.brings) <= set(conditions())
        assert 2 <= len(condition.phrasings) <= 14
    names = [name for condition in DIAGNOSES.values() for name in condition.phrasings]
    assert len(set(names)) == len(names)


def test_nearly_every_code_has_one_target_and_themes_keep_to_their_chapters():
    targets = {code: gem.targets(code) for code in DIAGNOSES}
    assert all(targets.values())
    assert 3 <= sum(len(alternatives) > 1 for alternatives in targets.values()) <= 12
    assert targets["25013"] == [("E10.10", "E10.65")]
    chapters = set()
    for members in themes().values():
        found = Counter(icd.parse(gem.targets(c.code)[0][0], "icd10cm").chapter for c in members)
        ((chapter, count),) = found.most_common(1)
        assert count > 0.9 * len(members)
        chapters.add(chapter)
    assert len(chapters) == len(themes())


def test_notes_use_abbreviations_and_inclusion_terms_and_seldom_paste_a_description(stays):
    named = Counter(name for text in stays["text"] for name in re.findall(r"Chief Complaint:\n(.+)", text))
    kinds = Counter()
    for name, count in named.items():
        target = gem.targets(CODE_OF[name])[0][0]
        known = simple_icd_10_cm.is_valid_item(target)
        terms = simple_icd_10_cm.get_inclusion_term(target) if known else []
        if re.search("[A-Z]{2}", name):
            kinds["abbreviation"] += count
        if name.lower() in {term.lower().removesuffix(" nos") for term in terms}:
            kinds["inclusion term"] += count
        if name.lower() == icd.parse(target, "icd10cm").description.lower():
            kinds["description"] += count
    assert kinds["abbreviation"] > 0.03 * len(stays)
    assert kinds["inclusion term"] > 0.02 * len(stays)
    assert kinds["description"] < 0.2 * len(stays)
