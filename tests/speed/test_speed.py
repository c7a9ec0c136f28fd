"""That the benchmark compares like with like and does its sums right. No test here depends on a timing."""

from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import run_cells
from torch.utils.flop_counter import FlopCounterMode

from nclib.errors import UserError
from nclib.params import Compute, profiles
from nclib.speed import baselines, benchmark, ours, summary, trials
from nclib.speed.trials import Trial
from nclib.speed.workloads import (
    CODES_IN_AN_ENCOUNTER,
    LABEL_TOKENS,
    LABELS,
    SIZES,
    SUMMARIES,
    WORKLOADS,
    useful_flops,
)
from nclib.train.steps import Batch

SHAPE = ours.Shape(SIZES["tiny"], dropout=0.1, attention_dropout=0.0)


@pytest.mark.parametrize("count", [2, 4, 128])
def test_even_a_few_notes_have_the_assumed_mean_length(count):
    drawn = SUMMARIES.rvs(200_000, random_state=0).clip(max=8192)
    assert np.median(drawn) == pytest.approx(2200, rel=0.01)
    assert WORKLOADS["contrastive_8k"].lengths(count).mean() == pytest.approx(drawn.mean(), rel=0.01)


@pytest.mark.parametrize("name", ["code_encoder", "note_lm_4k", "contrastive_8k", "finetune_8k"])
def test_every_system_reads_as_many_tokens_through_as_large_a_model(name):
    workload = replace(WORKLOADS[name], max_length=500)
    lengths = np.array([30, 50])
    tokens, sizes = set(), set()
    for system, build in (("ours", ours.model), ("paper", baselines.Stock), ("stock", baselines.Stock)):
        model = build(workload, SHAPE, "dense")
        trial = Trial(workload, system, "dense", 1000, 2, SHAPE, Compute(), 0)
        objective = trials._objective(trial, model, lengths)
        code_tokens = 2 * CODES_IN_AN_ENCOUNTER if system == "ours" and workload.is_contrastive else 0
        tokens.add(
            sum(loss.tokens for loss in objective.losses(objective.prepare(Batch([0, 1], 0)))) - code_tokens
        )
        sizes.add(sum(weight.numel() for key, weight in model.named_parameters() if ".layer." in key))
    prompts = 2 * LABELS * LABEL_TOKENS if workload.prompted else 0
    assert tokens == {lengths.sum() + prompts} and len(sizes) == 1


def test_the_two_baselines_compute_one_loss():
    workload = WORKLOADS["note_lm_4k"]
    model, examples = (
        baselines.Stock(workload, SHAPE, "dense").eval(),
        ours.random_tokens(np.array([30, 50]), 1500),
    )
    paper, stock = (
        baselines.Baseline(model, workload, examples, 2, padded_to, False) for padded_to in (200, None)
    )
    assert [one.prepare(Batch([1, 0], 0))[0].ids.shape for one in (paper, stock)] == [(2, 200), (2, 50)]
    torch.testing.assert_close(
        *[next(one.losses(one.prepare(Batch([1, 0], 0)))).value for one in (paper, stock)]
    )


def test_stock_bigbird_is_sparse_again_after_a_short_batch():
    model = baselines.stock_model(SHAPE.config(1024), "bigbird")
    for length in (30, 1024):
        baselines.read(model, torch.ones(1, length, dtype=int))
    assert model.bert.attention_type == "block_sparse"


@pytest.mark.parametrize("pattern", benchmark.PATTERNS)
def test_a_stock_model_reads_a_long_note_in_bf16_as_in_fp32(pattern):
    model = baselines.stock_model(SHAPE.config(1024), pattern).eval()
    ids = torch.arange(1000)[None]
    with torch.autocast("cpu", torch.bfloat16):
        rounded = baselines.read(model, ids)
    torch.testing.assert_close(rounded.float(), baselines.read(model, ids), atol=0.1, rtol=0)


def test_useful_flops_are_what_torch_counts_for_a_stock_model():
    model = baselines.stock_model(SHAPE.config(128), "dense").eval()
    model.set_attn_implementation("eager")
    with FlopCounterMode(display=False) as counter:
        baselines.read(model, torch.ones(1, 100, dtype=int))
    assert (
        useful_flops(WORKLOADS["inference"], SHAPE.size, np.array([100]), "dense")
        == counter.get_total_flops()
    )


def test_a_trial_that_runs_out_of_memory_is_no_error():
    assert trials.in_subprocess(bytearray, 2**60) is None and trials.in_subprocess(bytearray, 2) == b"\0\0"
    with pytest.raises(ValueError, match="negative"):
        trials.in_subprocess(bytearray, -1)


def test_a_baseline_gets_its_best_batch_and_pattern(monkeypatch):
    def timed(_, trial):
        rate = {"bigbird": {1: 5, 2: 6, 4: None}, "dense": {1: 4, 2: 8, 4: 7}}[trial.pattern].get(
            trial.batch, 9
        )
        return rate and dict.fromkeys(["items_per_s", "tokens_per_s", "peak_gib", "tflops"], rate)

    monkeypatch.setattr(trials, "in_subprocess", timed)
    params = profiles.load("smoke", ["compute.device=cpu", "speed.notes=8", "speed.peak_tflops=10"])
    rows = benchmark.Benchmark(params).rows(WORKLOADS["finetune_8k"]).set_index("system")
    assert rows.loc[["paper", "stock"], ["pattern", "batch", "share_of_peak"]].values.tolist() == [
        ["bigbird", 2, 0.6],
        ["dense", 2, 0.8],
    ]


