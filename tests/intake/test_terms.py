"""More names for codes, from a table or an official index, and ICD-10-PCS's stems."""

import pandas as pd
import pytest

from nclib.coder import naming
from nclib.coder.catalogue import Catalogue
from nclib.errors import UserError
from nclib.intake import terms
from nclib.system import logs

INDEX = """<?xml version="1.0" encoding="utf-8"?>
<ICD10CM.index><indexHeading><head col="1">Neoplasm</head><head col="2">Benign</head></indexHeading><letter>
  <mainTerm><title>Fall, falling<nemod>(accidental)</nemod></title><code>W19</code>
    <term level="1"><title>from</title><term level="2"><title>bed</title><code>W06.-</code></term></term>
    <term level="1"><title>at sea</title><see>Accident, watercraft</see></term>
  </mainTerm>
  <mainTerm><title>Neoplasm</title>
    <term><title>liver</title><cell col="2">D13.4</cell><cell col="3">-</cell></term>
  </mainTerm>
</letter></ICD10CM.index>"""
PROCEDURES = """<ICD10PCS.index><letter>
  <mainTerm><title>Hysterectomy</title><see>Resection, Uterus<codes>0UT9</codes></see></mainTerm>
  <mainTerm><title>Cavity</title><use>Peritoneal Cavity</use></mainTerm>
</letter></ICD10PCS.index>"""


def catalogue(*labels):
    whole = Catalogue.build(pd.DataFrame({"description": "as billed", "training_notes": 2}, list(labels)))
    return whole.only(whole.near_training())


DIAGNOSES = catalogue("icd10cm:I10", "icd10cm:W19.XXXA", "icd10cm:E11.9")


def written(folder, content, name="terms.csv"):
    (folder / name).write_text(content, encoding="utf-8", newline="")
    return folder / name


def test_an_index_gives_each_code_the_titles_that_lead_to_it(tmp_path):
    assert terms.read(written(tmp_path, INDEX, "index.xml")) == [
        ("icd10cm:W19", "Fall"),
        ("icd10cm:W06", "Fall from bed"),
        ("icd10cm:D13.4", "Benign Neoplasm liver"),
    ]
    assert terms.read(written(tmp_path, PROCEDURES, "PCS.XML")) == [("icd10pcs:0UT9", "Hysterectomy")]


@pytest.mark.parametrize(
    "content",
    [
        "code,term\nE11.9,DM2\nW19,caída\nA00,cólera\n",
        '\ufeffOurs\r\n\r\nSynonym;ICD code;source\r\n" DM2 ";e119;x\r\n;;\r\ncaída;w19;\r\ncólera;A00;\r\n',
    ],
)
def test_terms_become_names_of_a_code_and_its_seventh_characters_and_strays_are_counted(content, tmp_path):
    lines = []
    with logs.sent_to(lines.append):
        names = naming.with_terms(DIAGNOSES, written(tmp_path, content), "correct").codes["names"]
    assert names["icd10cm:E11.9"] == [*DIAGNOSES.codes.loc["icd10cm:E11.9", "names"], "dm2"]
    assert names["icd10cm:W19.XXXA"][-1] == names["icd10cm:W19.XXXD"][-1] == "caída"
    assert len(lines) == 1 and "1 of 3 terms are left out" in lines[0] and "A00" in lines[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "code,words\nI10,HTA\n", "no column TERM"),
        ("t.csv", "code,term\nI10,HTA\nE11.9,\n", "row 2 below the header: the row has no term"),
        ("t.csv", "code,term\n", "no code with a term"),
        ("t.csv", "code,term\n401.9,HTA\n", "none of its codes, such as '401.9', is in icd10cm"),
        ("t.xls", "", "is not a table"),
        ("t.xml", "<ICD10CM.index>", "not well-formed"),
        ("t.xml", "<ICD10CM.tabular/>", "is not an index"),
    ],
)
def test_a_file_that_names_nothing_is_refused(name, content, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        naming.with_terms(DIAGNOSES, written(tmp_path, content, name), "correct")


def test_an_undotted_code_of_two_systems_is_refused_and_its_dot_settles_it(tmp_path):
    both = catalogue("icd9cm:372.2", "icd9pcs:37.22")
    with pytest.raises(UserError, match=r"3722 could be icd9cm:372\.2 or icd9pcs:37\.22"):
        naming.with_terms(both, written(tmp_path, "code,term\n3722,LHC\n"), "correct")
    names = naming.with_terms(both, written(tmp_path, "code,term\n37.22,LHC\n"), "correct").codes["names"]
    assert "lhc" in names["icd9pcs:37.22"] and "lhc" not in names["icd9cm:372.2"]


@pytest.mark.slow
def test_procedure_stems_are_codes_only_where_training_uses_them():
    assert catalogue("icd10pcs:0TTB").codes.loc["icd10pcs:0TT6", "names"] == ["resection of right ureter"]
    assert set(catalogue("icd10pcs:0TTB0ZZ").codes.index.str.len()) == {len("icd10pcs:0TTB0ZZ")}
