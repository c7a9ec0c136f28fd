"""A code system as data: WHO's ICD-10 and a made-up one, from their files through every stage."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from conftest import CODE_SIZE, CODES, brief_calibrator, run_in_process, schedule
from drawn_spaces import without_umap
from test_own_data import Prepared

from nclib import NoteContrast, code_systems, icd
from nclib.coder.note_coder import NoteCoder
from nclib.data.sequences import Vocabulary
from nclib.errors import UserError
from nclib.intake import code_tables
from nclib.models.encoders import CodeEncoder
from nclib.objectives.masked_lm import MaskedLM
from nclib.report import report_page
from nclib.system.logs import silent
from nclib.train import loop

FAULTS = """code,title,parent,names
1,Engine trouble,,
1.a,Flooded carburettor,1,petrol smell|wet plugs
1.b,Seized piston,1,
1.b.x,Seized piston with scored bore,1.b,
2,Wheel trouble,,
2.a,Flat tyre,2,puncture
2.b,Buckled rim,2,
2.c,Worn bearing,2,
z-9,Broken mirror,Bodywork,
z-10,Rusted sill,Bodywork,
"""
NEVER_BILLED = "1.b.x"
WHO_CODES = ["I64", "K58.1", "E11.6", "S72.0", "J45.9", "I10", "I21.9", "N18.5", "C50.9"]


def table(tmp_path, text=FAULTS, name="faults.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def billed(codes, system=""):
    rows = (f"{number},{number},{code},{system}\n" for number, code in enumerate(codes))
    return {"codes.csv": "patient_id,encounter_id,code,system\n" + "".join(rows)}


def test_a_table_gives_titles_names_ancestors_and_chapters(tmp_path):
    system = code_tables.read(table(tmp_path))
    assert (system.key, system.title("2.a")) == ("faults", "Flat tyre")
    assert list(system.further_names("1.a")) == ["petrol smell", "wet plugs"]
    assert system.lineage("1.b.x") == ["1", "1.b", "1.b.x"]
    assert list(system.chapters.values()) == ["Engine trouble", "Wheel trouble", "Bodywork"]
    assert [system.find(text) for text in (" 1.B.X", "1bx", "Z-9", "3")] == ["1.b.x", "1.b.x", "z-9", None]
    system.write(tmp_path)
    assert vars(code_systems.read(tmp_path)).items() <= vars(system).items()


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("code,title,parent", "Code,TITLE,Parent"),
        lambda text: "Faults of 2026\n\n" + text + ",,,\n",
        lambda text: text.replace("2.a,Flat tyre,2,puncture", "2.a,Flat tyre,2,\n2.a,puncture,,"),
        lambda text: text.replace("trouble,,", "trouble,NULL,"),
        lambda text: text.replace("rim,2,", "rim,２,"),
    ],
)
def test_a_table_as_people_save_it_is_the_same_system(tmp_path, saved):
    clean, other = code_tables.read(table(tmp_path)), code_tables.read(table(tmp_path, saved(FAULTS)))
    assert (other.titles, other.names, other.parents) == (clean.titles, clean.names, clean.parents)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("code,title\na,One\nb,\n", "row 2 below the header: the row has no title"),
        ("code,title,parent\na,One,b\nb,Two,a\n", "run in a circle"),
        ("code,title\na,One\n", "fewer than two codes"),
        ("code,meaning\na,One\nb,Two\n", "no column TITLE"),
    ],
)
def test_a_table_that_is_no_system_is_refused(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        code_tables.read(table(tmp_path, text))


def test_codes_that_differ_only_by_a_dot_or_by_case_stay_apart(tmp_path):
    system = code_tables.read(table(tmp_path, "code,title\n1.11,One\n11.1,Two\nXa,Three\nXA,Four\n"))
    assert [system.find(text) for text in ("1.11", "11.1", "111", "Xa", "xa")] == [
        "1.11",
        "11.1",
        None,
        "Xa",
        None,
    ]


@pytest.mark.parametrize(
    "written, code",
    [
        ("k581", "K58.1"),
        ("I64X", "I64"),
        ("I64.X", "I64"),
        ("G01*", "G01"),
        ("S72.00", "S72.0"),
        ("W190", "W19"),
    ],
)
def test_whos_codes_are_read_as_exports_write_them(written, code):
    assert code_systems.who().find(written) == code


def test_who_has_its_own_titles():
    assert "diarrhoea" in code_systems.who().title("K58.1")
    assert "constipation" in code_systems.ICD10CM.title("K58.1")
    assert code_systems.who().chapter_title("I64") == code_systems.ICD10CM.chapter_title("I10")


@pytest.mark.parametrize(
    "codes, system, declared, cause",
    [
        (["D003093", "D001249", "D003920"], "", None, "data.code_system"),
        (["D003093", "D001249", "D003920"], "icd10cm", None, "data.code_system"),
        (["D003093", "D001249", "D003920"], "mesh", None, "data.code_system"),
        (WHO_CODES, "ICD-10", None, "data.code_system=icd10who"),
        (["E11.65", "I25.10", "Z79.899", "I10"], "", "icd10who", "'E11.65' is not a code of WHO ICD-10"),
        (["401.9", "V58.6", "250.00"], "9", "icd10who", "nor are 100%"),
        (WHO_CODES, "", "faults", "is not a code of faults"),
    ],
)
def test_codes_of_another_system_than_the_declared_one_stop_the_run(tmp_path, codes, system, declared, cause):
    declared = table(tmp_path) if declared == "faults" else declared
    with pytest.raises(UserError, match=re.escape(cause)):
        Prepared(tmp_path, billed(codes, system), code_system=declared)


def test_a_stray_code_is_left_out_with_a_warning(tmp_path):
    prepared = Prepared(tmp_path, billed([*WHO_CODES * 3, "LOCAL1"]), code_system="icd10who")
    assert {row[4] for row in prepared.codes} == set(WHO_CODES)
    assert any("'LOCAL1' is not a code of WHO ICD-10, and is left out" in line for line in prepared.lines)


@pytest.mark.parametrize(
    "retired, today",
    [
        ("E78.0", "E78.00"),
        ("M54.5", "M54.50"),
        ("R05", "R05.9"),
        ("I10", "I10"),
        ("K56.5", "K56.50"),
        ("H18.50", "H18.509"),
        ("Z22.52", "Z22.52"),
        ("H36", "H36.89"),
        ("T40.7X2A", "T40.712A"),
    ],
)
def test_a_divided_code_gives_way_to_its_nearest_successor(retired, today):
    assert icd.successor(retired) == today


def study(folder, system, codes):
    """Write notes that name their two codes by their titles."""
    rng, notes, rows = np.random.default_rng(0), [], []
    for patient in range(80):
        for visit in range(2):
            own = rng.choice(codes, 2, replace=False)
            notes.append((patient, f"{patient}-{visit}", " ".join(f"Found {system.title(c)}." for c in own)))
            rows += [(patient, f"{patient}-{visit}", code, f"202{visit}-01-01") for code in own]
    folder.mkdir()
    pd.DataFrame(notes, columns=["patient_id", "encounter_id", "text"]).to_csv(
        folder / "notes.csv", index=False
    )
    pd.DataFrame(rows, columns=["patient_id", "encounter_id", "code", "date"]).to_csv(
        folder / "codes.csv", index=False
    )
    return folder


@pytest.fixture(scope="module", params=["made up", "who"])
def finished(request, tmp_path_factory):
    """A run through every notebook. The made-up system's codes are made from their names."""
    folder = tmp_path_factory.mktemp("system")
    if request.param == "who":
        declared, system, codes = "icd10who", code_systems.who(), WHO_CODES
    else:
        declared = table(folder)
        system = code_tables.read(declared)
        codes = [code for code in system.titles if code != NEVER_BILLED]
    settings = [
        *["data.format=tables", f"data.path={study(folder / 'study', system, codes)}", "data.open=true"],
        *[f"data.code_system={declared}", f"code_encoder.from_names={request.param == 'made up'}"],
        *[
            "code_encoder.ancestors=true",
            "seeds=7",
            "tasks=top50,full",
            "task.labels=4",
            "task.rare_below=99",
        ],
        *["finetune.models=notecontrast_8k_icd_cloze", "span_finetune.models=[]", "label_attention.tasks=[]"],
        "cloze={steps: 2, batch_size: 2, sentences: 4, warmup_steps: 1, evaluations: 1, slots: 4}",
        "aligned_space={models: [backbone, notecontrast_8k_icd], sentence_weight: 0.5}",
        f"aligned_space.tasks={'full' if request.param == 'made up' else 'top50'}",
    ]
    with without_umap(), brief_calibrator():
        workbook = run_in_process("smoke", folder / "run", *settings)
    return workbook, system


