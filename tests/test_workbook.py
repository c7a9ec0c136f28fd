import json
import shutil

import pytest

from nclib import jobs, profiles
from nclib.errors import UserError
from nclib.sources import simulated
from nclib.workbook import Workbook

MODELS = {"notelm_4k", "notecontrast_4k", "notecontrast_8k", "notecontrast_8k_icd"}
SPAN = "notecontrast_8k_icd_span"


def workbook(out, *settings):
    return Workbook(profiles.load("smoke", ["seeds=[7]", *settings], out))


def finish(stage, content="weights"):
    (stage.start() / "output").write_text(content)
    stage.finish()


def finish_all(book):
    for stage in book.stages():
        finish(stage)


def left(book):
    return {stage.title for stage in book.stages() if not stage.done}


def for_seed(names, seed=7):
    return {f"{name}, seed {seed}" for name in names}


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("compute.token_budget=99", set()),
        ("data.open=false", set()),
        ("finetune.models=[notelm_4k]", {"results"}),
        ("embeddings.codes=30", {"embeddings"}),
        ("finetune.steps=9", for_seed(MODELS) | {"results"}),
        ("span_finetune.steps=9", for_seed([SPAN]) | {"results"}),
        ("seeds=[7, 8]", for_seed([*MODELS, SPAN, SPAN + "_untrained", "tfidf"], 8) | {"results"}),
        (
            "descriptions.steps=9",
            for_seed(["notecontrast_8k_icd", SPAN, SPAN + "_untrained"])
            | {"notecontrast_8k_icd", "results", "embeddings"},
        ),
    ],
)
def test_a_changed_param_reopens_just_what_it_touches(tmp_path, setting, expected):
    finish_all(workbook(tmp_path))
    assert left(workbook(tmp_path, setting)) == expected


def test_the_two_encoders_do_not_reopen_each_other(tmp_path):
    finish_all(workbook(tmp_path))
    assert workbook(tmp_path, "backbone.name=other").code_encoder.done
    assert not workbook(tmp_path, "backbone.attention=dense").notelm_4k.done
    assert workbook(tmp_path, "code_encoder.steps=9").notelm_4k.done


def test_a_stage_run_again_reopens_later_ones_only_if_its_output_changed(tmp_path):
    book = workbook(tmp_path)
    finish_all(book)
    finish(book.notecontrast_8k)
    assert not left(book)
    finish(book.notecontrast_8k, "other weights")
    assert book.notecontrast_8k.done and not book.notecontrast_8k_icd.done and not book.results.done


def test_source_files_count_by_contents_not_by_place(tmp_path):
    def book(folder):
        return workbook(tmp_path / "out", "data.format=mimic3", f"data.path={tmp_path / folder}")

    (tmp_path / "first").mkdir()
    simulated.write(tmp_path / "first", 20, seed=0)
    finish_all(book("first"))
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    assert not left(book("second"))
    simulated.write(tmp_path / "second", 20, seed=1)
    assert not book("second").data.done


def test_pitfall_28_a_stage_is_done_only_once_its_manifest_is_written(tmp_path):
    book = workbook(tmp_path)
    finish_all(book)
    book.notelm_4k.start()
    assert (book.notelm_4k.folder / "output").exists() and not book.notelm_4k.done
    with pytest.raises(UserError, match="notelm_4k is not done under these params: run 03_note_lm"):
        book.notecontrast_4k.start()


def test_a_newer_manifest_is_refused_and_not_overwritten(tmp_path):
    stage = workbook(tmp_path).data
    finish(stage)
    (stage.folder / "manifest.json").write_text(json.dumps(stage.manifest | {"format": 99}))
    with pytest.raises(UserError, match="upgrade"):
        left(workbook(tmp_path))


def test_each_seed_is_a_job_that_the_results_wait_for(tmp_path):
    plan = jobs.plan(workbook(tmp_path, "seeds=[1, 2]"))
    assert [job.seed for job in plan.values() if job.notebook == "07_finetune"] == [1, 2]
    assert jobs.needs(plan["08_results"]) == ["01_data", "07_finetune_seed_1", "07_finetune_seed_2"]
