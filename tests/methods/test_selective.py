"""EATA, SAR, DeYO and ROID, each against a slow, image-by-image version and checks by hand."""

import copy
from math import exp, log

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import shiftlab
from shiftlab import ShiftlabError
from shiftlab.methods.core.augment import jittered, shuffled_tiles
from shiftlab.methods.core.method import Batch
from shiftlab.methods.core.randomness import seeded
from shiftlab.methods.eata import default_similarity
from shiftlab.methods.roid import rescaled, smoothed_prior
from tests.methods import tiny
from tests.methods.tiny import assert_identical, assert_near, descend, entropy

BATCHES = tiny.pixels(4, 16, 3, 8, 8)
IMAGE_COUNT = 4 * 16
BLANK_BATCH = torch.zeros(4, 3, 8, 8)
LN_C = log(10)
LR = 0.01

# These are the parameters of `model` that adapt.
FIRST_NORM = ["1.weight", "1.bias"]
BOTH_NORMS = [*FIRST_NORM, "4.weight", "4.bias"]


@pytest.fixture
def model():
    """A CNN whose predictions range from sure to unsure, so that every filter has work to do."""
    with seeded(0):
        network = nn.Sequential(
            nn.Conv2d(3, 4, 3),
            nn.BatchNorm2d(4),
            nn.Tanh(),
            nn.Conv2d(4, 4, 3),
            nn.BatchNorm2d(4),
            nn.Tanh(),
            nn.Flatten(),
            nn.Linear(64, 10),
        )
    network[-1].weight.data *= 10
    network.pretrained_cfg = tiny.UNNORMALISED
    return network


def confident_vit(depth=2):
    network = tiny.vit(classes=10, depth=depth, heads=1)
    network.head.weight.data *= 100
    return network


def stats_of(model, **options):
    source = [(1 - BATCHES[0], torch.arange(16) % 10)]
    return shiftlab.source_stats(model, source, **options)


class Slow:
    """A plain copy of a model, with an optimiser for its parameters θ that are named."""

    def __init__(self, model, names, nesterov=False):
        self.model = copy.deepcopy(model).train()
        self.theta = {name: self.model.get_parameter(name) for name in names}
        self.optimizer = torch.optim.SGD(self.theta.values(), LR, momentum=0.9, nesterov=nesterov)

    def assert_weights_of(self, adapted):
        assert_close(dict(adapted.model.named_parameters()), dict(self.model.named_parameters()))


def cosine(a, b):
    return a @ b / a.norm() / b.norm()


def mean(values):
    return sum(values) / len(values)


def from_0_to_1(values):
    return (values - values.min()) / (values.max() - values.min())


# EATA


def test_eata_equals_the_slow_version(model):
    stats = stats_of(model)
    adapted = shiftlab.adapt(model, "eata", stats=stats, lr=LR, fisher_weight=500.0)
    slow = Slow(model, BOTH_NORMS)
    e_0 = 0.4 * LN_C
    m = None
    reliable_count = 0
    selected_count = 0
    for images in BATCHES:
        logits = slow.model(images)
        reliable = [z for z in logits if entropy(z) < e_0]
        selected = [z for z in reliable if m is None or cosine(z.softmax(0), m) < 0.4]
        loss = mean([exp(e_0 - entropy(z).item()) * entropy(z) for z in selected])
        for name, theta in slow.theta.items():
            theta_0 = model.get_parameter(name).detach()
            loss = loss + 500 * (stats.fisher[name] * (theta - theta_0) ** 2).sum()
        descend(slow.optimizer, loss)
        p = mean([z.detach().softmax(0) for z in selected])
        m = p if m is None else 0.9 * m + 0.1 * p

        assert_near(adapted(images), logits)
        slow.assert_weights_of(adapted)
        reliable_count += len(reliable)
        selected_count += len(selected)

    assert 0 < selected_count < reliable_count < IMAGE_COUNT
    assert adapted.diagnostics() == {
        "stepped": 1,
        "passed_entropy": reliable_count / IMAGE_COUNT,
        "passed_diversity": selected_count / IMAGE_COUNT,
    }