def test_a_system_that_never_fits_has_an_empty_row_and_costs_the_others_nothing(monkeypatch):
    rates = dict.fromkeys(["items_per_s", "tokens_per_s", "peak_gib", "tflops"], 1)
    monkeypatch.setattr(trials, "in_subprocess", lambda _, trial: None if trial.system == "paper" else rates)
    rows = benchmark.Benchmark(profiles.load("smoke")).rows(WORKLOADS["contrastive_8k"])
    assert summary.ratios(rows).fillna(0).values.tolist() == [[0, 1]]


def test_a_gpu_gives_the_headline_rows_first_each_timed_for_a_spread(monkeypatch):
    asked, rates = [], dict.fromkeys(["items_per_s", "tokens_per_s", "peak_gib", "tflops"], 1)
    monkeypatch.setattr(trials, "in_subprocess", lambda _, trial: asked.append(trial) or rates)
    monkeypatch.setattr(benchmark.devices, "pick_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(benchmark.devices, "name", lambda _: "H100")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=2**36))
    rows = pd.concat(islice(benchmark.Benchmark(profiles.load("smoke")).each_row(), 5))
    assert summary.ratios(rows).loc["contrastive_8k"].notna().all()
    assert summary.projected_hours(rows).loc["in all", "ours"] > 0
    repeated = [[trial.workload.name, trial.system] for trial in asked if trial.steps >= 5]
    assert repeated == rows[["workload", "system"]].values.tolist()


def test_a_trial_times_the_steps_that_it_is_asked_for():
    trial = Trial(WORKLOADS["code_encoder"], "ours", "dense", 1024, 2, SHAPE, Compute(), 0, steps=3)
    timed = trials.run(trial)
    assert timed["steps_timed"] == 3 and timed["spread"] > 0


def test_the_projection_is_table_4_over_the_rates():
    rates = [("ours", 100, 250_000), ("paper", 10, 25_000)]
    columns = ["workload", "system", "items_per_s", "tokens_per_s"]
    hours = summary.projected_hours(
        pd.DataFrame([(name, *rate) for name in WORKLOADS for rate in rates], columns=columns)
    )
    assert hours.loc["notelm_4k", "ours"] == pytest.approx(7000 * 1024 * 500 / 250_000 / 3600)
    assert hours.loc["code_encoder", "ours"] == pytest.approx(200_000 * 2048 * 85 / 250_000 / 3600, rel=0.01)
    assert hours.loc["notecontrast_8k", "paper"] == pytest.approx(10_000 * 1024 / 10 / 3600)
    assert hours.loc["notecontrast_4k", "paper"] == pytest.approx(hours.loc["notecontrast_8k", "paper"] / 2)


@pytest.mark.slow
def test_the_notebook_writes_a_row_for_each_system_and_keeps_other_devices(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "in_subprocess", lambda function, *arguments: function(*arguments))
    for name, workload in WORKLOADS.items():  # short notes, but long enough for BigBird
        monkeypatch.setitem(WORKLOADS, name, replace(workload, max_length=min(768, workload.max_length)))
    speed = f"speed={{size: tiny, notes: 2, seconds: 0, lengths: [512, 800], out: '{tmp_path}'}}"
    profiles.save(profiles.load("smoke", [speed, "compute.device=cpu"]), tmp_path / "params.yaml")
    (tmp_path / "speed.csv").write_text(
        "device,workload,system,items_per_s\nA100,inference,ours,1\ncpu,gone,ours,1\n"
    )
    run_cells("how_to/speed", params_path=tmp_path / "params.yaml")

    rows = pd.read_csv(tmp_path / "speed.csv")
    expected = [
        ["cpu", name, system] for name in WORKLOADS for system in ("ours", "ours_dense", "paper", "stock")
    ]
    assert rows.iloc[:, :3].values.tolist() == [
        ["A100", "inference", "ours"],
        *expected,
        ["cpu", "coder", "ours"],
    ]
    assert (rows[["items_per_s", "first_item_s"]][-1:] > 0).all(axis=None)
    assert rows.columns[3] == "items_per_s" and (
        rows[["items_per_s", "tokens_per_s", "peak_gib"]][1:-1] > 0
    ).all(axis=None)
    assert len(pd.read_csv(tmp_path / "lengths.csv")) == 8 and (tmp_path / "lengths.png").exists()
    assert (tmp_path / "projection.csv").exists()
    assert summary.claim(profiles.load(tmp_path / "params.yaml")) == tmp_path  # so it can be run again


@pytest.mark.parametrize("name", ["speed.csv", "lengths.csv", "lengths.png", "projection.csv"])
def test_the_notebook_stops_before_it_would_overwrite_a_file_of_the_users(tmp_path, name):
    folder = tmp_path / "mine"
    folder.mkdir()
    (folder / name).write_text("car,km_per_h\nmine,90\n")
    profiles.save(profiles.load("smoke", [f"speed.out={folder}"]), tmp_path / "params.yaml")
    with pytest.raises(UserError, match=f"speed.out: .*{name} is not the benchmark's"):
        run_cells("how_to/speed", params_path=tmp_path / "params.yaml")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {name: "car,km_per_h\nmine,90\n"}


def test_the_benchmark_takes_a_new_folder_or_one_with_other_files_but_no_file(tmp_path):
    def claim(out):
        return summary.claim(profiles.load("smoke", [f"speed.out={out}"]))

    (tmp_path / "notes.txt").write_text("mine")
    assert claim(tmp_path) == tmp_path and claim(tmp_path / "new" / "speed").is_dir()
    with pytest.raises(UserError, match=r"speed\.out: .*notes\.txt is a file"):
        claim(tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "mine"
