"""What the shared loop promises, whatever the method."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods.core.randomness import seeded
from tests.methods import tiny
from tests.methods.tiny import assert_identical

GRADIENT_METHODS = ["tent", "pl", "shot_im", "tfa", "cfa_f", "cfa_c", "cfa"]
METHODS = ["source", "t3a", *GRADIENT_METHODS]
BATCHES = noise(3, 8, 3, 8, 8)
IMAGES = BATCHES[0]
LABELS = torch.arange(8) % 4


@pytest.fixture(scope="module")
def cnn():
    """A model with BatchNorm and dropout, which its caller has left in training mode."""
    with seeded(0):
        return nn.Sequential(
            nn.Conv2d(3, 6, 3),
            nn.BatchNorm2d(6),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(6, 4),
        )


@pytest.fixture(scope="module")
def vit():
    return tiny.vit()


def adapt(model, method, **settings):
    stats = shiftlab.source_stats(model, [(IMAGES / 2, LABELS)], fisher_images=0)
    return shiftlab.adapt(model, method, stats=stats, **settings)


def run(adapted):
    return tiny.run(adapted, BATCHES)


@pytest.mark.parametrize("method", METHODS)
def test_reset_is_as_new_and_nothing_of_the_callers_changes(cnn, method):
    callers_weights = copy.deepcopy(cnn.state_dict())
    callers_random_state = torch.get_rng_state()

    adapted = adapt(cnn, method)
    logits_when_new = run(adapted)
    assert adapted.diagnostics() == {"stepped": 0 if method == "source" else 1}
    adapted.reset()
    assert adapted.diagnostics() == {"stepped": 0}
    assert_identical(run(adapted.train()), logits_when_new)

    assert_identical(cnn.state_dict(), callers_weights)
    assert_identical(torch.get_rng_state(), callers_random_state)
    assert cnn.training
    for parameter in cnn.parameters():
        assert parameter.requires_grad
        assert parameter.grad is None


@pytest.mark.parametrize("method", ["cfa", "t3a"])
@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, partial(torch.autocast, "cpu")]
)
def test_the_callers_mode_makes_no_difference(cnn, method, mode):
    expected = run(adapt(cnn, method))
    with mode():  # the model and the images are copied, so that they too are made in this mode
        adapted = adapt(copy.deepcopy(cnn), method)
        adapted.reset()
        assert_identical(tiny.run(adapted, BATCHES.clone()), expected)


@pytest.mark.parametrize("method", ["cfa", "t3a"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_bad_batch_is_refused_and_leaves_no_trace(cnn, method, value):
    undisturbed = adapt(cnn, method)
    undisturbed(IMAGES)

    adapted = adapt(cnn, method)
    adapted(IMAGES)
    bad_batch = BATCHES[1].clone()
    bad_batch[3, 1, 2, 2] = value
    with pytest.raises(ValueError, match="NaN or infinity"):
        adapted(bad_batch)

    assert_identical(run(adapted), run(undisturbed))
    assert adapted.diagnostics() == undisturbed.diagnostics()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda adapted: adapted(IMAGES.byte()), "float tensor"),
        (lambda adapted: adapted(IMAGES.numpy()), "float tensor"),
        (lambda adapted: adapted(IMAGES[0]), "images × channels"),
        (lambda adapted: adapted(IMAGES[:0]), "one image or more"),
        (lambda adapted: adapted(IMAGES, LABELS), "without labels"),
        (lambda adapted: adapted(IMAGES[:1, :, :3, :3]), "batches of two or more"),
        (lambda adapted: adapted.half(), "before calling adapt"),
    ],
)
def test_misuse_names_its_cure(cnn, misuse, message):
    adapted = adapt(cnn, "tent", batch_stats=True)
    with pytest.raises(ShiftlabError, match=message):
        misuse(adapted)


def test_tent_scores_before_it_updates(vit):
    source = adapt(vit, "source")
    tent = adapt(vit, "tent", lr=1)
    assert_close(tent(BATCHES[0]), source(BATCHES[0]))
    change = tent(BATCHES[1]) - source(BATCHES[1])
    assert change.abs().max() > 1e-4


def test_source_ignores_the_batch_and_keeps_its_buffers(cnn):
    adapted = adapt(cnn, "source")
    assert_close(tiny.run(adapted, IMAGES.split(1)), adapted(IMAGES))
    assert_identical(adapted.model.state_dict(), cnn.state_dict())


def test_one_image_gives_batch_statistics(cnn):
    by_hand = copy.deepcopy(cnn).eval()
    by_hand[1].train()
    adapted = adapt(cnn, "tent", batch_stats=True)
    assert_close(adapted(IMAGES[:1]), by_hand(IMAGES[:1]))


@pytest.mark.parametrize("method", GRADIENT_METHODS)
def test_a_diverged_model_carries_on(vit, method):
    adapted = adapt(vit, method, lr=1e30, clip=None, modulate="all")
    run(adapted)
    adapted.model.norm.weight.data.fill_(torch.nan)
    assert run(adapted).isnan().all()
    adapted.reset()
    assert adapted(IMAGES).isfinite().all()


def test_a_loss_per_image_is_explained(vit):
    class Unreduced(shiftlab.GradientMethod):
        def loss(self, batch):
            return batch.logits.sum(1)

    adapted = shiftlab.adapt(vit, Unreduced)
    with pytest.raises(ShiftlabError, match=r"end with \.mean"):
        adapted(IMAGES)


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 5e-3), ("bf16", 5e-2)])
def test_a_gpu_gives_the_cpus_answers(vit, cnn, method, precision, tolerance):
    for model in (vit, cnn):
        on_cpu = adapt(model, method)
        on_gpu = adapt(copy.deepcopy(model).cuda(), method, precision=precision)
        assert_close(run(on_gpu).cpu(), run(on_cpu), atol=tolerance, rtol=0)
