"""Every notebook on the smoke profile, through the real command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import browser
import nbformat
import numpy as np
import pandas as pd
import pytest
from conftest import run_cells, run_in_process
from scipy.special import expit
from test_protocol import CANARY, plant_canary, shown

from nclib.cli import main
from nclib.coder.note_coder import NoteCoder
from nclib.data import cohort, shards
from nclib.evaluation.rankings import Ranking
from nclib.intake import scoring
from nclib.models import checkpoints
from nclib.objectives import multilabel
from nclib.params import profiles
from nclib.run import jobs
from nclib.simulate import simulated
from nclib.workbook import Workbook
from nclib.workbook.prepared import read_tasks

pytestmark = pytest.mark.slow

NOTEBOOKS = sorted((profiles.BUNDLE / "notebooks").glob("*.ipynb"))
HOW_TOS = sorted((profiles.BUNDLE / "notebooks" / "how_to").glob("*.ipynb"))
OPTIONAL = [
    "01b_silver_pairs",
    "05b_names",
    "06b_cloze",
    "07b_aligned_space",
]  # other tests run them for real
BIN = Path(sys.executable).parent
MODELS = ["notelm_4k", "notecontrast_4k", "notecontrast_8k", "notecontrast_8k_icd"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The smoke profile's cohort as files that are not marked open, with a canary in every note."""
    folder = tmp_path_factory.mktemp("source")
    simulated.write(folder, 90, seed=0)
    plant_canary(folder / "NOTEEVENTS.csv.gz")
    return folder


def options(source):
    return ["--set", "data.format=mimic3", "--set", f"data.path={source}", "--set", "embeddings.codes=20"]


@pytest.fixture(scope="module")
def smoke(tmp_path_factory, source):
    """The output folder, and each line printed with whether the run had finished by then."""
    out = tmp_path_factory.mktemp("smoke") / "it's a {folder} [1] $HOME"
    command = [BIN / "notecontrast", "run", "smoke", *options(source), "--out", out]
    # UMAP takes minutes to compile, and seconds to map 40 points without.
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as process:
        lines = [(line, (out / "results" / "manifest.json").exists()) for line in process.stdout]
    assert process.returncode == 0
    return out, lines


def manifests(out):
    return {path.parent.relative_to(out).as_posix(): path.read_text() for path in out.rglob("manifest.json")}


