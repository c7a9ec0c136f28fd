"""Trying an idea on a small run: variants, replacing and restoring stages, watching, and comparing runs."""

import re
import shutil
from unittest.mock import patch

import nbformat
import numpy as np
import pandas as pd
import pytest
import stored
from conftest import run_cells
from stored import files, quickly
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nclib.cli import main
from nclib.data import shards
from nclib.errors import UserError
from nclib.evaluation import metrics
from nclib.models import checkpoints
from nclib.objectives import multilabel
from nclib.params import profiles
from nclib.workbook import Workbook
from nclib.workbook.prepared import read_tasks

pytestmark = pytest.mark.slow

PROFILE = """
extends: smoke
seeds: [7]
tasks: [top50]
data: {patients: 60, dev_share: 0.2, test_share: 0.2}
note_lm: {max_length: 256}
contrastive_8k: {max_length: 256}
finetune: {models: [notelm_4k, notecontrast_4k]}
span_finetune: {models: []}
"""
HEAD = """
import torch
from nclib.models.heads import Head

class Pooled(Head):
    def __init__(self, encoder, descriptions, hidden=4):
        super().__init__(encoder, descriptions)
        self.register_buffer("sketch", torch.randn(encoder.width, hidden))
        self.out = torch.nn.Linear(hidden, len(descriptions))

    def forward(self, pack):
        notes = torch.stack([states.mean(0) for states in self.encoder(pack).split(pack.lengths)])
        return self.out(notes @ self.sketch)
"""


def run(*settings, out="outputs/mine", until="08", options=()):
    with quickly():
        changes = [part for setting in settings for part in ("--set", setting)]
        return main(["run", "mine", "--out", out, "--until", until, *changes, *options])


def started():
    return stored.started("outputs/mine")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patched:
        patched.chdir(folder)
        assert main(["init", "."]) == 0
        (folder / "params" / "mine.yaml").write_text(PROFILE)
        assert run() == 0 and started()
    return folder


@pytest.fixture
def out(finished, tmp_path, monkeypatch):
    """The finished run, in a copy of the project that is now the working folder."""
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "project"))
    return tmp_path / "project" / "outputs" / "mine"


