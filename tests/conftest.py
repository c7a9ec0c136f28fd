import gc
import os
from pathlib import Path
from unittest.mock import patch

import nbformat
import numpy as np
import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

from nclib import params
from nclib.coder import calibration
from nclib.data.sequences import Vocabulary
from nclib.models import backbones
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder
from nclib.params import profiles
from nclib.run import jobs
from nclib.workbook import Workbook

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

NOTEBOOKS = profiles.BUNDLE / "notebooks"
CODES = [f"A{number:02}" for number in range(24)]
CODE_SIZE = params.CodeEncoder(layers=1, width=32, heads=2, dropout=0, attention_dropout=0)


def tiny_notes(max_length=512, attention="bigbird", dropout=0.0):
    torch.manual_seed(0)
    backbone = params.Backbone(name="tiny", attention=attention, dropout=dropout, attention_dropout=dropout)
    return backbones.load(backbone)[0].stretched(max_length)


def tiny_codes():
    torch.manual_seed(0)
    return CodeEncoder.fresh(Vocabulary(CODES), CODE_SIZE)


def tiny_dual(**options):
    return DualEncoder(tiny_notes(**options), tiny_codes())


def random_note(encoder, length, seed=0):
    return encoder.frame(np.random.default_rng(seed).choice(encoder.ordinary_ids, length - 2))


def schedule(steps, batch_size, learning_rate=3e-3, **others):
    return params.Schedule(
        steps=steps, batch_size=batch_size, learning_rate=learning_rate, warmup_steps=steps // 10, **others
    )


def gradients(objective, batch):
    """The batch's loss, and each parameter's gradient."""
    objective.model.zero_grad()
    total = 0.0
    for loss in objective.losses(objective.prepare(batch)):
        loss.value.backward()
        total += loss.value.item()
    return total, {
        name: p.grad.clone() for name, p in objective.model.named_parameters() if p.grad is not None
    }


def run_cells(notebook, folder=NOTEBOOKS, **parameters):
    """A notebook's code in this process, which spares the seconds that a kernel takes to start."""
    names = {}
    for cell in nbformat.read(profiles.notebook_file(notebook, folder), 4).cells:
        if cell.cell_type == "code":
            exec(cell.source.replace("%matplotlib inline", ""), names)
            names |= parameters if "parameters" in cell.metadata.get("tags", []) else {}
    return names


def run_in_process(profile, out, *settings, until="99"):
    """What `notecontrast run` would do, up to the notebook of that number. Returns the workbook."""
    out.mkdir(parents=True, exist_ok=True)
    profiles.save(profiles.load(profile, settings, out), out / "params.yaml")
    workbook = Workbook.open(out / "params.yaml")
    for job in jobs.plan(workbook).values():
        if job.notebook[:2] <= until and not all(stage.done for stage in job.stages):
            run_cells(job.notebook, params_path=out / "params.yaml", seed=job.seed)
    return workbook


def with_test_helpers():
    """The environment for a subprocess that imports this file and its neighbours."""
    folders = [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}


def brief_calibrator():
    """Cut the calibrator's 200 steps, which would be most of the time of a run that tests the wiring."""
    return patch.object(calibration, "STEPS", 20)


def by_sequence(query, key, value, query_bounds, key_bounds, most_queries, most_keys):
    """What the flash operator computes, and what it demands."""
    assert query_bounds.dtype == key_bounds.dtype == torch.int32 and query_bounds[0] == key_bounds[0] == 0
    queries, keys = query_bounds.diff().tolist(), key_bounds.diff().tolist()
    assert min(queries + keys) > 0 and (max(queries), max(keys)) == (most_queries, most_keys)
    pieces = zip(query.split(queries), key.split(keys), value.split(keys), strict=True)
    return [[states.transpose(0, 1) for states in piece] for piece in pieces]


@pytest.fixture(scope="module")
def flash_on_the_cpu():
    """Plain kernels under the real operator, so that its signature and derivative are used without a GPU."""

    def weights(query, key, window_size_left=None, window_size_right=None, **_):
        logits = query @ key.mT / query.shape[-1] ** 0.5
        if window_size_left is not None:  # query i sees the keys from i - left to i + right
            is_seen = torch.ones_like(logits).triu(-window_size_left).tril(window_size_right).bool()
            logits = logits.masked_fill(~is_seen, -torch.inf)
        return logits.softmax(-1)

    def forward(*arguments, **options):
        pieces = by_sequence(*arguments[:7])
        output = torch.cat([(weights(q, k, **options) @ v).transpose(0, 1) for q, k, v in pieces])
        return output, *(torch.empty(0) for _ in range(4))

    def backward(upstream, query, key, value, _output, _logsumexp, *arguments, **options):
        pieces, slopes = by_sequence(query, key, value, *arguments[:4]), []
        for (q, k, v), up in zip(
            pieces, upstream.transpose(0, 1).split(arguments[0].diff().tolist(), 1), strict=True
        ):
            weight, by_weight = weights(q, k, **options), up @ v.mT
            by_logit = weight * (by_weight - (weight * by_weight).sum(-1, keepdim=True)) / q.shape[-1] ** 0.5
            slopes.append((by_logit @ k, by_logit.mT @ q, weight.mT @ up))
        return tuple(torch.cat(parts, 1).transpose(0, 1) for parts in zip(*slopes, strict=True))

    library = torch.library.Library("aten", "IMPL")
    library.impl("_flash_attention_forward", forward, "CPU")
    library.impl("_flash_attention_backward", backward, "CPU")
    yield
    del library


def pytest_configure(config):
    """Tests run on the CPU wherever they are. Only `-m gpu`, a process of its own, sees a card."""
    config.addinivalue_line("markers", "gpu: needs a card, and runs only under `-m gpu`")
    config.addinivalue_line("markers", "slow: left out of `make quick`")
    if config.option.markexpr != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU, and `-m gpu`")


@pytest.fixture(autouse=True, scope="session")
def frozen_imports():
    """The collector need not walk again and again what the test modules imported."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """Tiny models are faster on one thread. Kernels get one too, so that their weights equal ours."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True)
def still_one_thread():
    """Fail the test that changes the number of threads, and not a later one that compares weights."""
    yield
    threads = torch.get_num_threads()
    if threads != 1:
        torch.set_num_threads(1)
        pytest.fail(f"this test has left torch with {threads} threads")


@pytest.fixture(autouse=True, scope="session")
def own_trust(tmp_path_factory):
    """What the tests trust stays out of the developer's own records."""
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("user"))
