"""Each loss on an example small enough to work by hand, since clipping would hide a wrong factor.

The working uses NumPy and SciPy, and none of shiftlab's code.
"""

from math import sqrt

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import norm
from scipy.special import softmax
from scipy.stats import entropy, moment

import shiftlab
from shiftlab.methods.cfa import class_loss
from shiftlab.methods.core.method import Batch
from tests.methods import tiny

# The model is a bare classifier, so its inputs are its features f.
HEAD = tiny.linear(
    weight=torch.tensor([[1, 0, 0, 0.5], [0, 1, 0, -0.5], [0, 0, 1, 0]]),
    bias=torch.tensor([0, 0.1, -0.1]),
)
SOURCE = np.array(
    [
        [2.0, 0, -1, 1],
        [3, 1, 0, 0],
        [0, 2, 1, -1],
        [-1, 3, 0, 1],
        [0, -1, 2, 1],
        [1, 0, 3, -2],
    ]
)
SOURCE_LABELS = np.array([0, 0, 1, 1, 2, 2])
BATCH = np.array(
    [
        [1.0, 0, 0, 2],
        [2, 1, -1, 0],
        [0, 2, 1, 1],
        [3, -1, 1, 0],
    ]
)

# The batch's logits are (f₀ + f₃ / 2, f₁ − f₃ / 2 + 0.1, f₂ − 0.1).
LOGITS = np.array(
    [
        [2, -0.9, -0.1],
        [2, 1.1, -1.1],
        [0.5, 1.6, 0.9],
        [3, -0.9, 0.9],
    ]
)
P = softmax(LOGITS, axis=1)
PREDICTED = np.array([0, 0, 1, 0])

# The mean feature is (5/6, 5/6, 5/6, 0) in the source, and (3/2, 1/2, 1/4, 3/4) in the batch.
# These differ by (−8, 4, 7, −9) / 12.
SQUARED_MEAN_GAP = (8**2 + 4**2 + 7**2 + 9**2) / 12**2


def tensor(features):
    return torch.tensor(features, dtype=torch.float32)


def loss_of(method, features, source_rows=slice(None), **settings):
    source = [(tensor(SOURCE[source_rows]), torch.tensor(SOURCE_LABELS[source_rows]))]
    stats = shiftlab.source_stats(HEAD, source)
    adapted = shiftlab.adapt(HEAD, method, stats=stats, modulate="all", **settings)
    return adapted.loss(Batch(images=features, logits=HEAD(features), features=features))


def assert_loss(method, expected, **settings):
    loss = loss_of(method, tensor(BATCH), **settings)
    assert loss.item() == pytest.approx(expected, abs=1e-5)


def bounded(f):
    """h = tanh(standardised f), where each row is standardised over its own entries."""
    centred = f - f.mean(1, keepdims=True)
    return np.tanh(centred / np.sqrt(f.var(1, keepdims=True) + 1e-5))


def worked_moment_loss(source, batch, orders):
    """L_F = Σ_k 2⁻ᵏ ‖M_k(source) − M_k(batch)‖, where M_1 is the mean."""
    loss = norm(source.mean(0) - batch.mean(0)) / 2
    for k in range(2, orders + 1):
        loss += norm(moment(source, k) - moment(batch, k)) / 2**k
    return loss


def worked_class_loss(source, batch):
    """L_C, which is half the mean gap between class means. Only classes 0 and 1 are predicted."""
    gaps = []
    for label in (0, 1):
        source_mean = source[label == SOURCE_LABELS].mean(0)
        batch_mean = batch[label == PREDICTED].mean(0)
        gaps.append(norm(source_mean - batch_mean))
    return np.mean(gaps) / 2


def test_tent_is_the_mean_entropy():
    assert_loss("tent", entropy(P, axis=1).mean())


def test_pl_is_the_mean_surprise_at_the_predicted_class():
    assert_loss("pl", -np.log(P.max(1)).mean())


def test_shot_im_is_the_mean_entropy_less_the_entropy_of_the_mean():
    assert_loss("shot_im", entropy(P, axis=1).mean() - entropy(P.mean(0)))