@pytest.mark.slow
def test_every_stage_runs_under_the_systems_own_titles(finished):
    workbook, system = finished
    assert all(stage.done for stage in workbook.stages())
    labels = pd.read_csv(workbook.labels("full").folder / "labels.csv", dtype=str)
    mapped = pd.read_parquet(workbook.explorer.folder / "codes.parquet")
    for rows in (labels, mapped):
        assert list(rows["description"]) == list(map(system.title, rows["code"]))
    assert set(mapped["chapter"]) <= set(system.chapters)
    for page in (report_page.write(workbook), workbook.explorer.folder / "explorer.html"):
        assert system.name in page.read_text(encoding="utf-8")
    for path in ("results/tables.md", "results/table.md", "coder/README.md"):
        text = (workbook.params.out / path).read_text(encoding="utf-8")
        assert system.name in text and "ICD-10-CM" not in text


@pytest.mark.slow
def test_a_checkpoint_and_a_coder_carry_their_system(finished, tmp_path):
    workbook, system = finished
    model = NoteContrast.load(
        shutil.copytree(workbook.notecontrast_8k_icd.folder, tmp_path / "m"), report=silent
    )
    coder = NoteCoder.load(shutil.copytree(workbook.coder.folder, tmp_path / "c"))
    assert model.model.codes.vocabulary.system.titles == system.titles
    answers = coder.code("Found a flat tyre after a stroke.", top=3)
    assert [(each.system, each.description) for each in answers] == [
        (system.key, system.title(each.code)) for each in answers
    ]


