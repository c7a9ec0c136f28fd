from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import random_note, tiny_notes
from hypothesis import given
from hypothesis import strategies as st

from nclib import attention

LENGTHS = st.lists(st.sampled_from([1, 5, 5, 64, 704, 705, 768, 900]), min_size=1, max_size=3)


@given(lengths=LENGTHS, pattern=st.sampled_from(["dense", "bigbird"]), layer=st.integers(0, 2))
def test_pitfall_23_outputs_and_cpu_gradients_equal_a_plain_masked_softmax(lengths, pattern, layer):
    torch.manual_seed(0)
    query, key, value = inputs = [torch.randn(1, 2, sum(lengths), 4, requires_grad=True) for _ in range(3)]
    module = SimpleNamespace(layer_idx=layer)
    fast, _ = attention.packed_attention(module, *inputs, None, lengths=lengths, pattern=pattern, scaling=0.3)

    allowed = attention.allowed_pairs(lengths, pattern, layer)
    weights = (0.3 * query @ key.mT).masked_fill(~allowed, -torch.inf).softmax(-1)
    plain = (weights @ value).transpose(1, 2)

    torch.testing.assert_close(fast, plain, atol=1e-5, rtol=1e-4)
    upstream = torch.randn_like(plain)
    both = [torch.autograd.grad(output, inputs, upstream) for output in (fast, plain)]
    torch.testing.assert_close(*both, atol=1e-4, rtol=1e-4)


def test_bigbird_is_a_window_two_global_blocks_and_three_random_ones():
    blocks = attention.allowed_pairs([20 * 64], "bigbird")[::64, ::64]
    assert blocks[[0, -1]].all() and blocks[:, [0, -1]].all()
    assert all(blocks.diagonal(offset).all() for offset in (-1, 0, 1))
    assert blocks.sum(1).tolist() == [20, 7, *[8] * 16, 7, 20]
    assert attention.allowed_pairs([704], "bigbird").all()
    assert not attention.allowed_pairs([705], "bigbird").all()


def test_random_blocks_stay_as_checkpoints_were_trained_with():
    assert attention.attended_blocks(12, 0)[4].tolist() == [0, 4, 5, 6, 11, 8, 1, 9]
    assert not np.array_equal(attention.attended_blocks(12, 0), attention.attended_blocks(12, 1))


@pytest.mark.parametrize("pattern", ["dense", "bigbird"])
@torch.no_grad()
def test_pitfall_17_a_note_is_the_same_alone_packed_and_after_a_short_batch(pattern):
    encoder = tiny_notes(2048, pattern).eval()
    note, short, other = (random_note(encoder, length, length) for length in (1500, 9, 800))
    alone = encoder(encoder.pack([note]))
    torch.testing.assert_close(encoder(encoder.pack([short, note, other]))[9:1509], alone)
    encoder(encoder.pack([short]))
    assert torch.equal(encoder(encoder.pack([note])), alone)
    assert torch.equal(encoder.train()(encoder.pack([note])), alone)


@torch.no_grad()
def test_the_pattern_reaches_the_encoder():
    dense, sparse = (tiny_notes(2048, pattern).eval() for pattern in ("dense", "bigbird"))
    short, long = (dense.pack([random_note(dense, length)]) for length in (704, 1500))
    assert torch.equal(dense(short), sparse(short))
    assert not torch.allclose(dense(long), sparse(long), atol=1e-5)