def test_tfa_is_the_squared_gap_in_the_mean_and_in_the_covariance():
    assert_loss("tfa", SQUARED_MEAN_GAP, covariance_weight=0)
    covariance_gap = np.cov(SOURCE.T) - np.cov(BATCH.T)
    assert_loss("tfa", (covariance_gap**2).sum(), mean_weight=0)


def test_cfa_f_on_one_raw_moment_is_half_the_gap_in_the_mean():
    assert_loss("cfa_f", sqrt(SQUARED_MEAN_GAP) / 2, moments=1, no_tanh=True)


@pytest.mark.parametrize(
    ("settings", "orders"), [({"moments": 1}, 1), ({}, 3), ({"moments": 5}, 5)]
)
def test_cfa_f_halves_the_weight_of_each_higher_moment(settings, orders):
    on_h = worked_moment_loss(bounded(SOURCE), bounded(BATCH), orders)
    assert_loss("cfa_f", on_h, **settings)
    on_f = worked_moment_loss(SOURCE, BATCH, orders)
    assert_loss("cfa_f", on_f, no_tanh=True, **settings)


def test_cfa_c_is_half_the_mean_gap_between_class_means():
    # Each gap is between a class's mean in the source and its mean in the batch.
    gap_of_class_0 = norm(np.array([2.5, 0.5, -0.5, 0.5]) - [2, 0, 0, 2 / 3])
    gap_of_class_1 = norm(np.array([-0.5, 2.5, 0.5, 0]) - [0, 2, 1, 1])
    mean_gap = (gap_of_class_0 + gap_of_class_1) / 2
    assert_loss("cfa_c", mean_gap / 2, no_tanh=True)
    assert_loss("cfa_c", worked_class_loss(bounded(SOURCE), bounded(BATCH)))


def test_cfa_adds_its_two_halves():
    overall = worked_moment_loss(bounded(SOURCE), bounded(BATCH), orders=3)
    by_class = worked_class_loss(bounded(SOURCE), bounded(BATCH))
    assert_loss("cfa", overall + 2 * by_class, class_weight=2)


def test_t3a_scores_by_the_two_surest_supports_of_each_class():
    # The classifier assigns each of its rows w to that row's class. Class 0 then has the
    # candidates w₀, f₀, f₁ and f₃, of which f₃ and f₀ have the lowest entropy.
    w = HEAD.weight.detach().numpy()
    supports_by_class = [[BATCH[3], BATCH[0]], [w[1], BATCH[2]], [w[2]]]
    prototypes = []
    for supports in supports_by_class:
        total = sum(support / norm(support) for support in supports)
        prototypes.append(total / norm(total))

    adapted = shiftlab.adapt(HEAD, "t3a", filter_size=2)
    tiny.assert_near(adapted(tensor(BATCH)), tensor(BATCH @ np.transpose(prototypes)))


@pytest.mark.parametrize(
    ("method", "features", "source_rows"),
    [
        pytest.param("cfa", SOURCE[:1], slice(1), id="every distance is exactly zero"),
        pytest.param("cfa", BATCH[:1], slice(None), id="one image has no moments"),
        pytest.param("tfa", BATCH[:1], slice(None), id="one image has no covariance"),
        pytest.param("cfa_c", BATCH, slice(4, None), id="no predicted class is in the source"),
        pytest.param("shot_im", BATCH * 1000, slice(None), id="a mean probability underflows"),
    ],
)
def test_gradients_stay_finite_at_the_edges(method, features, source_rows):
    features = tensor(features).requires_grad_()
    (gradient,) = torch.autograd.grad(loss_of(method, features, source_rows), features)
    assert gradient.isfinite().all()


@given(seed=st.integers(0, 10**6), batch_size=st.integers(1, 12))
def test_class_loss_equals_a_loop_over_the_known_classes(seed, batch_size):
    generator = tiny.generator(seed)
    h = torch.randn(batch_size, 3, generator=generator)
    source_means = torch.randn(5, 3, generator=generator)
    predicted = torch.randint(5, (batch_size,), generator=generator)
    known = torch.randint(2, (5,), generator=generator).float()

    labels = [label for label in predicted.unique() if known[label]]
    expected = 0.0
    for label in labels:
        gap = source_means[label] - h[predicted == label].mean(0)
        expected += gap.norm().item() / 2 / len(labels)
    assert class_loss(h, predicted, source_means, known).item() == pytest.approx(expected, abs=1e-5)
