"""However a run ends, the next one finishes with the weights, curves and facts of an unbroken run."""

import multiprocessing
import os
import resource
import signal
from itertools import count
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from conftest import CODES, random_note, schedule, tiny_dual, tiny_notes
from lone_stage import lone_stage, progress_log, started_stage
from safetensors.torch import save_file

from nclib import params
from nclib.errors import UserError
from nclib.models.devices import place
from nclib.objectives import masked_lm
from nclib.objectives.contrastive import Contrastive
from nclib.store.saves import SAVES
from nclib.train import loop, steps
from nclib.train.loop import fit
from nclib.workbook import resume
from nclib.workbook import stage as stages
from nclib.workbook.tracking import Tracker

STEPS = 6  # of two batches, at three batches an epoch


def train(folder, save_minutes=0, seed=0, workers=0):
    """With dropout, masks, cached chunks, and a best evaluation that is not the last."""
    compute = params.Compute(save_minutes=save_minutes, workers=workers)
    model = place(tiny_dual(dropout=0.2), compute)
    notes = [random_note(model.notes, 10 + index, index) for index in range(10)]
    objective = Contrastive(
        model, notes, [model.codes.vocabulary.encounter([one]) for one in CODES[:10]], 3, 30, 0.2
    )
    stage = started_stage(folder.parent, folder.name, seed=seed, compute=compute)

    def evaluate():
        return objective.evaluate() | {"moved": (model.log_variances.abs().sum()).item()}

    history, facts = fit(
        objective,
        schedule(STEPS, 3, accumulate=2, evaluations=3),
        seed,
        evaluate,
        lowest="moved",
        callbacks=Tracker(stage),
    )
    stage.finish()
    del facts["tokens_per_second"]
    return dict(model.named_parameters()), history, facts


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    result = train(tmp_path_factory.mktemp("unbroken") / "stage", save_minutes=100)
    assert result[2]["kept_step"] == 2
    return result


def assert_resumes(folder, unbroken, at):
    weights, history, facts = train(folder)
    torch.testing.assert_close(weights, unbroken[0], atol=0, rtol=0)
    pd.testing.assert_frame_equal(history, unbroken[1], check_exact=True)
    assert facts == unbroken[2] and f"resumed at step {at}/" in progress_log(folder.parent)
    assert not (folder / SAVES).exists()


def before_call(patch, owner, name, number, action):
    original, calls = getattr(owner, name), count(1)

    def wrapper(*arguments, **options):
        if next(calls) == number:
            action(*arguments)
        return original(*arguments, **options)

    patch.setattr(owner, name, wrapper)


def in_a_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    return child.exitcode


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(
    ("owner", "name", "call", "saved"),
    [
        (Contrastive, "losses", 4, 1),
        (Contrastive, "losses", 9, 4),
        (steps.Steps, "update", 5, 5),
        (Contrastive, "evaluate", 1, 2),
        (Contrastive, "evaluate", 3, 6),
        (resume, "save_file", 1, 6),
    ],
)
def test_a_stop_in_mid_epoch_loses_no_finished_step(tmp_path, unbroken, number, owner, name, call, saved):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_call(patch, owner, name, call, lambda *_: signal.raise_signal(number))
        train(tmp_path / "stage", save_minutes=100)
    assert_resumes(tmp_path / "stage", unbroken, saved)


@pytest.mark.parametrize("save", [2, 5, 7])
def test_sigkill_during_a_save_leaves_the_one_before(tmp_path, unbroken, save):
    def die_halfway(tensors, path, metadata):
        save_file(tensors, path, metadata)
        os.truncate(path, path.stat().st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)

    def killed():
        before_call(pytest.MonkeyPatch(), resume, "save_file", save, die_halfway)
        train(tmp_path / "stage")

    assert in_a_child(killed) == -signal.SIGKILL
    assert len(list((tmp_path / "stage" / SAVES).iterdir())) == 2  # one save and one draft, no older ones
    assert_resumes(tmp_path / "stage", unbroken, save - 1)


def test_a_save_that_finds_no_room_leaves_the_one_before(tmp_path, unbroken):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match=r"cannot write .* resumes"):
        before_call(
            patch,
            resume,
            "save_file",
            4,
            lambda *_: resource.setrlimit(resource.RLIMIT_FSIZE, (99_999, limits[1])),
        )
        try:
            train(tmp_path / "stage")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in (tmp_path / "stage" / SAVES).iterdir()] == ["training.safetensors"]
    assert_resumes(tmp_path / "stage", unbroken, 3)


def cut_short(folder, **options):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_call(patch, steps.Steps, "update", 3, lambda *_: signal.raise_signal(signal.SIGINT))
        train(folder, **options)
    return folder / SAVES / "training.safetensors"


