"""The fast paths between the embeddings and the loss, each against a plain one."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import CODES, gradients, random_note, schedule, tiny_codes, tiny_dual, tiny_notes
from hypothesis import given
from hypothesis import strategies as st

from nclib.models import devices
from nclib.models.fast import flash, layers, vocabulary_loss
from nclib.models.heads.prompt import PromptHead
from nclib.objectives import contrastive
from nclib.objectives.contrastive import Contrastive
from nclib.objectives.masked_lm import MaskedLM
from nclib.objectives.multilabel import MultiLabel
from nclib.params import Compute
from nclib.train import steps
from nclib.train.steps import Batch

BATCH = Batch([0, 1, 2, 3], seed=0)


def objectives(token_budget=1500, dropout=0.0):
    """One of each kind, on short and long notes."""
    dual, notes, codes = tiny_dual(max_length=1024, dropout=dropout), tiny_notes(1024), tiny_codes()
    texts = [random_note(notes, length, length) for length in (900, 12, 750, 40)]
    code_sets = [codes.vocabulary.encounter(CODES[:count]) for count in (3, 4, 5, 9)]
    head = PromptHead(tiny_notes(1024), ["Fever", "Cough"], "linear")
    return {
        "codes": MaskedLM(codes, code_sets, 0.2, token_budget),
        "notes": MaskedLM(notes, texts, 0.2, token_budget),
        "pairs": Contrastive(dual, texts, code_sets, 4, token_budget, 0.2),
        "prompts": MultiLabel(head, texts, np.eye(4, 2, dtype=bool), token_budget),
    }


def as_vector(result):
    return torch.cat([gradient.flatten().cpu() for gradient in result[1].values()])


def assert_nearly(result, expected, tolerance):
    assert result[0] == pytest.approx(expected[0], rel=tolerance)
    assert (as_vector(result) - as_vector(expected)).norm() < tolerance * as_vector(expected).norm()


@pytest.mark.parametrize("pattern", ["dense", "bigbird"])
def test_chosen_rows_equal_those_rows_of_the_whole(pattern):
    encoder = tiny_notes(1024, pattern)
    batch = encoder.pack([random_note(encoder, length, length) for length in (900, 7, 800)])
    rows, upstream = np.array([[1000, 3, 899], [3, 900, 500]]), torch.randn(2, 3, 32)
    weights = list(encoder.lm.base_model.parameters())
    both = [
        (one, torch.autograd.grad(one, weights, upstream))
        for one in (encoder(batch, rows), encoder(batch)[rows])
    ]
    torch.testing.assert_close(*both, atol=1e-4, rtol=1e-3)


def test_slabs_equal_the_whole(monkeypatch):
    objective = objectives()["notes"]
    whole = gradients(objective, BATCH)
    monkeypatch.setattr(layers, "CPU_SLAB", 100)
    torch.testing.assert_close(gradients(objective, BATCH), whole, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_each_element_alone_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    output = layers.dropout(torch.ones(100_001, 5), rate)
    assert output.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (output == 0).float().mean(0).tolist() == pytest.approx([rate] * 5, abs=0.005)
    torch.testing.assert_close(output.T.corrcoef(), torch.eye(5), atol=0.015, rtol=0)


@given(rows=st.sampled_from([1, 255, 256, 257, 600]), frozen=st.sampled_from([None, 0, 1]))
def test_the_vocabulary_loss_is_cross_entropy(rows, frozen):
    torch.manual_seed(0)
    states, decoder, labels = torch.randn(rows, 8), torch.nn.Linear(8, 37), torch.randint(37, (rows,))
    learning = [
        one.requires_grad_(place != frozen)
        for place, one in enumerate([states, decoder.weight, decoder.bias])
    ]
    learning = [one for one in learning if one.requires_grad]
    losses = (
        vocabulary_loss.cross_entropy(states, decoder, labels),
        F.cross_entropy(decoder(states), labels, reduction="sum"),
    )
    torch.testing.assert_close(
        *[(loss, torch.autograd.grad(loss / 7, learning)) for loss in losses], atol=1e-5, rtol=1e-4
    )


@pytest.mark.parametrize("kind", ["codes", "notes", "prompts"])
def test_bf16_is_close_to_fp32_and_not_the_same(kind):
    objective = objectives()[kind]
    exact = gradients(objective, BATCH)
    devices.place(objective.model, Compute(device="cpu", precision="bf16"))
    rounded = gradients(objective, BATCH)
    assert_nearly(rounded, exact, 0.03)
    assert not torch.equal(as_vector(rounded), as_vector(exact))


@pytest.mark.parametrize("has_bf16", [False, True])
def test_only_native_precision_depends_on_the_cpu(has_bf16, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16})
    for precision, expected in {"auto": False, "native": has_bf16, "bf16": True, "fp32": False}.items():
        with devices.mixed_precision(Compute(precision=precision), torch.device("cpu")):
            assert ((torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.bfloat16) == expected


@pytest.mark.slow
def test_compiled_layers_equal_eager_ones_and_new_lengths_compile_nothing(monkeypatch):
    """Traced as on a GPU, but run without generating code, which takes a compiler and a minute."""
    monkeypatch.setattr(
        devices, "compiled", lambda f: torch.compile(f, dynamic=True, fullgraph=True, backend="aot_eager")
    )
    objective = objectives()["notes"]
    eager = gradients(objective, BATCH)
    devices.place(objective.model, Compute(device="cpu", compile=True))
    torch.testing.assert_close(gradients(objective, BATCH), eager, atol=1e-6, rtol=1e-4)
    objective.examples = [random_note(objective.model, length) for length in (333, 1000, 61, 20)]
    with torch.compiler.set_stance("fail_on_recompile"):
        gradients(objective, BATCH)


@pytest.mark.parametrize("kind", ["codes", "notes", "pairs", "prompts"])
@pytest.mark.parametrize("has_flash", [True, False])
def test_a_step_never_reads_from_the_device(monkeypatch, kind, has_flash):
    """Tensors on the meta device have shapes and no values, so any read fails. It takes a GPU's branches."""
    objective = objectives(dropout=0.1)[kind]
    objective.model.to("meta")
    monkeypatch.setattr(flash, "can_attend", lambda query: has_flash)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())  # meta has none
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    optimizer = torch.optim.SGD(objective.model.parameters())
    assert steps.Steps(objective, optimizer, schedule(2, 2, accumulate=2), 0).backpropagate(1)["loss"].is_meta


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["codes", "notes", "pairs", "prompts"])
@pytest.mark.parametrize(
    ("compute", "tolerance"),
    [
        (Compute(precision="fp32", compile=False), 2e-3),
        (Compute(compile=False), 0.05),
        (Compute(compile=True), 0.05),
    ],
    ids=["as an older card", "eager", "compiled"],
)
def test_a_gpu_has_the_gradients_of_the_cpu(kind, compute, tolerance):
    objective = objectives()[kind]
    if kind == "pairs":  # or else the vectors differ by less than bf16 can tell
        for name, weight in objective.model.named_parameters():
            if weight.ndim == 2 and "projection" not in name:
                weight.data *= 10
    on_cpu = gradients(objective, BATCH)
    devices.place(objective.model, compute)
    assert_nearly(gradients(objective, BATCH), on_cpu, tolerance)


@pytest.mark.gpu
def test_on_a_gpu_chunks_replay_their_dropout(monkeypatch):
    objective = objectives(dropout=0.3)["pairs"]
    devices.place(objective.model, Compute(compile=True)).train()
    torch.manual_seed(1)
    cached = gradients(objective, BATCH)
    monkeypatch.setattr(contrastive, "cached_chunks", lambda *_: 0)
    torch.manual_seed(1)
    assert_nearly(cached, gradients(objective, BATCH), 0.02)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["codes", "notes", "pairs", "prompts"])
def test_on_a_gpu_a_step_never_waits(kind):
    objective, plan = objectives()[kind], schedule(2, 4)
    devices.place(objective.model, Compute(compile=True))
    stepper = steps.Steps(objective, steps.optimizer_for(objective.model, plan, {}), plan, 0, workers=2)
    try:
        for step in (1, 2):  # the first compiles
            loss = stepper.backpropagate(step)["loss"]
            stepper.update(step)
            torch.cuda.set_sync_debug_mode("error")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
