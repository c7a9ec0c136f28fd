import numpy as np
import pytest
import torch
from conftest import random_note, tiny_notes
from hypothesis import given
from hypothesis import strategies as st

from nclib.models import attention
from nclib.models.fast import flash, sdpa

LENGTHS = st.lists(st.sampled_from([1, 5, 5, 64, 704, 705, 705, 768, 900]), min_size=1, max_size=3)
CASES = {
    "lengths": LENGTHS,
    "pattern": st.sampled_from(["dense", "bigbird"]),
    "layer": st.integers(0, 2),
    "asking": st.sampled_from([1, 1, 0.2, 0.005, 0]),  # the fraction of tokens, besides CLS
}


def fast_and_plain(kernel, lengths, pattern, layer, asking, device="cpu", dtype=torch.float32):
    """Outputs and gradients: of the kernel, and of a masked softmax in fp32 on the same numbers."""
    torch.manual_seed(0)
    rows = np.union1d(np.cumsum(lengths) - lengths, np.flatnonzero(torch.rand(sum(lengths)) < asking))
    inputs = [
        torch.randn(count, 2, 8).to(device, dtype).requires_grad_()
        for count in (len(rows), *[sum(lengths)] * 2)
    ]
    fast = kernel.attend(*inputs, attention.Plan(lengths, pattern, None if asking == 1 else rows), layer, 0.0)

    query, key, value = (states.float().transpose(0, 1) for states in inputs)
    allowed = attention.allowed_pairs(lengths, pattern, layer)[rows].to(device)
    plain = ((query @ key.mT / 8**0.5).masked_fill(~allowed, -torch.inf).softmax(-1) @ value).transpose(0, 1)

    upstream = torch.randn_like(fast)
    return [(output, torch.autograd.grad(output, inputs, upstream)) for output in (fast, plain.to(dtype))]


@given(**CASES)
def test_outputs_and_cpu_gradients_equal_a_plain_masked_softmax(**case):
    torch.testing.assert_close(*fast_and_plain(sdpa, **case), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pattern", ["dense", "bigbird", attention.Window(64, (0, 1, 1))])
def test_the_plain_products_of_a_cpu_in_bf16_equal_a_masked_softmax(pattern):
    both = fast_and_plain(sdpa, [5, 300, 900], pattern, 0, 1, dtype=torch.bfloat16)
    torch.testing.assert_close(*both, atol=0.04, rtol=0.04)


@pytest.mark.slow
@given(lengths=LENGTHS, reach=st.sampled_from([1, 4, 63, 64, 100]), global_tokens=st.sampled_from([0, 1, 70]))
def test_a_window_with_global_tokens_equals_a_plain_masked_softmax(lengths, reach, global_tokens):
    window = attention.Window(reach, tuple(min(global_tokens, length) for length in lengths))
    torch.testing.assert_close(*fast_and_plain(sdpa, lengths, window, 0, 1), atol=1e-4, rtol=1e-4)


@given(**CASES)
def test_the_flash_kernel_is_handed_the_right_sequences(flash_on_the_cpu, **case):
    torch.testing.assert_close(*fast_and_plain(flash, **case), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("pattern", [attention.Window(4), attention.Window(64), attention.Blocks(16, 2)])
def test_the_flash_kernel_is_handed_a_window_or_other_blocks(flash_on_the_cpu, device, pattern):
    if device == "cuda" and not flash.can_attend(torch.zeros(8, device="cuda", dtype=torch.bfloat16)):
        pytest.skip("this card has no flash attention")
    dtype, tolerance = (torch.float32, 1e-4) if device == "cpu" else (torch.bfloat16, 0.04)
    both = fast_and_plain(flash, [5, 65, 66, 300], pattern, 0, 1, device, dtype)
    torch.testing.assert_close(*both, atol=tolerance, rtol=tolerance)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kernel", "dtype", "tolerance"), [(flash, torch.bfloat16, 0.04), (sdpa, torch.float32, 1e-3)]
)
@given(**CASES)
def test_on_a_gpu_both_kernels_equal_a_plain_masked_softmax(kernel, dtype, tolerance, **case):
    if kernel is flash and not flash.can_attend(torch.zeros(8, device="cuda", dtype=dtype)):
        pytest.skip("this card has no flash attention")
    both = fast_and_plain(kernel, **case, device="cuda", dtype=dtype)
    torch.testing.assert_close(*both, atol=tolerance, rtol=tolerance)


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
def test_a_note_is_the_same_alone_packed_and_after_a_short_batch(pattern):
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
