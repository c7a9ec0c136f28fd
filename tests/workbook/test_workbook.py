import json
import shutil

import pytest

from nclib.errors import UserError
from nclib.params import profiles
from nclib.run import jobs
from nclib.simulate import simulated
from nclib.workbook import Workbook, finetuning, grids

MODELS = {"notelm_4k", "notecontrast_4k", "notecontrast_8k", "notecontrast_8k_icd"}
SPAN = "notecontrast_8k_icd_span"


def workbook(out, *settings):
    return Workbook(profiles.load("smoke", ["seeds=[7]", "tasks=top50", *settings], out))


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
        ("data.open=false", {"embeddings", "explorer", "errors"}),
        ("finetune.models=[notelm_4k]", {"results", "errors"}),
        ("embeddings.codes=30", {"embeddings", "explorer"}),
        ("finetune.steps=9", for_seed(MODELS) | {"results", "errors"}),
        ("span_finetune.steps=9", for_seed([SPAN]) | {"results", "errors"}),
        ("seeds=[7, 8]", for_seed([*MODELS, SPAN, SPAN + "_untrained", "tfidf"], 8) | {"results"}),
        (
            "descriptions.steps=9",
            for_seed(["notecontrast_8k_icd", SPAN, SPAN + "_untrained"])
            | {"notecontrast_8k_icd", "results", "errors", "embeddings", "explorer", "probes"},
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


def test_a_stage_is_done_only_once_its_manifest_is_written(tmp_path):
    book = workbook(tmp_path)
    finish_all(book)
    book.notelm_4k.start()
    assert (book.notelm_4k.home / "output").exists() and not book.notelm_4k.done
    with pytest.raises(UserError, match="notelm_4k is not done under these params: run 03_note_lm"):
        book.notecontrast_4k.start()


def test_a_newer_manifest_is_refused_and_not_overwritten(tmp_path):
    stage = workbook(tmp_path).data
    finish(stage)
    (stage.folder / "manifest.json").write_text(json.dumps(stage.manifest | {"format": 99}))
    with pytest.raises(UserError, match="upgrade"):
        left(workbook(tmp_path))


ALL = "tasks=top50,rare50,full"
ICD = "notecontrast_8k_icd"
RERANKED = for_seed([f"full/{ICD}", f"full/{ICD}_mixed"]) | {"full/rankings"}
GRID = "rerank.grid.learning_rate=1e-5,1e-4"


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("rerank.steps=9", RERANKED),
        ("retriever.denied=learn", RERANKED | {"full/first_stage"}),
        ("matching.rounds=1", RERANKED | {"full/first_stage", "full/matcher"}),
        ("ablations={plain: {start: backbone}}", {"full/ablations/plain"}),
        (
            "retriever.candidates=9",
            RERANKED | {"full/first_stage"} | for_seed(["full/tfidf", "full/label_attention"]),
        ),
        ("rare_finetune.from_top50=[]", set()),
        ("finetune.steps=9", for_seed([*MODELS, f"rare50/{ICD}_from_top50"])),
        (
            "task.rare_below=5",
            for_seed(f"rare50/{name}" for name in (ICD, f"{ICD}_from_top50", "label_attention", "tfidf"))
            | {"rare50/labels"},
        ),
    ],
)
def test_a_task_reopens_no_other(tmp_path, setting, expected):
    finish_all(workbook(tmp_path, ALL))
    assert left(workbook(tmp_path, ALL, setting)) - {"errors"} == expected | {"results", "coder"}


def test_more_tasks_leave_top50_done_and_no_stage_shares_a_title_or_a_folder(tmp_path):
    finish_all(workbook(tmp_path))
    book = workbook(tmp_path, ALL, GRID)
    assert all(title.startswith(("rare50/", "full/", "results", "errors", "coder")) for title in left(book))
    stages = list(workbook(tmp_path, ALL, GRID, "seeds=[7, 8]").stages())
    assert len({stage.title for stage in stages}) == len(stages)
    assert not any(a is not b and a.folder.is_relative_to(b.folder) for a in stages for b in stages)