def test_a_loss_a_head_and_a_sweep_end_in_one_table_with_shared_stages_trained_once(out, capsys):
    (out.parents[1] / "params" / "pooled.py").write_text(HEAD)
    ideas = """variants={siglip: {contrastive_4k: {loss: 'siglip:SigLIP'}},
                         head: {finetune: {head: 'pooled:Pooled', head_params: {hidden: 3}}},
                         sweep: {contrastive_4k: {pooling: [cls, mean]}, finetune: {steps: [2, 3]}}}"""
    assert run(ideas, "seeds=7,11") == 0
    titles, printed = started(), capsys.readouterr().out
    assert len(set(titles)) == len(titles) and not [
        t for t in titles if t.startswith(("code_", "data", "tokens"))
    ]
    assert [title for title in titles if title.startswith("notecontrast_4k") and "seed" not in title] == [
        "notecontrast_4k@siglip",
        "notecontrast_4k@sweep+pooling=mean+steps=2",
    ]

    workbook = Workbook.open(out / "params.yaml")
    rows = pd.read_csv(out / "results" / "metrics.csv")
    assert list(rows.columns) == ["task", "model", "seed", "split", "metric", "value"]
    scores = rows.query("task == 'top50' and split == 'test' and metric == 'map'").groupby("model")["value"]
    names = [f"{model}@{name}" for name in workbook.variants for model in ("notelm_4k", "notecontrast_4k")]
    assert set(scores.groups) == {*names, "notelm_4k", "notecontrast_4k", "tfidf"} - {"notelm_4k@siglip"}
    assert set(scores.size()) == {2}
    means, gaps = scores.mean(), pd.read_csv(out / "results" / "differences.csv").query("metric == 'map'")
    gaps = gaps[gaps["model"].str.contains("@")].set_index("model")
    assert (
        set(gaps.index) == set(names) - {"notelm_4k@siglip"}
        and (gaps["against"] == [name.partition("@")[0] for name in gaps.index]).all()
    )
    np.testing.assert_allclose(
        gaps["difference"], means[gaps.index] - means[gaps["against"]].to_numpy(), atol=1e-6
    )
    assert gaps.loc["notelm_4k@sweep+pooling=cls+steps=2", ["low", "high"]].tolist() == [0, 0]
    assert gaps.loc["notelm_4k@head", "low"] < gaps.loc["notelm_4k@head", "high"]
    assert all(name in printed for name in workbook.variants) and "variants.png" in printed
    assert "contrastive_4k.pooling: null → mean" in (out / "results/tables/params.md").read_text()

    siglip = workbook.variants["siglip"]
    recalls = rows.query("task == 'retrieval' and metric == 'recall_at_10'").set_index(["model", "split"])
    assert recalls.loc[("notecontrast_8k@siglip", "test"), "value"] == pytest.approx(
        siglip.notecontrast_8k.facts["test_recall_at_10"]
    )
    biases = [
        checkpoints.load(stage.folder, stage.name).loss.bias.item()
        for stage in (siglip.notecontrast_4k, siglip.notecontrast_8k_icd)
    ]
    assert len({-10, *biases}) == 3

    [stage] = [
        stage
        for stage in workbook.variants["head"].of_kind("finetune")
        if (stage.model.base, stage.seed) == ("notecontrast_4k", 11)
    ]
    model, tokens = (
        checkpoints.load(stage.folder, stage.model.name),
        shards.Shards.open(workbook.tokens.folder),
    )
    task = read_tasks(workbook.data.folder, tokens.index, workbook.params, ["top50"])["top50"]
    logits = multilabel.predict(model, shards.Notes(tokens, task.rows("test"), model.encoder), 1024)
    assert type(model).__name__ == "Pooled" and model.sketch.shape == (32, 3)
    np.testing.assert_array_equal(logits, pd.read_parquet(stage.folder / "scores_test.parquet"))
    ours = rows.query(
        "model == 'notecontrast_4k@head' and seed == 11 and split == 'test' and metric == 'map'"
    )
    assert ours["value"].item() == pytest.approx(metrics.evaluate(task.gold("test"), logits, 0)["map"])

    (out.parents[1] / "params" / "pooled.py").write_text(HEAD.replace("mean(0)", "amax(0)"))
    left = {
        stage.variant
        for stage in Workbook.open(out / "params.yaml").stages()
        if stage.trains and not stage.done
    }
    assert left == {"head"}


def test_the_worked_example_runs_and_its_variant_can_become_the_base_with_no_training(out):
    with quickly():
        names = run_cells("how_to/your_idea", params_path=out / "params.yaml")
    assert names["gaps"]["model"].str.endswith("@siglip").any() and "notecontrast_4k@siglip" in started()
    assert run("contrastive_4k.loss=siglip:SigLIP", "contrastive_4k.loss_params.bias=-10", until="07") == 0
    assert not started() and files(out / "notecontrast_8k") == files(out / "variants/siglip/notecontrast_8k")


def test_pretraining_seeds_give_a_spread_and_the_papers_stages_can_be_left_out(out):
    ablations = """variants={again: {pretraining_seed: 8, finetune: {models: [notelm_4k, notecontrast_4k]}},
                             plain: {finetune: {models: [backbone, notelm_4k]},
                                     note_lm: {steps: 0, head_steps: 0}}}"""
    assert run(ablations) == 0
    rows = pd.read_csv(out / "results" / "metrics.csv").query("split == 'test' and metric == 'map'")
    both = 100 * rows.set_index("model").loc[["notelm_4k", "notelm_4k@again"], "value"]
    assert f"{both.mean():.2f} ± {both.std():.2f}" in (out / "results/tables/over_pretraining.md").read_text()
    plain, skipped = (
        pd.read_parquet(out / f"variants/plain/top50/{name}/seed_7/scores_test.parquet")
        for name in ("backbone", "notelm_4k")
    )
    np.testing.assert_allclose(plain, skipped, atol=1e-6)


