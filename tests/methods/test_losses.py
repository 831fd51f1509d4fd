"""Loss values on an example small enough to work by hand. Clipping would hide a wrong factor."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import shiftlab
from benchmarks.baseline import Supports
from shiftlab.methods.cfa import class_loss
from shiftlab.methods.core.method import Batch

SOURCE = torch.tensor(
    [[2.0, 0, -1, 1], [3, 1, 0, 0], [0, 2, 1, -1], [-1, 3, 0, 1], [0, -1, 2, 1], [1, 0, 3, -2]]
)
LABELS = torch.tensor([0, 0, 1, 1, 2, 2])
BATCH = torch.tensor([[1.0, 0, 0, 2], [2, 1, -1, 0], [0, 2, 1, 1], [3, -1, 1, 0]])


def linear(weight, bias):
    head = nn.Linear(*weight.shape[::-1])
    head.load_state_dict({"weight": weight, "bias": bias})
    return head


HEAD = linear(
    torch.tensor([[1, 0, 0, 0.5], [0, 1, 0, -0.5], [0, 0, 1, 0]]), torch.tensor([0, 0.1, -0.1])
)


def loss_of(method, features=BATCH, source=slice(None), **settings):
    stats = shiftlab.source_stats(HEAD, [(SOURCE[source], LABELS[source])])
    adapted = shiftlab.adapt(HEAD, method, stats=stats, modulate="all", **settings)
    return adapted.loss(Batch(features, HEAD(features), features))


@pytest.mark.parametrize(
    ("method", "settings", "expected"),
    [
        ("cfa_f", {"moments": 1}, 0.258221),
        ("cfa_f", {}, 0.392689),
        ("cfa_f", {"moments": 5}, 0.436499),
        ("cfa_c", {}, 0.215612),
        ("cfa", {"class_weight": 2}, 0.392689 + 2 * 0.215612),
        ("cfa_f", {"moments": 1, "no_tanh": True}, 0.603807),
        ("cfa_f", {"no_tanh": True}, 1.224805),
        ("cfa_f", {"moments": 5, "no_tanh": True}, 2.022617),
        ("cfa_c", {"no_tanh": True}, 0.551198),
        ("tent", {}, 0.664985),
        ("pl", {}, 0.318367),
        ("shot_im", {}, -0.213787),
        ("tfa", {"covariance_weight": 0}, 1.458333),
        ("tfa", {"mean_weight": 0}, 8.505556),
    ],
)
def test_worked_losses(method, settings, expected):
    assert loss_of(method, **settings).item() == pytest.approx(expected, abs=1e-5)


def test_worked_t3a_logits():
    expected = [
        [1.8738, -0.0443, 0],
        [1.2533, 0.7404, -1],
        [0.3538, 2.1548, 1],
        [2.7794, -0.7404, 1],
    ]
    logits = shiftlab.adapt(HEAD, "t3a", filter_size=2)(BATCH)
    torch.testing.assert_close(logits, torch.tensor(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("method", "features", "source"),
    [
        ("cfa", SOURCE[:1], slice(1)),  # every distance is exactly zero
        ("cfa", BATCH[:1], slice(None)),
        ("tfa", BATCH[:1], slice(None)),
        ("cfa_c", BATCH, slice(4, None)),  # no predicted class is in the source
        ("shot_im", BATCH * 1000, slice(None)),  # a class's mean probability underflows
    ],
)
def test_gradients_stay_finite_at_the_edges(method, features, source):
    features = features.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(loss_of(method, features, source), features)
    assert gradient.isfinite().all()


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_class_loss_equals_a_loop_over_the_known_classes(seed, size):
    generator = torch.Generator().manual_seed(seed)
    h, means = torch.randn(size, 3, generator=generator), torch.randn(5, 3, generator=generator)
    predicted = torch.randint(5, (size,), generator=generator)
    known = torch.randint(2, (5,), generator=generator).float()
    present = [c for c in predicted.unique() if known[c]]
    expected = sum(
        (means[c] - h[predicted == c].mean(0)).norm() / 2 / len(present) for c in present
    )
    assert class_loss(h, predicted, means, known).item() == pytest.approx(float(expected), abs=1e-5)


@given(st.integers(0, 10**6), st.integers(1, 6), st.lists(st.integers(1, 20), max_size=6))
def test_t3a_equals_filtering_the_whole_list(seed, filter_size, sizes):
    generator = torch.Generator().manual_seed(seed)
    head = linear(torch.randn(4, 6, generator=generator) / 2, torch.randn(4, generator=generator))
    adapted, plain = (
        shiftlab.adapt(head, "t3a", filter_size=filter_size),
        Supports(head, filter_size),
    )
    for size in [3, *sizes]:
        features = torch.randn(size, 6, generator=generator)
        torch.testing.assert_close(adapted(features), plain(features), atol=1e-4, rtol=0)


def test_t3a_refuses_a_table_that_cannot_fit():
    with pytest.raises(shiftlab.ShiftlabError, match="Lower filter_size"):
        shiftlab.adapt(HEAD, "t3a", filter_size=10**9)
