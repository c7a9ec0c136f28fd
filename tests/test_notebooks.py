"""Every notebook on the smoke profile, through the real command."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from conftest import run_in_process

from nclib import checkpoints, cohort, jobs, profiles, prompts, shards
from nclib.cli import main
from nclib.workbook import Workbook

NOTEBOOKS = sorted((profiles.BUNDLE / "notebooks").glob("*.ipynb"))
BIN = Path(sys.executable).parent
MODELS = ["notelm_4k", "notecontrast_4k", "notecontrast_8k", "notecontrast_8k_icd"]


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    """The output folder, and each line printed with whether the run had finished by then."""
    out = tmp_path_factory.mktemp("smoke") / "it's a {folder} [1] $HOME"
    command = [BIN / "notecontrast", "run", "smoke", "--set", "data.open=false", "--out", out]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = [(line, (out / "results" / "manifest.json").exists()) for line in process.stdout]
    assert process.returncode == 0
    return out, lines


def manifests(out):
    return {path.parent.relative_to(out).as_posix(): path.read_text() for path in out.rglob("manifest.json")}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_pitfall_27_a_notebook_takes_a_params_file_and_little_else(path):
    cells = nbformat.read(path, 4).cells
    [parameters] = [cell for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    names = [line.split(" = ")[0] for line in parameters.source.splitlines()]
    assert names == (["params_path", "seed"] if path.stem == jobs.PER_SEED else ["params_path"])
    assert not any(cell.get("outputs") for cell in cells)


def test_every_notebook_ran_and_drew_something_without_warnings(smoke):
    out, _ = smoke
    plan = jobs.plan(Workbook.open(out / "params.yaml")).values()
    assert {job.notebook for job in plan} == {path.stem for path in NOTEBOOKS} - {"11_speed"}
    for job in plan:
        outputs = [
            output for cell in nbformat.read(job.executed, 4).cells for output in cell.get("outputs", [])
        ]
        assert job.done and any("image/png" in output.get("data", {}) for output in outputs), job.name
        assert not [output.text for output in outputs if output.get("name") == "stderr"], job.name


def test_pitfall_30_progress_shows_while_the_run_goes_on(smoke):
    _, lines = smoke
    assert any("code_encoder: step 1/6" in line and not finished for line, finished in lines)
    assert len(lines) < 200


def test_metrics_have_one_row_for_each_combination(smoke):
    out, _ = smoke
    metrics = pd.read_csv(out / "results" / "metrics.csv")
    assert list(metrics.columns) == ["task", "model", "seed", "split", "metric", "value"]
    span = ["notecontrast_8k_icd_span_untrained", "notecontrast_8k_icd_span"]
    assert list(metrics["model"].unique()) == [*MODELS, *span, "tfidf"]
    assert len(metrics) == 7 * 2 * 2 * 12 and not metrics.duplicated(list(metrics.columns[:5])).any()
    assert metrics["value"].between(0, 1).all()
    by_seed = metrics.query("model == 'notelm_4k' and metric == 'micro_auc' and split == 'dev'")
    assert by_seed["value"].nunique() == 2


def test_pitfall_14_the_table_says_how_many_labels_have_no_auc(smoke):
    workbook = Workbook.open(smoke[0] / "params.yaml")
    codes = cohort.read(workbook.data.folder, "codes").merge(cohort.read(workbook.data.folder, "splits"))
    in_test = {f"{row.system}:{row.code}" for row in codes[codes["split"] == "test"].itertuples()}
    absent = len(set(pd.read_csv(workbook.labels.folder / "labels.csv")["label"]) - in_test)
    assert (
        absent and f"left out of macro AUC: {absent}." in (workbook.results.folder / "table.md").read_text()
    )


def test_the_8k_model_is_the_stretched_one(smoke):
    lengths = [checkpoints.load_note_encoder(smoke[0] / name, name).max_length for name in MODELS]
    assert lengths == [1024, 1024, 2048, 2048]


@pytest.mark.parametrize("name", ["notelm_4k", "notecontrast_8k_icd_span"])
def test_the_saved_scores_are_those_of_the_saved_checkpoint(smoke, name):
    out, _ = smoke
    folder = out / "top50" / name / "seed_7"
    model, saved = checkpoints.load(folder, name), pd.read_parquet(folder / "scores_dev.parquet")
    text = cohort.read(out / "data", "notes").set_index("note_id")["text"]
    notes = [model.encoder.tokenize(text[note]) for note in saved.index]
    np.testing.assert_allclose(prompts.predict(model, notes, 500), saved, atol=1e-4)
    assert checkpoints.read_record(folder, name)["labels"] == list(saved.columns)


def test_shards_hold_each_note_whole(smoke):
    out, _ = smoke
    encoder = checkpoints.load(out / "notelm_4k", "notelm_4k")
    tokens, notes = shards.Shards.open(out / "tokens"), cohort.read(out / "data", "notes")
    assert (
        tokens.index["note_id"].tolist() == notes["note_id"].tolist() and tokens.index["length"].max() > 4096
    )
    assert all(tokens.words(row).tolist() == encoder.word_ids(text) for row, text in enumerate(notes["text"]))


def test_no_note_is_quoted_unless_the_data_is_open(smoke):
    out, lines = smoke
    shown = "".join(path.read_text() for path in [*out.glob("notebooks/*"), *out.glob("logs/*")]) + str(lines)
    assert not any(
        text[10:60] in shown for text in cohort.read(out / "data", "notes")["text"] if len(text) > 60
    )


def test_figure_2_keeps_its_coordinates(smoke):
    points = pd.read_parquet(smoke[0] / "embeddings" / "coordinates.parquet")
    assert points.groupby(["model", "side"]).size().tolist() == [60] * 6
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


def test_a_changed_param_reruns_what_it_touches_in_a_moved_folder(smoke, tmp_path):
    out = shutil.copytree(smoke[0], tmp_path / "moved")
    before = manifests(out)
    assert (
        main(["run", "smoke", "--out", str(out), "--set", "span_finetune.steps=3", "--set", "seeds=[7]"]) == 0
    )
    changed = {name for name, manifest in manifests(out).items() if manifest != before[name]}
    assert changed == {"top50/notecontrast_8k_icd_span/seed_7", "results"}


def test_pitfall_15_other_test_labels_change_no_weights_and_no_threshold(smoke, tmp_path):
    """All of pretraining and fine-tuning again, on a source in which the test patients have swapped codes."""
    out, _ = smoke
    source = shutil.copytree(out / "data" / "simulated", tmp_path / "source")
    splits = cohort.read(out / "data", "splits")
    diagnoses = pd.read_csv(source / "DIAGNOSES_ICD.csv.gz", dtype=str)
    in_test = diagnoses["SUBJECT_ID"].isin(splits.loc[splits["split"] == "test", "patient_id"])
    diagnoses.loc[in_test, "ICD9_CODE"] = diagnoses.loc[in_test, "ICD9_CODE"].to_numpy()[::-1]
    diagnoses.to_csv(source / "DIAGNOSES_ICD.csv.gz", index=False)

    other = tmp_path / "out"
    run_in_process("smoke", other, "data.format=mimic3", f"data.path={source}", "seeds=[7]", until="08")

    ours, theirs = ({name: json.loads(text) for name, text in manifests(one).items()} for one in (out, other))
    for name in ["code_encoder", *MODELS]:
        assert ours[name]["digest"] == theirs[name]["digest"], name
    scorers = [name for name in theirs if name.startswith("top50/")]
    assert len(scorers) == 7
    for name in scorers:
        for fact in ("threshold", "kept_step"):
            assert ours[name]["facts"].get(fact) == theirs[name]["facts"].get(fact), name
    assert ours["results"]["digest"] != theirs["results"]["digest"]
