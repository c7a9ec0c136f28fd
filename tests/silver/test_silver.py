"""A small run with silver pairs, in this process, on simulated files in which half the stays have no code."""

import shutil
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from conftest import brief_calibrator, run_in_process

from nclib import NoteContrast
from nclib.coder import reading
from nclib.data import cohort, shards
from nclib.data.sequences import Icd9Mapping
from nclib.embed import export
from nclib.intake import gem
from nclib.models import checkpoints
from nclib.params import profiles
from nclib.report import caveats, report_page
from nclib.run import estimates, jobs, runner
from nclib.silver.pairs import SilverPairs
from nclib.simulate import simulated
from nclib.workbook import Workbook

MAPPING = Icd9Mapping(keeps_retired=False)
SETTINGS = [
    *["seeds=[7]", "tasks=top50", "note_lm.max_length=256", "contrastive_8k.max_length=256"],
    *["silver={enabled: true, threshold: 0.05, notes: 20}", "teacher={steps: 2, batch_size: 4, notes: 8}"],
    *["contrastive_4k.sentences=6", "contrastive_8k.sentences=0", "code_encoder.ancestors=true"],
    "cloze={steps: 2, batch_size: 2, sentences: 4, slots: 4, evaluations: 1, dev_notes: 4}",
    "finetune.models=notelm_4k,backbone_cloze,notecontrast_8k_cloze",
    *["span_finetune.models=[]", "aligned_space.models=backbone,notecontrast_8k", "probes.notes=10"],
]


def run(source, out, until="99"):
    with (
        brief_calibrator(),
        patch("nclib.evaluation.alignment.maps", lambda a, b, *_: (a[:, :2], b[:, :2], 0)),
        patch("nclib.report.figures.save"),
    ):
        return run_in_process(
            "smoke", out, "data.format=mimic3", f"data.path={source}", *SETTINGS, until=until
        )


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    simulated.write(folder := tmp_path_factory.mktemp("source"), 70, seed=0)
    for name in ("DIAGNOSES_ICD.csv.gz", "PROCEDURES_ICD.csv.gz"):
        codes = pd.read_csv(folder / name, dtype=str)
        codes[codes["HADM_ID"].astype(int) % 2 == 0].to_csv(folder / name, index=False)
    return folder


@pytest.fixture(scope="module")
def workbook(source, tmp_path_factory):
    return run(source, tmp_path_factory.mktemp("silver"))


def planned(tmp_path, *settings):
    return Workbook(profiles.load("smoke", [*SETTINGS, *settings], tmp_path))


@pytest.mark.slow
def test_only_training_patients_get_silver_codes_and_coded_notes_keep_their_gold(workbook):
    pairs, tables = SilverPairs.read(workbook.silver_pairs.require()), workbook.data.folder
    codes = pairs.codes.merge(cohort.read(tables, "notes")).merge(cohort.read(tables, "splits"))
    assert set(codes["split"]) == {"train"} and codes.groupby("is_gold")["row"].nunique().max() == 20
    assert codes.loc[~codes["is_gold"], "probability"].between(0.05, 1).all() and not codes["is_gold"].all()
    billed = cohort.read(tables, "codes").assign(label=lambda rows: rows["system"] + ":" + rows["code"])
    ours = codes[codes["is_gold"]].groupby("encounter_id")["label"].agg(set)
    assert ours.equals(billed.groupby("encounter_id")["label"].agg(set)[ours.index])
    assert all(
        tuple(row.icd10) in (gem.alternatives(row.label, MAPPING) or [()]) for row in codes.itertuples()
    )


@pytest.mark.slow
def test_every_code_has_a_sentence_and_every_sentence_is_of_its_note(workbook):
    pairs, tokens = SilverPairs.read(workbook.silver_pairs.folder), shards.Shards.open(workbook.tokens.folder)
    held = pairs.sentences.explode("labels")
    assert set(zip(held["row"], held["labels"], strict=True)) == set(
        pairs.codes.set_index(["row", "label"]).index
    )
    for sentence in pairs.sentences.itertuples():
        assert sentence.token_ids.astype(np.int64).tobytes() in tokens.token_ids(sentence.row).tobytes()


@pytest.mark.slow
def test_other_test_notes_and_labels_change_no_silver_pair(workbook, source, tmp_path):
    source, splits = shutil.copytree(source, tmp_path / "source"), cohort.read(workbook.data.folder, "splits")
    for name, column, value in [("DIAGNOSES_ICD", "ICD9_CODE", "0010"), ("NOTEEVENTS", "TEXT", "Cholera.")]:
        rows = pd.read_csv(source / f"{name}.csv.gz", dtype=str)
        in_test = rows.index[rows["SUBJECT_ID"].isin(splits.query("split == 'test'")["patient_id"])][::2]
        rows.loc[in_test, column] = value if column == "ICD9_CODE" else rows.loc[in_test, column] + value
        rows.to_csv(source / f"{name}.csv.gz", index=False)
    other = run(source, tmp_path / "out", until="01")  # which takes in 01b
    assert other.data.manifest["digest"] != workbook.data.manifest["digest"]
    assert other.silver_pairs.manifest["digest"] == workbook.silver_pairs.manifest["digest"]


