"""What releases 0.3 and 0.4 stored still opens, and is still done.

Each zip in released/ is that release's own work on simulated data. 0.3's is its `smoke` run without the
explorer. 0.4's has a variant, the user's own code, silver pairs, a coder and a resume save.
"""

import shutil

import numpy as np
import pandas as pd
import pytest
import stored
from conftest import run_cells
from safetensors.numpy import load_file
from scipy.special import expit
from scipy.stats import norm

from nclib.cli import main
from nclib.coder.note_coder import NoteCoder
from nclib.coder.signals import COLUMNS
from nclib.data import cohort, shards
from nclib.models import checkpoints
from nclib.objectives import multilabel
from nclib.params import profiles
from nclib.run import jobs
from nclib.store.migrate import RENAMED
from nclib.store.runs import PROGRESS_LOG
from nclib.workbook import Workbook


@pytest.fixture
def of_0_3(tmp_path):
    shutil.unpack_archive(stored.RELEASED / "0.3.zip", tmp_path / "0.3")
    return Workbook.open(tmp_path / "0.3" / "params.yaml")  # which names another folder as `out`


@pytest.fixture
def of_0_4(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored.study_of_0_4(tmp_path)
    return Workbook.open("stored")


@pytest.fixture(params=["of_0_3", "of_0_4"])
def workbook(request):
    return request.getfixturevalue(request.param)


def test_all_that_0_3_trained_or_scored_is_done(of_0_3):
    # Its results miscounted wrong calls by group, and are made again from its scores, as is the coder's card.
    left = {stage.name for stage in of_0_3.stages() if not stage.done}
    assert left == {"results", "explorer", "coder", "probes", "errors", "next_visit"} and not of_0_3.notices()


def test_a_stage_whose_notebook_was_renamed_or_split_needs_no_job(of_0_3, of_0_4):
    moved = [job for run in (of_0_3, of_0_4) for job in jobs.plan(run).values() if job.notebook in RENAMED]
    assert {job.notebook for job in moved} == RENAMED.keys()
    assert all(stage.done and not stage.changed_code for job in moved for stage in job.stages)
    assert all(job.done for job in moved if job.out == of_0_4.params.out)


def test_a_checkpoint_with_one_other_byte_is_not_done(workbook):
    path = workbook.notelm_4k.folder / "model.safetensors"
    weights = bytearray(path.read_bytes())
    weights[-1] ^= 1
    path.write_bytes(weights)
    assert not workbook.notelm_4k.done and workbook.code_encoder.done


@pytest.mark.slow
def test_a_run_of_0_4_stays_done_gains_only_the_new_tables_and_nothing_in_it_is_marked(of_0_4, capsys):
    out = of_0_4.params.out
    before = {path: path.read_bytes() for path in out.rglob("manifest.json")}
    assert {stage.folder / "manifest.json" for stage in of_0_4.stages() if stage.done} == before.keys()
    assert main(["run", "stored"]) == 0
    added = {path.parent.name for path in out.rglob("manifest.json") if path not in before}
    assert added <= {"errors", "next_visit"} and capsys.readouterr()
    assert main(["run", "stored"]) == 0 and main(["run", str(out / "params.yaml"), "--dry-run"]) == 0
    printed = capsys.readouterr().out + (out / "report.html").read_text()
    assert "to run" not in printed and "older code" not in printed.lower() and not of_0_4.notices()
    assert before == {path: path.read_bytes() for path in before}


def test_every_stored_checkpoint_opens(workbook):
    folders = [stage.folder for stage in workbook.stages() if (stage.folder / "checkpoint.json").exists()]
    assert folders
    for folder in folders:
        assert checkpoints.load(folder, checkpoints.read_record(folder, None)["stage"])


def test_a_stored_prompt_model_gives_its_stored_scores_on_the_stored_notes(workbook):
    folder = workbook.params.out / "top50" / "notelm_4k" / "seed_7"
    model, scores = checkpoints.load(folder, "notelm_4k"), pd.read_parquet(folder / "scores_dev.parquet")
    tokens, text = shards.Shards.open(workbook.tokens.folder), cohort.read(workbook.data.folder, "notes")
    rows = pd.Index(tokens.index["note_id"]).get_indexer(scores.index)
    assert [tokens.token_ids(row).tolist() for row in rows] == list(
        map(model.encoder.token_ids, text["text"][rows])
    )
    notes = shards.Notes(tokens, rows, model.encoder)
    np.testing.assert_allclose(multilabel.predict(model, notes, 500), scores, atol=1e-5)


def assert_coder_gives_stored_ranking(workbook, notes):
    ranking = pd.read_parquet(workbook.candidates.folder / "ranking_test.parquet")
    coder = NoteCoder.load(workbook.coder.folder)
    for note_id, rows in list(ranking.groupby("note_id"))[:notes]:
        codes = coder.code(cohort.texts(workbook.data.folder, [note_id], lines=True).item(), top=10)
        found = {f"{code.system}:{code.code}": code.score for code in codes}
        assert found == pytest.approx(dict(zip(rows["label"], expit(rows["score"]), strict=True)), abs=1e-3)


def test_the_coder_of_0_4_gives_its_stored_ranking(of_0_4):
    assert_coder_gives_stored_ranking(of_0_4, notes=3)


def test_the_coder_of_0_3_has_its_stored_weights(of_0_3):
    """The rules that read a note have been corrected since, so only its weights can be compared."""
    coder, folder = NoteCoder.load(of_0_3.coder.folder), of_0_3.coder.folder
    old = load_file(folder / "mixer.safetensors")
    signals = np.random.default_rng(0).normal(size=(5, len(COLUMNS))).astype(np.float32)
    scaled = (signals[:, : len(old["centre"])] - old["centre"]) * old["factor"]
    hidden = scaled @ old["hidden.weight"].T + old["hidden.bias"]
    correction = (hidden * norm.cdf(hidden)) @ old["out.weight"].T + scaled @ old["direct.weight"].T
    by_hand = signals[:, 0] / 2 + correction[:, 0] + old["direct.bias"]
    np.testing.assert_allclose(coder.calibrator.logits(signals), by_hand, atol=1e-4)
    assert coder.code("Known hypertension and atrial fibrillation.", top=3)


def test_a_save_of_0_4_resumes_to_the_weights_of_an_unbroken_training(of_0_4, tmp_path):
    out, folder = of_0_4.params.out, "top50/notelm_4k/seed_11"
    unbroken = shutil.copytree(out, tmp_path / "unbroken")
    shutil.rmtree(unbroken / folder)
    for each in (out, unbroken):
        params = profiles.load(each / "params.yaml", ["tasks=top50", "finetune.models=notelm_4k"])
        profiles.save(params, each / "params.yaml")
        run_cells("07_finetune", params_path=each / "params.yaml", seed=11)
    assert "seed 11: resumed at step 2/4" in (of_0_4.params.out / PROGRESS_LOG).read_text()
    ours, theirs = (load_file(each / folder / "model.safetensors") for each in (out, unbroken))
    for name in theirs:  # the first steps were taken on another CPU
        np.testing.assert_allclose(ours[name], theirs[name], atol=2e-5)
    [resumed] = Workbook.open(out / "params.yaml", seed=11).make("finetune", pytest.fail)
    assert resumed.done and not resumed.changed_code


def made_later(stage):
    path = stage.folder / "manifest.json"
    path.write_text(path.read_text().replace('"finished": "2', '"finished": "3'))


def test_an_input_that_a_release_did_not_record_is_not_taken_for_one_that_was_made_later(of_0_3):
    [tfidf] = [stage for stage in of_0_3.of_kind("tfidf") if stage.task == "full"]
    labels = of_0_3.labels("top50")
    assert tfidf.done
    made_later(of_0_3.tokens)
    assert labels.done and of_0_3.notelm_4k.done and not tfidf.done
    made_later(of_0_3.data)
    assert of_0_3.tokens.done and not labels.done