def test_a_save_made_under_other_params_is_not_taken_up(tmp_path, unbroken):
    cut_short(tmp_path / "stage", seed=1)
    torch.testing.assert_close(train(tmp_path / "stage")[0], unbroken[0], atol=0, rtol=0)


def test_a_damaged_or_newer_save_is_refused_by_name(tmp_path, monkeypatch):
    path = cut_short(tmp_path / "stage")
    monkeypatch.setattr(resume, "FORMAT", 0)
    with pytest.raises(UserError, match="upgrade"):
        train(tmp_path / "stage")
    os.truncate(path, 5000)
    with pytest.raises(UserError, match=r"training\.safetensors is damaged"):
        train(tmp_path / "stage")


@pytest.mark.parametrize("call", [2, 5], ids=["in the head", "after it"])
def test_a_stage_with_two_fits_resumes_in_either(tmp_path, call):
    def weights(out):
        encoder = tiny_notes(dropout=0.1)
        objective = masked_lm.MaskedLM(encoder, [random_note(encoder, 20, n) for n in range(6)], 0.2, 50)
        plan = params.NoteLM(head_steps=3, steps=4, batch_size=2, warmup_steps=1)
        stage = started_stage(out)
        masked_lm.warm_head(objective, plan.head_schedule(), 0, Tracker(stage, "head"))
        fit(objective, plan, 0, callbacks=Tracker(stage))
        return dict(encoder.named_parameters())

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_call(patch, steps.Steps, "update", call, lambda *_: signal.raise_signal(signal.SIGTERM))
        weights(tmp_path / "broken")
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "unbroken"), atol=0, rtol=0)
    assert "resumed at step 2/" in progress_log(tmp_path / "broken")


def test_a_stage_that_one_process_is_writing_turns_another_away(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "LOCK_SECONDS", 0)
    stage = lone_stage(tmp_path)
    (stage.start() / ".scratch-1").touch()

    def second():
        stages._lock.cache_clear()  # as in a process of its own
        with pytest.raises(UserError, match="another run is writing"):
            stage.start()

    assert in_a_child(second) == 0 and (stage.folder / ".scratch-1").exists()
    stage.finish()
    assert in_a_child(lambda: (stages._lock.cache_clear(), stage.start())) == 0


def test_a_stage_clears_its_own_leftovers_and_no_hidden_file_of_the_users(tmp_path):
    stage = lone_stage(tmp_path)
    for name in (".git", ".rank_1", ".scratch-1", ".model.safetensors.draft"):
        (stage.folder / name).mkdir(parents=True)
    stage.start()
    stage.finish()
    assert {path.name for path in stage.folder.glob(".*")} - {stages.LOCK} == {".git"}


def test_a_stage_whose_input_was_replaced_meanwhile_is_not_done(tmp_path):
    def make_first(content):
        (first.start() / "weights").write_text(content)
        first.finish()

    first = lone_stage(tmp_path, "first")
    second = lone_stage(tmp_path, "second", needs=(first,))
    make_first("old")
    second.start()
    make_first("new")
    second.finish()
    assert first.done and not second.done


def test_sigterm_to_the_whole_job_does_not_cut_the_save_short(tmp_path, unbroken):
    """The loader's workers die of it in the middle of the save, and a second signal follows the first."""

    def end_the_workers(*_):
        assert multiprocessing.active_children()
        for worker in multiprocessing.active_children():
            os.kill(worker.pid, signal.SIGKILL)
            os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)  # which leaves it for torch to find

    def save_after_a_second_signal(run):
        signal.raise_signal(signal.SIGTERM)
        save(run)

    save = loop._Run.save
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("torch.utils.data._utils.signal_handling._SIGCHLD_handler_set", False)
        patch.setattr(loop._Run, "save", save_after_a_second_signal)
        before_call(patch, steps.Steps, "update", 3, lambda *_: signal.raise_signal(signal.SIGTERM))
        before_call(patch, resume, "save_file", 1, end_the_workers)
        train(tmp_path / "stage", save_minutes=100, workers=2)
    assert_resumes(tmp_path / "stage", unbroken, 3)


def test_a_resumed_stage_records_the_time_of_all_its_attempts(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(stages, "time", SimpleNamespace(monotonic=lambda: clock.now, strftime=str))
    update = steps.Steps.update
    monkeypatch.setattr(steps.Steps, "update", lambda *a: (update(*a), setattr(clock, "now", clock.now + 10)))
    cut_short(tmp_path / "stage")
    clock.now += 1000
    train(tmp_path / "stage")
    assert lone_stage(tmp_path).manifest["seconds"] == 10 * STEPS