@pytest.mark.slow
def test_the_pairs_reach_the_code_encoder_the_contrastive_stages_and_the_head(workbook, source, tmp_path):
    plain = run_in_process(
        "smoke",
        tmp_path,
        "data.format=mimic3",
        f"data.path={source}",
        *SETTINGS[:4],
        "note_lm.steps=0",
        until="04",
    )
    for name in ("code_encoder", "notecontrast_4k", "notecontrast_8k"):
        assert workbook.stage(name).facts["examples"] > plain.stage(name).facts["examples"]
    [stage] = [each for each in workbook.of_kind("cloze") if each.model.name == "notecontrast_8k_cloze"]
    cloze = checkpoints.load(stage.folder, "notecontrast_8k_cloze")
    tuned = checkpoints.load(
        workbook.params.out / "top50/notecontrast_8k_cloze/seed_7", "notecontrast_8k_cloze"
    )
    assert 0 < (cloze.linear.weight - tuned.linear.weight).abs().max() < 1e-3


@pytest.mark.slow
def test_no_head_scores_are_a_labels_best_cosine_with_a_sentence(workbook):
    model, folder = NoteContrast.load(workbook.notecontrast_8k.folder), workbook.params.out / "top50"
    scores = pd.read_parquet(folder / "notecontrast_8k_no_head/seed_7/scores_dev.parquet")
    label = next(label for label in scores if len(gem.alternatives(label, MAPPING)) == 1)
    code = model.embed_codes(gem.alternatives(label, MAPPING)[0])["vector"][0]
    text = cohort.texts(workbook.data.folder, scores.index[:1]).item()
    sentences = np.stack(model.embed_notes(reading.sentences(text))["vector"])
    assert scores[label].iloc[0] == pytest.approx((sentences @ code).max(), abs=1e-4)


@pytest.mark.slow
def test_models_that_trained_on_the_pairs_say_so_wherever_they_show(workbook, tmp_path):
    listed = "not in the paper: Plain backbone, cloze; NoteContrast 8k, cloze; NoteContrast 8k, no head. "
    tables = (workbook.results.folder / "tables.md").read_text()
    assert listed in tables and listed in (workbook.results.folder / "table.md").read_text()
    assert "silver notes of held out patients" in tables and "calibrated on dev" in tables
    assert (
        "model-labelled"
        in report_page.write(workbook).read_text().partition("</h1>")[0].rpartition("<h1>")[2]
    )
    rows = pd.read_csv(workbook.results.folder / "metrics.csv").set_index(
        ["task", "model", "split", "metric"]
    )
    baseline = rows.loc[("retrieval", "backbone", "test", "recall_at_10"), "value"]
    assert "circular" in caveats.figure_2(workbook) and f"has {baseline:.2f}" in caveats.figure_2(workbook)
    for stage, says in ((workbook.notecontrast_8k_icd, True), (workbook.notelm_4k, False)):
        NoteContrast.load(stage.folder, report=(lines := []).append)
        export.write(stage.folder, tmp_path / stage.name)
        assert ("model-labelled" in str(lines)) == says
        assert ("model-labelled" in (tmp_path / stage.name / "README.md").read_text()) == says


def test_jobs_come_after_those_that_they_need_and_until_follows_that_order(tmp_path):
    workbook = planned(tmp_path, "tasks=top50,rare50,full", "rerank.models=notelm_4k_cloze")
    plan = jobs.plan(workbook)
    for place, job in enumerate(plan.values()):
        assert set(jobs.needs(job)) <= set(list(plan)[:place])
    assert [job.name.partition("_")[0] for job in runner._up_to(list(plan.values()), "02")] == [
        "00",
        "01",
        "01b",
        "02",
    ]
    clozes = workbook.of_kind("cloze")
    assert clozes and estimates.table(workbook, clozes)["tokens"].gt(0).tolist() == [True for _ in clozes]


def test_without_silver_its_keys_change_no_stage(tmp_path):
    off = ["silver.enabled=false", "finetune.models=notelm_4k", "aligned_space.models=[]"]
    one, other = (
        planned(tmp_path, *off),
        planned(tmp_path, *off, "contrastive_4k.sentences=9", "teacher.steps=9"),
    )
    assert [stage.settings for stage in one.stages()] == [stage.settings for stage in other.stages()]
    assert not any(stage.is_model_labelled for stage in one.stages())
    clozes = planned(tmp_path, "silver.enabled=false").of_kind("cloze")
    assert clozes and not any(stage.is_model_labelled for stage in clozes)
