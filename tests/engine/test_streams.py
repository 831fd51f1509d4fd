"""The orders and batches in which a stream's images arrive."""

from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftlab.data.images import ImageSet, concatenate
from shiftlab.engine.spec import Run
from shiftlab.engine.streams import Order, Stream, arrange, arrival, canonical_order, levels
from shiftlab.errors import ShiftlabError

DOMAINS = [np.repeat(np.arange(10), 30)] * 3  # sorted by class, as folders are


def repeats(values):
    """The share of images that follow one of their own kind."""
    return (values[1:] == values[:-1]).mean()


@given(st.sampled_from(get_args(Order)), st.integers(0, 2**32 - 1))
def test_every_image_comes_once_and_the_seed_decides_when(order, seed):
    rows = arrange(order, DOMAINS, seed, 0.1)
    assert sorted(rows) == list(range(900))
    assert (rows == arrange(order, DOMAINS, seed, 0.1)).all()
    assert (rows != arrange(order, DOMAINS, seed + 1, 0.1)).any()


def test_continual_takes_the_domains_in_turn_and_shuffles_within_each():
    rows = arrange("continual", DOMAINS, 1)
    assert (rows // 300 == np.repeat([0, 1, 2], 300)).all()
    assert repeats(np.concatenate(DOMAINS)[rows]) == pytest.approx(1 / 10, abs=0.03)


def test_mixed_draws_each_image_from_any_domain():
    assert repeats(arrange("mixed", DOMAINS, 1) // 300) == pytest.approx(1 / 3, abs=0.05)


def test_dirichlet_brings_classes_in_runs_that_lengthen_as_concentration_falls():
    labels = np.concatenate(DOMAINS)

    def runs(concentration):
        arriving = labels[arrange("dirichlet", DOMAINS, 1, concentration)]
        return 1 + np.count_nonzero(np.diff(arriving))

    assert 10 <= runs(0.01) < 20  # each class stays almost whole
    assert runs(0.01) < runs(1) < runs(1000) <= 100  # at most every class in every slot


def test_a_caller_that_changes_its_dirichlet_order_changes_no_other():
    rows = arrange("dirichlet", DOMAINS, 1, 0.1)
    expected = rows.tolist()
    rows.sort()
    assert arrange("dirichlet", DOMAINS, 1, 0.1).tolist() == expected


@pytest.mark.parametrize("classes", [10, 100, 1000])
def test_dirichlet_takes_ten_images_a_class(classes):
    labels = np.arange(10 * classes) % classes
    rows = arrange("dirichlet", [labels], 1, 0.01)
    assert sorted(rows) == list(range(len(labels)))
    assert repeats(labels[rows]) > 3 / classes


@pytest.mark.parametrize(("order", "length"), [("continual", 30), ("gradual", 30), ("mixed", 60)])
def test_sorted_streams_are_the_shuffled_ones_sorted_stably_by_class(order, length):
    """`length` is that of the parts that are sorted: each domain, or the pool of both."""
    domains = [np.arange(30) % 3] * 2
    labels = np.concatenate(domains)
    shuffled = arrange(order, domains, 1).reshape(-1, length)
    expected = [sorted(part, key=labels.__getitem__) for part in shuffled]
    assert arrange(f"{order}+sorted", domains, 1).reshape(-1, length).tolist() == expected


@pytest.mark.parametrize(
    ("order", "sizes"), [("continual", [4, 4, 2]), ("continual+sorted", [4, 1, 4, 1])]
)
def test_a_batch_spans_two_passes_in_some_orders_and_two_rounds_in_none(order, sizes):
    stream = Stream("data", ("fog", "snow"), order=order, batch_size=4, rounds=2)
    batches = arrival(Run("net", stream, "tent", "{}", seed=1), [np.arange(5)] * 2)
    assert [len(batch) for batch in batches] == sizes * 2
    first_round, second_round = np.split(np.concatenate(batches), 2)
    assert sorted(first_round) == list(range(10))
    assert sorted(second_round) == list(range(10, 20))


def test_gradual_goes_up_and_down_in_one_order():
    assert levels("gradual", 5) == [1, 2, 3, 4, 5, 4, 3, 2, 1]
    first, second, third = np.split(arrange("gradual", DOMAINS, 1), 3)
    assert (first == second - 300).all()
    assert (first == third - 600).all()


def test_an_order_has_one_spelling():
    assert (
        canonical_order(["Sorted", "continual"])
        == canonical_order("continual + sorted")
        == "continual+sorted"
    )
    assert canonical_order("continual, gradual") == "gradual"


def test_dirichlet_refuses_a_stream_too_short_for_its_slots():
    with pytest.raises(ShiftlabError, match="50 images of 10 classes"):
        arrange("dirichlet", [np.arange(50) % 10], 1, 0.01)


@given(st.lists(st.integers(0, 11), min_size=1))
def test_joined_sets_read_any_rows_in_the_order_asked(rows):
    pixels = np.arange(12, dtype=np.uint8).reshape(-1, 1, 1, 1)
    pieces = np.split(pixels, [3, 8])
    parts = [ImageSet(np.zeros(len(piece), int), ("a",), piece.__getitem__) for piece in pieces]
    assert concatenate(parts).read(np.array(rows)).ravel().tolist() == rows
