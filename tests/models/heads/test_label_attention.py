import numpy as np
import pytest
import torch
from conftest import gradients, schedule, tiny_notes
from scipy.sparse import csr_array

from nclib import params
from nclib.evaluation import metrics
from nclib.models import checkpoints
from nclib.models.heads.label_attention import LabelAttender, LabelQueries
from nclib.objectives.multilabel import MultiLabel
from nclib.train.loop import fit
from nclib.train.steps import Batch


def objective(budget=1000, count=6, seed=0):
    """Each label has a word, which lies in the note's last segment."""
    rng, model = np.random.default_rng(seed), LabelAttender(tiny_notes(), labels=3, segment=16)
    gold = rng.random((count, 3)) < 0.4
    notes = [np.r_[rng.integers(100, 130, rng.integers(20, 40)), 50 + np.flatnonzero(row)] for row in gold]
    return MultiLabel(model, notes, csr_array(gold), budget, sums_labels=True)


def test_the_head_is_laats_weighted_sum_of_states_for_each_label():
    head, states = LabelQueries(8, 3), torch.randn(11, 8)
    attended = (head.queries.weight @ torch.tanh(head.keys.weight @ states.T)).softmax(1) @ states
    torch.testing.assert_close(head(states), (attended * head.answers.weight).sum(1) + head.answers.bias)


def test_chunks_have_the_gradients_and_the_scores_of_the_whole():
    batch, whole, chunked = Batch(list(range(6)), 0), objective(), objective(budget=45)
    torch.testing.assert_close(gradients(chunked, batch), gradients(whole, batch), atol=1e-5, rtol=1e-3)
    np.testing.assert_allclose(chunked.predict(), whole.predict(), atol=1e-5)


@pytest.mark.slow
def test_it_learns_from_the_end_of_a_note_and_reloads(tmp_path):
    train, dev = objective(count=64), objective(count=32, seed=1)
    fit(train, schedule(120, 8, 1e-2), seed=0)
    checkpoints.save(train.model, tmp_path, "label_attention")
    dev.model = checkpoints.load(tmp_path, "label_attention")
    assert metrics.dev_metrics(dev.targets.toarray(), dev.predict())["auc"] > 0.95


def test_the_rate_factor_speeds_up_the_head_and_not_the_encoder():
    def first_step(factor):
        train = objective()
        before = {name: weight.detach().clone() for name, weight in train.model.named_parameters()}
        rates = {"learning_rate": 1e-3, "head_rate_factor": factor}
        fit(train, params.LabelAttention(steps=1, warmup_steps=0, weight_decay=0, **rates), seed=0)
        return {name: weight.detach() - before[name] for name, weight in train.model.named_parameters()}

    plain, faster = first_step(1), first_step(5)
    assert plain["head.answers.weight"].abs().max() == pytest.approx(1e-3, rel=0.01)
    for name, change in plain.items():
        factor = 5 if name.startswith("head.") else 1
        torch.testing.assert_close(faster[name], factor * change, atol=1e-6, rtol=1e-3)