def test_a_replaced_stage_stays_until_the_new_one_is_complete_and_going_back_trains_nothing(out, capsys):
    before, change = files(out / "notecontrast_8k"), "contrastive_8k.steps=3"
    with stored.before_a_stages("end", stored.ctrl_c):
        assert run(change, until="05") == 130
    plan = capsys.readouterr().out
    assert (
        "notecontrast_8k (contrastive_8k.steps: 2 -> 3)" in plan and "notecontrast_8k_icd (an input" in plan
    )
    assert started() == ["notecontrast_8k"] and files(out / "notecontrast_8k") == before
    assert run() == 0 and not started()

    assert run(change, until="05") == 0 and started() == ["notecontrast_8k", "notecontrast_8k_icd"]
    after = files(out / "notecontrast_8k")
    assert after != before and Workbook(profiles.load("mine")).results.done
    capsys.readouterr()
    assert run(options=["--dry-run"]) == 0 and files(out / "notecontrast_8k") == after
    assert "to run" not in (plan := capsys.readouterr().out) and "restore 04_contrastive" in plan
    assert run() == 0 and not started() and files(out / "notecontrast_8k") == before
    assert not (out / "tensorboard" / "notecontrast_8k").exists()
    assert profiles.load(out / ".replaced" / "previous.yaml", out=out) == profiles.load("mine", [change])
    assert run(change, until="05") == 0 and not started() and files(out / "notecontrast_8k") == after


def test_a_kill_between_the_two_renames_loses_neither_result(out):
    old, new = (Workbook(profiles.load("mine", [f"code_encoder.steps={steps}"])) for steps in (6, 7))
    (new.code_encoder.start() / "weights").write_text("new")
    with patch(
        "nclib.store.places.Place.commit", lambda place: shutil.move(place.under(), place.under(".replaced"))
    ):
        new.code_encoder.finish()
    assert not old.code_encoder.home.exists()
    assert all(Workbook(each.params).code_encoder.done for each in (old, new))


def test_a_copied_folders_params_write_to_the_copy(out, finished):
    original = files(finished / "outputs" / "mine")
    with quickly():
        assert main(["run", str(out / "params.yaml"), "--set", "code_encoder.steps=2", "--until", "02"]) == 0
    assert started() == ["code_encoder"] and files(finished / "outputs" / "mine") == original


def edit(notebook, cell_type):
    cells = nbformat.read(notebook, 4)
    [cell for cell in cells.cells if cell.cell_type == cell_type][-1].source += "\n# more"
    nbformat.write(cells, notebook)


def test_an_edited_notebook_is_noticed_and_again_trains_its_stage_again(out, capsys):
    notebook = out.parents[1] / "notebooks" / "02_code_encoder.ipynb"
    edit(notebook, "markdown")
    assert not Workbook(profiles.load("mine")).notices()
    edit(notebook, "code")
    assert run() == 0 and started() == ["results"]
    assert re.search("02_code_encoder.ipynb changed after .* --again code_encoder", capsys.readouterr().out)
    assert (
        run(options=["--again", "02", "--dry-run"]) == 0 and Workbook(profiles.load("mine")).code_encoder.done
    )
    assert pd.read_csv(out / "results" / "metrics.csv")["older_code"].any()
    # The weights are equal, so nothing is due but the results without their marks.
    assert run(options=["--again", "02"]) == 0 and started() == ["code_encoder", "results"]
    assert "older_code" not in pd.read_csv(out / "results" / "metrics.csv")
    assert not Workbook(profiles.load("mine")).notices() and run(options=["--again", "nothing"]) == 1


def test_resuming_under_an_edited_notebook_says_so_and_goes_on_saying_so(out):
    with stored.before_a_stages("add_evaluation", stored.ctrl_c):
        assert run("code_encoder.steps=4", until="02") == 130
    edit(out.parents[1] / "notebooks" / "02_code_encoder.ipynb", "code")
    assert run("code_encoder.steps=4", until="02") == 0
    assert "changed after the saved steps were taken" in (out / "logs" / "progress.log").read_text()
    assert "changed after code_encoder" in Workbook.open(out / "params.yaml").notices()[0]


def test_a_seed_that_a_notebook_has_trained_counts_for_the_models_that_have_it(out):
    assert run(spans := "span_finetune.models=notelm_4k") == 0 and started()
    run_cells("07_finetune", params_path=out / "params.yaml", seed=11)
    with quickly():
        run_cells("08_results", params_path=out / "params.yaml")
    seeds = (
        pd.read_csv(out / "results" / "metrics.csv")
        .query("task == 'top50'")
        .groupby("model")["seed"]
        .agg(set)
    )
    assert seeds["notelm_4k"] == seeds["tfidf"] == {7, 11} and seeds["notelm_4k_span"] == {7}
    assert "over 1 or 2 seeds" in (out / "results/tables/table_1.md").read_text() and started()
    assert run(spans) == 0 and not started() and not Workbook.open(out / "params.yaml").notices()
    (out / "added_seeds" / "11").unlink()
    [notice] = Workbook.open(out / "params.yaml").notices()
    assert "Seed 11" in notice and "--set seeds=7,11" in notice