@pytest.mark.parametrize("path", NOTEBOOKS + HOW_TOS, ids=lambda path: path.stem)
def test_a_notebook_takes_a_params_file_and_little_else(path):
    cells = nbformat.read(path, 4).cells
    [parameters] = [cell for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    names = [line.split(" = ")[0] for line in parameters.source.splitlines()]
    assert names == (["params_path", "seed"] if path.stem in jobs.PER_SEED else ["params_path"])
    assert not any(cell.get("outputs") for cell in cells)


def test_every_notebook_ran_and_drew_something_without_warnings(smoke):
    out, _ = smoke
    plan = jobs.plan(Workbook.open(out / "params.yaml")).values()
    assert {job.notebook for job in plan} == {path.stem for path in NOTEBOOKS} - set(OPTIONAL)
    for job in plan:
        outputs = [
            output for cell in nbformat.read(job.executed, 4).cells for output in cell.get("outputs", [])
        ]
        assert job.done and any("image/png" in output.get("data", {}) for output in outputs), job.name
        assert not [output.text for output in outputs if output.get("name") == "stderr"], job.name


@pytest.mark.parametrize("notebook", OPTIONAL)
def test_an_optional_notebook_shows_its_example_and_makes_nothing_in_a_run_without_it(smoke, notebook):
    before = manifests(smoke[0])
    run_cells(notebook, params_path=smoke[0] / "params.yaml")
    assert manifests(smoke[0]) == before


def test_progress_shows_while_the_run_goes_on(smoke):
    out, lines = smoke
    assert any("code_encoder: step 1/6" in line and not finished for line, finished in lines)
    assert len(lines) < 6 * len(manifests(out))


def test_metrics_have_one_row_for_each_combination(smoke):
    out, _ = smoke
    metrics = pd.read_csv(out / "results" / "metrics.csv")
    assert list(metrics.columns) == ["task", "model", "seed", "split", "metric", "value"]
    span = ["notecontrast_8k_icd_span_untrained", "notecontrast_8k_icd_span"]
    assert metrics.groupby("task")["model"].unique().map(list).to_dict() == {
        "top50": [*MODELS, *span, "tfidf"],
        "rare50": [MODELS[-1], f"{MODELS[-1]}_from_top50", "label_attention", "tfidf"],
        "full": [MODELS[-1], f"{MODELS[-1]}_mixed", "label_attention", "tfidf", "first_stage"],
        "retrieval": MODELS[1:],
    }
    for task, rows in metrics.groupby("task"):
        assert set(rows.groupby(["model", "seed"]).size()) == {2 * rows["metric"].nunique()}, task
    seeds = metrics.query("task != 'retrieval' and model != 'first_stage'").groupby(["task", "model"])["seed"]
    assert set(seeds.nunique()) == {2}
    assert not metrics.duplicated(list(metrics.columns[:5])).any()
    assert metrics["value"].between(0, 1).all()
    by_seed = metrics.query("model == 'notelm_4k' and metric == 'micro_auc' and split == 'dev'")
    assert by_seed["value"].nunique() == 2


def test_the_table_says_how_many_labels_have_no_auc(smoke):
    workbook = Workbook.open(smoke[0] / "params.yaml")
    codes = cohort.read(workbook.data.folder, "codes").merge(cohort.read(workbook.data.folder, "splits"))
    in_test = {f"{row.system}:{row.code}" for row in codes[codes["split"] == "test"].itertuples()}
    absent = len(set(pd.read_csv(workbook.labels("top50").folder / "labels.csv")["label"]) - in_test)
    assert (
        absent and f"left out of macro AUC: {absent}." in (workbook.results.folder / "table.md").read_text()
    )


def test_the_8k_model_is_the_stretched_one(smoke):
    lengths = [
        checkpoints.note_encoder(checkpoints.load(smoke[0] / name, name)).max_length for name in MODELS
    ]
    assert lengths == [1024, 1024, 2048, 2048]


@pytest.mark.parametrize("name", ["notelm_4k", "notecontrast_8k_icd_span"])
def test_the_saved_scores_are_those_of_the_saved_checkpoint(smoke, name):
    out, _ = smoke
    folder = out / "top50" / name / "seed_7"
    model, saved = checkpoints.load(folder, name), pd.read_parquet(folder / "scores_dev.parquet")
    text = cohort.read(out / "data", "notes").set_index("note_id")["text"]
    notes = [model.encoder.tokenize(text[note]) for note in saved.index]
    np.testing.assert_allclose(multilabel.predict(model, notes, 500), saved, atol=1e-4)
    assert checkpoints.read_record(folder, name)["labels"] == list(saved.columns)


def test_the_saved_ranking_is_the_saved_rerankers_on_the_retrievers_candidates(smoke):
    book = Workbook.open(smoke[0] / "params.yaml")
    index = shards.Shards.open(book.tokens.folder).index
    task = read_tasks(book.data.folder, index, book.params, ["full"])["full"]
    ours, other = book.of_kind("rerank")
    candidates, saved = (Ranking.read(stage.folder, task, "test") for stage in (book.candidates, ours))
    np.testing.assert_array_equal(np.sort(saved.places), np.sort(candidates.places))
    assert saved.labels.equals(candidates.labels) and (saved.scores[:, :-1] >= saved.scores[:, 1:]).all()

    def scores_from(stage):
        """Always under our seed, which shuffles the candidates into their prompts."""
        model = checkpoints.load(stage.folder, stage.model.name)
        texts = cohort.texts(book.data.folder, task.notes["test"]["note_id"])
        notes, names = [model.encoder.tokenize(text) for text in texts], candidates.descriptions(task)
        hits = candidates.hits(task.positives["test"])
        objective = multilabel.Reranking(model, notes, candidates.places, names, hits, 500, ours.seed)
        return candidates.rescored(objective.predict()).scores

    np.testing.assert_allclose(scores_from(ours), saved.scores_of(candidates), atol=1e-4)
    assert not np.allclose(scores_from(other), saved.scores_of(candidates), atol=1e-2)


def test_map_equals_what_score_gives_for_the_exported_rankings(smoke):
    out, _ = smoke
    rows = pd.read_csv(out / "results" / "metrics.csv").query("task == 'full' and split == 'test'")
    maps = rows[rows["metric"] == "map"].groupby("model")["value"].first()
    folder = out / "full" / "rankings"
    scored = {
        model: scoring.score_files(folder / "gold.tsv", folder / f"{model}.tsv")["map"]
        for model in maps.index
    }
    assert scored == pytest.approx(maps.to_dict(), abs=1e-12) and "first_stage" in scored


def test_the_coder_of_open_data_gives_the_ranking_that_the_results_scored(smoke, tmp_path):
    out = shutil.copytree(smoke[0], tmp_path / "opened")
    profiles.save(profiles.load(out / "params.yaml", ["data.open=true"]), out / "params.yaml")
    run_cells("10_code_notes", params_path=out / "params.yaml")
    coder = NoteCoder.load(shutil.copytree(out / "coder", tmp_path / "moved"))
    stored = pd.read_parquet(out / "full" / "first_stage" / "ranking_test.parquet")
    assert not coder.reranker  # two steps of training cannot have earned its place
    for note_id, rows in list(stored.groupby("note_id"))[:5]:
        codes = coder.code(cohort.texts(out / "data", [note_id], lines=True).item(), top=10)
        assert [f"{code.system}:{code.code}" for code in codes] == rows["label"].tolist()
        np.testing.assert_allclose([code.score for code in codes], expit(rows["score"]), atol=1e-5)
    card = (out / "coder" / "README.md").read_text()
    assert all(words in card for words in ("simulated", "research tool", "restrictions", "map_unseen"))


def test_the_run_ends_with_a_report_that_has_no_path_and_works_offline(smoke, source):
    out, lines = smoke
    assert lines[-1][0] == f"Report: {out / 'report.html'}\n"
    html = (out / "report.html").read_text()
    assert str(source) not in html and str(out.parent) not in html
    with browser.opened((out / "report.html").as_uri()) as page:
        browser.settled(page)
        assert page.locator("section > h2").count() and "simulated" in page.inner_text("h1")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [
            True
        ] * html.count("<img ")
        assert page.locator("img").count()
        assert all(
            words in page.text_content("body") for words in ("Table 3.", "No leak", "notecontrast-workbook")
        )


def test_rare50_from_top50_starts_with_that_checkpoints_head(smoke):
    def head(task, name, seed):
        return checkpoints.load(smoke[0] / task / name / f"seed_{seed}", name).linear.weight.detach()

    moved = head("rare50", f"{MODELS[-1]}_from_top50", 7)
    assert (moved - head("top50", MODELS[-1], 7)).abs().max() < 1e-3
    assert not moved.equal(head("rare50", MODELS[-1], 7))


def test_shards_hold_each_note_to_its_end(smoke):
    out, _ = smoke
    encoder = checkpoints.load(out / "notelm_4k", "notelm_4k")
    tokens, notes = shards.Shards.open(out / "tokens"), cohort.read(out / "data", "notes")
    assert (
        tokens.index["note_id"].tolist() == notes["note_id"].tolist() and tokens.index["length"].max() > 4096
    )
    assert all(
        tokens.token_ids(row).tolist() == encoder.token_ids(text) for row, text in enumerate(notes["text"])
    )


def test_note_text_is_in_no_executed_notebook_log_or_result(smoke):
    out, lines = smoke
    assert cohort.read(out / "data", "notes")["text"].str.lower().str.contains(CANARY).all()
    assert CANARY not in shown(out) + str(lines).lower() and "leakage audit" in shown(out / "notebooks")


def test_figure_2_keeps_its_coordinates(smoke):
    points = pd.read_parquet(smoke[0] / "embeddings" / "coordinates.parquet")
    billed = cohort.read(smoke[0] / "data", "codes").explode("icd10")
    patients = billed.groupby("icd10")["patient_id"].nunique()
    common = patients.index[patients >= 11].tolist()
    assert points.groupby(["model", "side"])["code"].agg(list).tolist() == [common] * 6
    assert np.isfinite(points[["x", "y"]]).all(axis=None)


def test_a_second_run_skips_everything(smoke, capsys):
    out, _ = smoke
    before = manifests(out)
    assert main(["run", str(out / "params.yaml")]) == 0
    assert "to run" not in capsys.readouterr().out and manifests(out) == before


def test_a_notebook_runs_alone_and_does_not_train_a_finished_stage(smoke, tmp_path):
    out, _ = smoke
    before = manifests(out)
    notebook = profiles.BUNDLE / "notebooks" / "07_finetune.ipynb"
    parameters = ["-p", "params_path", out / "params.yaml", "-p", "seed", "11"]
    subprocess.run([BIN / "papermill", notebook, tmp_path / "out.ipynb", *parameters], check=True)
    assert manifests(out) == before and "image/png" in (tmp_path / "out.ipynb").read_text()


def test_a_changed_param_reruns_what_it_touches_in_a_moved_folder(smoke, source, tmp_path):
    out = shutil.copytree(smoke[0], tmp_path / "moved")
    before = manifests(out)
    changes = ["--set", "span_finetune.steps=3", "--set", "seeds=[7]", "--set", "tasks=top50"]
    assert main(["run", "smoke", "--out", str(out), *options(source), *changes]) == 0
    after = manifests(out)
    changed = {name for name in before if after[name] != before[name]}
    assert {name: after[f".replaced/{name}"] for name in changed}.items() <= before.items()
    assert changed == {"top50/notecontrast_8k_icd_span/seed_7", "results", "errors"}


def test_other_test_labels_change_no_weight(smoke, source, tmp_path, monkeypatch):
    """Run everything again on a source whose test patients have swapped codes."""
    out, _ = smoke
    source = shutil.copytree(source, tmp_path / "source")
    splits = cohort.read(out / "data", "splits")
    diagnoses = pd.read_csv(source / "DIAGNOSES_ICD.csv.gz", dtype=str)
    in_test = diagnoses["SUBJECT_ID"].isin(splits.loc[splits["split"] == "test", "patient_id"])
    diagnoses.loc[in_test, "ICD9_CODE"] = diagnoses.loc[in_test, "ICD9_CODE"].to_numpy()[::-1]
    diagnoses.loc[diagnoses.index[in_test][::5], "ICD9_CODE"] = "0010"  # and one that nobody had
    diagnoses.to_csv(source / "DIAGNOSES_ICD.csv.gz", index=False)

    other = tmp_path / "out"
    monkeypatch.setattr(
        "nclib.evaluation.alignment.maps", lambda a, b, *_: (a[:, :2], b[:, :2], 0)
    )  # no UMAP
    changes = "data.format=mimic3", f"data.path={source}", "seeds=[7]"
    workbook = run_in_process("smoke", other, *changes)
    assert all(stage.done for stage in workbook.stages())

    ours, theirs = ({name: json.loads(text) for name, text in manifests(one).items()} for one in (out, other))
    for name in ["code_encoder", *MODELS, "full/matcher"]:
        assert ours[name]["digest"] == theirs[name]["digest"], name
    scorers = [name for name in theirs if "/seed_" in name or name == "full/first_stage"]
    assert {name.partition("/")[0] for name in scorers} == {"top50", "rare50", "full"}
    for name in scorers:
        for fact in ("threshold", "kept_step", "mix"):
            assert ours[name]["facts"].get(fact) == theirs[name]["facts"].get(fact), name
        for path in (out / name).glob("*.safetensors"):
            assert path.read_bytes() == (other / name / path.name).read_bytes(), name
    assert ours["results"]["digest"] != theirs["results"]["digest"]


@pytest.mark.parametrize(
    "stage", ["top50/notecontrast_8k_icd_span", "rare50/label_attention", "full/notecontrast_8k_icd"]
)
def test_a_finetuned_model_gives_new_notes_its_stored_scores_at_its_threshold(smoke, stage, tmp_path, capsys):
    folder = smoke[0] / stage / "seed_7"
    is_full = stage.startswith("full")
    stored = pd.read_parquet(folder / ("ranking_test.parquet" if is_full else "scores_test.parquet"))
    ids = stored["note_id"].unique()[:3] if is_full else stored.index[:3]
    texts = cohort.texts(smoke[0] / "data", ids, lines=True)
    texts.rename_axis("note_id").to_csv(tmp_path / "notes.csv")
    assert (
        main(["code", str(folder), str(tmp_path / "notes.csv"), "--json", *(["--top=10"] if is_full else [])])
        == 0
    )
    threshold = checkpoints.read_record(folder, None)["threshold"]
    for answer in map(json.loads, capsys.readouterr().out.splitlines()):
        given = {f"{code['system']}:{code['code']}": code["score"] for code in answer["codes"]}
        if is_full:  # its prompts group the candidates differently, and its scores differ a little
            assert set(given) == set(stored["label"][stored["note_id"] == answer["id"]])
        else:
            logits = stored.loc[answer["id"]]
            assert given == pytest.approx(expit(logits[logits >= threshold]).to_dict(), abs=1e-4)
        assert all(
            texts[answer["id"]][slice(*code["evidence"][0].values())].strip() for code in answer["codes"]
        )


def test_evaluate_gives_a_finetuned_model_its_own_row_of_the_results(smoke, capsys):
    out = smoke[0]
    assert (
        main(["evaluate", str(out / "rare50/label_attention/seed_7"), str(out / "params.yaml"), "--json"])
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    rows = pd.read_csv(out / "results/metrics.csv")
    rows = rows.query("task == 'rare50' and model == 'label_attention' and seed == 7 and split == 'test'")
    assert {name: found[name] for name in rows["metric"]} == pytest.approx(
        dict(rows[["metric", "value"]].to_numpy())
    )
    for folder, cause in [("notecontrast_8k", "has no labels"), ("top50/notelm_4k", "a model for each seed")]:
        assert main(["evaluate", str(out / folder), str(out / "params.yaml")]) == 1
        assert cause in capsys.readouterr().err