def test_eata_has_its_authors_constants_for_a_thousand_classes():
    model = tiny.resnet(classes=1000, widths=(4, 4, 4))
    adapted = shiftlab.adapt(model, "eata", stats=stats_of(model))
    assert adapted.epsilon == pytest.approx(0.05)
    assert adapted.beta == pytest.approx(2000)

    # A prediction whose entropy is all but 0 has the weight exp(0.4 ln 1000).
    logits = 25 * torch.eye(1, 1000, dtype=torch.float64)
    loss = adapted.loss(Batch(images=None, logits=logits, features=None))
    weight = loss / entropy(logits[0])
    assert weight.item() == pytest.approx(1000**0.4, abs=0.01)


def test_eatas_similarity_is_the_one_in_use_for_cifar():
    assert default_similarity(10) == pytest.approx(0.4)
    assert default_similarity(100) == pytest.approx(0.1)


@pytest.mark.parametrize("classes", [2, 30, 200, 21843])
def test_eatas_similarity_can_be_met_with_any_number_of_classes(classes):
    least_cosine = classes**-0.5  # between a prediction and the uniform one
    similarity = default_similarity(classes) * (1 + 1e-9)  # which allows for rounding
    assert least_cosine <= similarity < 1


def test_eata_says_when_it_lacks_fisher_information(model):
    stats = stats_of(model, fisher_images=0)
    with pytest.raises(ShiftlabError, match="no Fisher information"):
        shiftlab.adapt(model, "eata", stats=stats)
    without_penalty = shiftlab.adapt(model, "eata", stats=stats, fisher_weight=0)
    without_penalty(BATCHES[0])
    assert without_penalty.diagnostics()["stepped"] == 1


# SAR


def test_sar_equals_the_slow_version(model):
    rho = 0.5
    adapted = shiftlab.adapt(model, "sar", lr=LR, rho=rho)
    slow = Slow(model, FIRST_NORM)
    e_0 = 0.4 * LN_C
    reliable_count = 0
    selected_count = 0
    for images in BATCHES:
        logits = slow.model(images)
        reliable = [i for i, z in enumerate(logits) if entropy(z) < e_0]
        gradients = torch.autograd.grad(entropy(logits[reliable]).mean(), list(slow.theta.values()))
        uphill = copy.deepcopy(slow.model)
        for name, gradient in zip(slow.theta, gradients, strict=True):
            uphill.get_parameter(name).data += rho * gradient / torch.cat(gradients).norm()

        selected = [z for z in uphill(images)[reliable] if entropy(z) < e_0]
        uphill.zero_grad()
        entropy(torch.stack(selected)).mean().backward()
        for name, theta in slow.theta.items():
            theta.grad = uphill.get_parameter(name).grad
        slow.optimizer.step()

        assert_near(adapted(images), logits)
        slow.assert_weights_of(adapted)
        reliable_count += len(reliable)
        selected_count += len(selected)

    assert 0 < selected_count < reliable_count < IMAGE_COUNT
    assert adapted.diagnostics() == {
        "stepped": 1,
        "recoveries": 0,
        "passed_entropy": reliable_count / IMAGE_COUNT,
        "passed_perturbed": selected_count / IMAGE_COUNT,
    }


def test_sar_looks_uphill_by_rho_and_comes_back(model):
    adapted = shiftlab.adapt(model, "sar")
    adapted(BATCHES[0])

    def theta():
        return torch.cat(list(adapted.trained.values()))

    before = theta()
    with adapted.uphill():
        distance = (theta() - before).norm()
    assert distance.item() == pytest.approx(0.05, abs=1e-6)
    assert_identical(theta(), before)