def test_rare50_trains_the_top50_checkpoint_that_it_needs_and_does_not_report_it(tmp_path):
    book = workbook(tmp_path, "tasks=rare50")
    assert {"labels", f"{ICD}, seed 7"} < left(book) and "notelm_4k, seed 7" not in left(book)
    assert {stage.task for stage in book.results.needs if stage.notebook >= "07"} == {"rare50"}
    finish_all(book)
    assert not left(book)


def test_the_grid_runs_with_the_first_seed_alone_and_the_others_wait(tmp_path):
    plan = jobs.plan(
        workbook(tmp_path, "tasks=full", "seeds=[3, 1, 2]", GRID, "rerank.grid.weight_decay=0,0.1")
    )
    trials = {name: sum(stage.grid == "trial" for stage in job.stages) for name, job in plan.items()}
    assert [trials[f"07_finetune_seed_{seed}"] for seed in (3, 1, 2)] == [2 * 2, 0, 0]
    assert all(plan[f"07_finetune_seed_{seed}"].trains for seed in (1, 2))
    assert "07_finetune_seed_3" in jobs.needs(plan["07_finetune_seed_1"])


def test_a_wider_grid_with_the_same_winner_trains_only_its_new_points(tmp_path):
    def run(grid):
        book, ran = workbook(tmp_path, "tasks=full", "seeds=[7, 8]", grid), set()
        for stage in (stage for stage in book.stages() if not stage.done):
            if stage.trains:
                ran.add(stage.title)
            if stage.grid == "choice":
                stage.make(finetuning.complete, None, None, None)
            else:
                stage.start()
                stage.finish(dev_auc=1 - abs(stage.settings.get("learning_rate", 0) - 1e-4))
        [second] = [stage for stage in book.of_kind("rerank") if stage.seed == 8]
        return ran, grids.schedule(second).learning_rate

    assert run(GRID)[1] == 1e-4
    assert run(GRID + ",1e-3") == ({f"full/{ICD}/grid/lr_0.001_wd_0.01"}, 1e-4)
    assert run("rerank.grid.learning_rate=1e-5,1e-3") == ({f"full/{ICD}, seed 8"}, 1e-5)


def test_a_candidates_file_is_hashed_and_is_read_before_any_training(tmp_path):
    (path := tmp_path / "msmn.csv").write_text("hadm_id,code\n1,401.9\n")
    settings = ["tasks=full", f"retriever.candidates_path={path}"]
    finish_all(book := workbook(out := tmp_path / "out", *settings))
    assert book.candidates in jobs.plan(book)["01_data"].stages and "06_retriever" not in jobs.plan(book)
    path.write_text("hadm_id,code\n1,486\n")
    assert left(workbook(out, *settings)) == RERANKED | {"full/first_stage", "results", "errors"}
    path.write_text("ward,bed,code\n1,2,486\n")
    with pytest.raises(UserError, match="has no column ENCOUNTER_ID"):
        workbook(out, *settings)


def test_every_job_that_trains_waits_for_the_audit(tmp_path):
    book = workbook(tmp_path, ALL)
    plan = jobs.plan(book)

    def waits(name):
        return any(book.audit in plan[need].stages or waits(need) for need in jobs.needs(plan[name]))

    assert all(waits(name) for name, job in plan.items() if job.trains)


def test_each_seed_is_a_job_that_the_results_wait_for(tmp_path):
    plan = jobs.plan(workbook(tmp_path, "seeds=[1, 2]"))
    assert [job.seed for job in plan.values() if job.notebook == "07_finetune"] == [1, 2]
    per_seed = {f"{notebook}_seed_{seed}" for notebook in jobs.PER_SEED for seed in (1, 2)}
    assert per_seed <= set(jobs.needs(plan["08_results"]))


def test_tfidf_on_full_is_made_again_when_the_word_pieces_change(tmp_path):
    finish_all(book := workbook(tmp_path, ALL))
    finish(book.tokens, "other pieces")
    for stage in book.of_kind("labels"):  # the labels come out the same
        finish(stage)
    is_done = {stage.task: stage.done for stage in book.of_kind("tfidf")}
    assert is_done == {"top50": True, "rare50": True, "full": False}
