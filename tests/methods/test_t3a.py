"""T3A's table of supports, against a list that is filtered anew at every batch."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import shiftlab
from benchmarks.baseline import Supports
from tests.methods import tiny


@pytest.mark.filterwarnings("ignore:.*drifted")  # random features have no mix of classes to keep
@given(
    seed=st.integers(0, 10**6),
    filter_size=st.integers(1, 6),
    later_batch_sizes=st.lists(st.integers(1, 20), max_size=6),
)
def test_t3a_equals_filtering_the_whole_list(seed, filter_size, later_batch_sizes):
    generator = tiny.generator(seed)
    head = tiny.linear(
        weight=torch.randn(4, 6, generator=generator) / 2,
        bias=torch.randn(4, generator=generator),
    )
    adapted = shiftlab.adapt(head, "t3a", filter_size=filter_size)
    plain = Supports(head, filter_size)
    for batch_size in [3, *later_batch_sizes]:
        features = torch.randn(batch_size, 6, generator=generator)
        tiny.assert_near(adapted(features), plain(features))


def test_t3a_refuses_a_table_that_cannot_fit():
    with pytest.raises(shiftlab.ShiftlabError, match="Lower filter_size"):
        shiftlab.adapt(tiny.cnn(), "t3a", filter_size=10**9)