def test_sar_recovers_below_a_threshold_that_scales_with_the_classes(model):
    adapted = shiftlab.adapt(model, "sar", lr=LR)
    logits_when_new = tiny.run(adapted, BATCHES)

    # With ten classes, the threshold is 0.2 ln 10 / ln 1000 = 0.0667.
    adapted.e = 0.07
    adapted.recover_if_collapsed(0.05)
    assert adapted.e == pytest.approx(0.9 * 0.07 + 0.1 * 0.05)  # 0.068
    assert adapted.diagnostics()["recoveries"] == 0

    adapted.recover_if_collapsed(0.05)  # which makes 0.0662
    assert adapted.e is None
    assert adapted.diagnostics()["recoveries"] == 1
    assert_identical(tiny.run(adapted, BATCHES), logits_when_new)


# DeYO


def test_deyo_equals_the_slow_version(model):
    adapted = shiftlab.adapt(model, "deyo", lr=LR)
    slow = Slow(model, FIRST_NORM)
    generator = tiny.generator()
    confident_count = 0
    selected_count = 0
    for images in BATCHES:
        logits = slow.model(images)
        confident = [i for i, z in enumerate(logits) if entropy(z) < 0.5 * LN_C]
        shuffled_logits = slow.model(shuffled_tiles(images[confident], 4, generator))
        losses = []
        for z, z_shuffled in zip(logits[confident], shuffled_logits, strict=True):
            drops = z.softmax(0) - z_shuffled.softmax(0)
            drop = drops[z.argmax()].item()
            if drop > 0.2:
                weight = exp(0.4 * LN_C - entropy(z).item()) + exp(drop)
                losses.append(weight * entropy(z))
        descend(slow.optimizer, mean(losses))

        assert_near(adapted(images), logits)
        slow.assert_weights_of(adapted)
        confident_count += len(confident)
        selected_count += len(losses)

    assert 0 < selected_count < confident_count < IMAGE_COUNT
    assert adapted.diagnostics() == {
        "stepped": 1,
        "passed_entropy": confident_count / IMAGE_COUNT,
        "passed_shape": selected_count / IMAGE_COUNT,
    }


def test_deyo_takes_no_step_when_all_tiles_are_alike():
    one_colour_each = BATCHES[0][..., :1, :1].expand_as(BATCHES[0])
    adapted = shiftlab.adapt(confident_vit(), "deyo", margin=1.0)
    adapted(one_colour_each)
    assert adapted.diagnostics() == {"stepped": 0, "passed_entropy": 1, "passed_shape": 0}


# ROID


def test_roid_equals_the_slow_version(model):
    model.pretrained_cfg = {"mean": (0.25,) * 3, "std": (0.5,) * 3}
    adapted = shiftlab.adapt(model, "roid", lr=LR)
    slow = Slow(model, BOTH_NORMS, nesterov=True)
    generator = tiny.generator()
    m = torch.full((10,), 0.1)
    short_batch = BATCHES[3, :6]
    for images in [*BATCHES[:3], short_batch]:
        logits = slow.model(images)
        p = logits.detach().softmax(1)
        diversity = from_0_to_1(torch.stack([1 - cosine(row, m) for row in p]))
        certainty = from_0_to_1(-entropy(logits.detach()))
        selected = [i for i in range(len(images)) if diversity[i] >= diversity.mean()]
        view_pixels = jittered(images[selected] * 0.5 + 0.25, flip=True, generator=generator)
        view_logits = slow.model((view_pixels - 0.25) / 0.5)

        loss = 0
        for i, p_view in zip(selected, view_logits.softmax(1), strict=True):
            p_image = logits[i].softmax(0)
            ratio = -sum(r * torch.log(r / (1 - r) + 1e-5) for r in p_image.clamp(max=0.99))
            consistency = -(p_image @ p_view.log() + p_view @ p_image.log()) / 2
            weight = exp(3 * diversity[i] * certainty[i])
            loss = loss + weight * (ratio + consistency) / 16
        descend(slow.optimizer, loss)
        m = 0.9 * m + 0.1 * p.mean(0)
        for name, theta in slow.theta.items():
            theta.data = 0.99 * theta.data + 0.01 * model.get_parameter(name).data

        gamma = max(1 / len(images), 1 / 10) / p.mean(0).max()
        prior = (p.mean(0) + gamma) / (1 + 10 * gamma)
        assert_near(adapted(images), logits * prior)
        slow.assert_weights_of(adapted)