@pytest.mark.slow
def test_a_code_that_training_never_saw_has_a_vector_that_says_how_it_was_made(finished):
    workbook, system = finished
    model, from_names = (
        NoteContrast.load(workbook.notecontrast_8k.folder, report=silent),
        system.key == "faults",
    )
    seen, unseen = ("2.a", NEVER_BILLED) if from_names else ("I64", "A00.0")
    found = model.embed_codes([seen, unseen, "nonsense"])
    assert list(found["made_from"]) == ["code", "name" if from_names else "description", None]
    of_title = model.embed_notes([system.title(unseen)])["vector"][0]
    assert np.allclose(found["vector"][1], of_title, atol=1e-6) != from_names
    history = pd.DataFrame({"patient_id": "p", "encounter_id": "e", "code": [seen, unseen]})
    [patient] = model.embed_patients(history).itertuples()
    assert (patient.codes_given, patient.codes_used) == (2, 2 if from_names else 1)


@pytest.mark.slow
def test_the_cloze_on_gold_pairs_is_not_called_model_labelled(finished):
    [cloze] = finished[0].of_kind("cloze")
    assert "model_labelled" not in json.loads((cloze.folder / "manifest.json").read_text())
    assert cloze.facts["examples"] == finished[0].labels("full").facts["train_notes"]


def test_codes_made_from_their_names_learn_which_come_together():
    torch.manual_seed(0)
    vocabulary = Vocabulary(CODES)
    encoder = CodeEncoder.fresh(vocabulary, CODE_SIZE, F.normalize(torch.randn(24, 32)))
    threes = [vocabulary.encounter(CODES[start : start + 3]) for start in range(0, 24, 3)]
    objective = MaskedLM(encoder, threes * 4, 0.2, 999)
    loop.fit(objective, schedule(120, 32, 5e-3), 0)
    assert objective.evaluate()["perplexity"] < 3.3  # with a tied decoder it is 4.3, and counts alone give 24
