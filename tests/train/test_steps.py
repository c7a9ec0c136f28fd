import os
import subprocess
import sys
from itertools import islice

import pytest
from conftest import gradients, random_note, tiny_notes

from nclib.objectives.masked_lm import MaskedLM
from nclib.system import parallel
from nclib.train import steps


def test_batch_loss_is_that_of_the_whole_batch_on_any_rank_and_leaves_no_gradient(monkeypatch):
    encoder = tiny_notes()
    objective = MaskedLM(encoder, [random_note(encoder, 20, seed) for seed in range(4)], 0.2, 45)
    expected, _ = gradients(objective, steps.Batch([0, 1, 2, 3], seed=0))
    assert steps.batch_loss(objective).item() == pytest.approx(expected)

    for name, value in {"TORCHELASTIC_RUN_ID": "run", "RANK": "1", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(parallel, "_group", lambda: pytest.fail("it waited for the other ranks"))
    assert steps.batch_loss(objective).item() == pytest.approx(expected)
    assert (parallel.rank(), parallel.world_size()) == (1, 2)
    assert all(parameter.grad is None for parameter in encoder.parameters())


def test_a_second_pool_goes_through_whole_epochs_and_resumes_where_it_was():
    def stream(skipped):
        return (batch.with_more(range(5, 17), 3).indices for batch in steps.batches(5, 2, 1, skipped))

    unbroken = list(islice(stream(0), 8))
    for epoch in (unbroken[:4], unbroken[4:]):
        assert sorted(index for batch in epoch for index in batch[2:]) == list(range(5, 17))
    assert list(islice(stream(3), 5)) == unbroken[3:]


@pytest.mark.slow
def test_workers_can_tokenize_though_the_tokenizer_has_threads():
    code = """
from tokenizers import Tokenizer, models
from nclib.train.steps import prefetched
tokenizer = Tokenizer(models.WordLevel({"a": 0}, "a"))
count = lambda n: len(tokenizer.encode_batch(["a"] * n))
assert [count(500), *prefetched(count, [500, 600], workers=1)] == [500, 500, 600]
"""
    variables = os.environ | {"TOKENIZERS_PARALLELISM": "true", "RAYON_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", code], env=variables, check=True, timeout=90)