def test_roids_weights_and_prior_by_hand(model):
    logits = model(BATCHES[0]).detach()
    _, weights = shiftlab.adapt(model, "roid").select_and_weigh(logits)
    assert weights.min() >= 1
    assert weights.max().item() == pytest.approx(exp(3))
    assert smoothed_prior(logits).sum().item() == pytest.approx(1)
    assert rescaled(torch.tensor([2.0, 4, 3])).tolist() == [0, 1, 0.5]
    assert rescaled(torch.tensor([2.0, 2])).tolist() == [1, 1]


@pytest.mark.parametrize("size", [1, 4])
def test_roid_with_a_window_learns_as_from_whole_batches(model, size):
    """The stream is two windows of eight images, which arrive `size` at a time."""
    stream = BATCHES[0]
    whole = shiftlab.adapt(model, "roid", lr=LR)
    windowed = shiftlab.adapt(model, "roid", lr=LR, window=8)
    logits = tiny.run(windowed, stream.split(size))

    first_window = whole(stream[:8])
    assert_close(logits[8 - size : 8], first_window[-size:])

    # Between two steps, BatchNorm sees the latest eight images.
    between_steps = whole.predict(stream[size : 8 + size]).logits
    assert_close(logits[8 : 8 + size], between_steps[-size:])

    second_window = whole(stream[8:])
    assert_close(logits[-size:], second_window[-size:])
    assert_close(windowed.trained, whole.trained)


def test_roid_refuses_single_images_but_not_a_short_last_batch(model):
    single_image = BATCHES[0, :1]
    adapted = shiftlab.adapt(model, "roid")
    with pytest.raises(ShiftlabError, match="set window"):
        adapted(single_image)
    for images in (BATCHES[0], single_image, BLANK_BATCH, BATCHES[1]):
        assert adapted(images).isfinite().all()


# What they share


@pytest.mark.parametrize("method", ["sar", "deyo"])
def test_the_top_of_a_transformer_stays_frozen(method):
    def trained_blocks(adapted):
        return {name.partition(".norm")[0] for name in adapted.trained}

    first_nine = {f"blocks.{i}" for i in range(9)}
    adapted = shiftlab.adapt(confident_vit(depth=12), method)
    assert trained_blocks(adapted) == first_nine
    adapted(BATCHES[0])
    adapted.reset()
    assert trained_blocks(adapted) == first_nine

    unfrozen = shiftlab.adapt(confident_vit(depth=12), method, freeze_top=False)
    norms = 2 * 12 + 1
    assert len(unfrozen.trained) == 2 * norms  # a scale and a shift each


@pytest.mark.parametrize("method", ["eata", "sar", "deyo"])
def test_an_empty_selection_does_not_coast_on_momentum(model, method):
    adapted = shiftlab.adapt(model, method, stats=stats_of(model), lr=LR)
    adapted(BATCHES[0])
    before = copy.deepcopy(adapted.trained)
    adapted(BLANK_BATCH)  # which gets only unsure predictions
    assert_identical(adapted.trained, before)
    assert adapted.diagnostics()["stepped"] == 0.5


@pytest.mark.parametrize(
    ("method", "settings"), [("eata", {}), ("sar", {}), ("deyo", {}), ("roid", {"window": 24})]
)
def test_reset_clears_everything(model, method, settings):
    adapted = shiftlab.adapt(model, method, stats=stats_of(model), lr=LR, **settings)
    logits = tiny.run(adapted, BATCHES[:3])
    diagnostics = adapted.diagnostics()
    adapted.reset()
    assert_identical(tiny.run(adapted, BATCHES[:3]), logits)
    assert adapted.diagnostics() == diagnostics
