import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from nclib.data.tokens import Tokens
from nclib.models.packing import chunks, in_given_order, pack


def test_a_pack_holds_no_padding_and_restarts_positions():
    batch = pack([Tokens(np.array([7, 8, 9])), Tokens(np.array([4, 5]), np.array([-3, 2]), np.array([0, 1]))])
    assert batch.ids.tolist() == [7, 8, 9, 4, 5]
    assert batch.positions.tolist() == [0, 1, 2, 0, 1]
    assert batch.days.tolist() == [0, 0, 0, -3, 2]
    assert batch.current.tolist() == [0, 0, 0, 0, 1]
    assert batch.starts.tolist() == [0, 3]


@given(lengths=st.lists(st.integers(1, 50), min_size=1, max_size=30), budget=st.integers(1, 120))
def test_chunks_keep_to_the_budget_and_can_be_undone(lengths, budget):
    groups = chunks([Tokens(np.zeros(length)) for length in lengths], budget)
    assert all(len(group) == 1 or sum(lengths[i] for i in group) <= budget for group in groups)
    assert in_given_order([torch.tensor(group) for group in groups], groups).tolist() == list(
        range(len(lengths))
    )


@given(lengths=st.lists(st.integers(1, 50), min_size=1, max_size=30), budget=st.integers(1, 120))
def test_chunks_can_keep_the_given_order_and_are_still_as_full_as_the_budget_allows(lengths, budget):
    groups = chunks(lengths, budget, size=int, shortest_first=False)
    assert [index for group in groups for index in group] == list(range(len(lengths)))
    sizes = [sum(lengths[i] for i in group) for group in groups]
    assert all(len(group) == 1 or size <= budget for group, size in zip(groups, sizes, strict=True))
    assert all(size + lengths[after[0]] > budget for size, after in zip(sizes[:-1], groups[1:], strict=True))