def test_the_how_to_gives_behrts_age_a_row_and_a_shared_copy_carries_its_code(out, tmp_path, capsys):
    with quickly():
        names = run_cells("how_to/your_model", params_path="mine")
    aged = names["workbook"].params.out
    assert "notecontrast_8k@age" in set(pd.read_csv(aged / "results/metrics.csv")["model"])
    assert names["now"] @ names["older"] < 1 - 1e-6 and "simulated" in names["workbook"].data_name
    with pytest.raises(UserError, match="AGE"):
        names["model"].embed_patients(names["one"].drop(columns="age"))
    with quickly():
        assert main(["share", str(aged), str(tmp_path / "copy")]) == 0
    copy = profiles.load(tmp_path / "copy/params.yaml")
    assert copy.variants["age"]["code_encoder"]["encoder"] == f"{tmp_path}/copy/code/behrt:WithAge"


def test_curves_can_be_read_while_a_stage_trains(out):
    seen = {}

    def look():
        board = EventAccumulator(str(out / "tensorboard" / "code_encoder")).Reload()
        seen.update(
            {tag: {each.step: each.value for each in board.Scalars(tag)} for tag in board.Tags()["scalars"]}
        )
        seen["history"] = pd.read_csv(out / ".unfinished" / "code_encoder" / "history.csv")

    with stored.before_a_stages("end", look):
        assert run("code_encoder.steps=4", until="02") == 0
    history = pd.read_csv(out / "code_encoder" / "history.csv")
    assert seen["history"].equals(history)
    for (split, metric), rows in history.groupby(["split", "metric"]):
        assert seen[f"{split}/{metric}"] == pytest.approx(dict(zip(rows["step"], rows["value"], strict=True)))
    assert list(seen["train/learning_rate"].values()) == pytest.approx([7e-4, 7e-4, 7e-4 * 2 / 3, 7e-4 / 3])
    assert min(seen["train/gradient_norm"].values()) > 0 and min(seen["train/tokens_per_second"].values()) > 0


def test_compare_pairs_runs_on_one_test_set_and_no_others(out, capsys):
    shutil.copytree(out, out.with_name("longer"))
    assert run("finetune.steps=3", out="outputs/longer", until="07") == 0
    assert (
        run(
            "data.seed=1",
            "finetune.models=notelm_4k",
            "contrastive_4k.steps=0",
            out="outputs/other",
            until="07",
        )
        == 0
    )
    assert main(["compare", "outputs/mine", "outputs/other", "--out", "compared"]) == 1
    assert "tfidf, seed 7 is not done" in capsys.readouterr().err
    for name in ("longer", "other"):
        run_cells_of_results(out.with_name(name))
    capsys.readouterr()
    assert (
        main(["compare", *(f"outputs/{name}" for name in ("mine", "longer", "other")), "--out", "compared"])
        == 0
    )
    printed, folder = capsys.readouterr().out, out.parents[1] / "compared"
    assert "finetune.steps: 2 → 3" in printed and "other has a different test set on top50" in printed
    gaps = pd.read_csv(folder / "differences.csv").query("metric == 'map'").set_index("model")
    assert sorted(gaps.index) == ["notecontrast_4k@longer", "notelm_4k@longer", "tfidf@longer"]
    maps = [
        pd.read_csv(each / "results/metrics.csv")
        .query("model == 'notelm_4k' and split == 'test' and metric == 'map'")["value"]
        .item()
        for each in (out, out.with_name("longer"))
    ]
    assert gaps.loc["notelm_4k@longer", "difference"] == pytest.approx(maps[1] - maps[0], abs=1e-6)
    assert (folder / "models.png").exists() and (folder / "differences.png").exists()
    for arguments in (
        ["outputs/mine", "outputs", "--out", "x"],
        ["outputs/mine", "outputs/longer", "--out", "outputs"],
    ):
        assert main(["compare", *arguments]) == 1


def run_cells_of_results(out):
    with quickly():
        run_cells("08_results", params_path=out / "params.yaml")
