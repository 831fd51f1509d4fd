"""NORM, Early NORM and DUA, which adapt nothing but BatchNorm's statistics."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods.core.augment import turned_crops
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.randomness import seeded
from tests.methods import tiny


def resnet(**options):
    model = tiny.resnet(widths=(4, 4, 8), **options)
    model.pretrained_cfg = tiny.UNNORMALISED
    return model


def test_norm_is_training_mode_without_memory():
    model = resnet()
    adapted = shiftlab.adapt(model, "norm")
    for images in tiny.pixels(2, 4, 3, 8, 8):
        in_training = copy.deepcopy(model).train()
        assert_close(adapted(images), in_training(images))
    assert_close(adapted.model.state_dict(), model.state_dict())


def test_early_norm_uses_the_batch_in_the_first_half_of_the_layers():
    by_hand = tiny.resnet().eval()
    layers = batch_norms(by_hand)
    assert len(layers) == 7
    for layer in layers[:3]:
        layer.train()
    images = noise(8, 3, 16, 16)
    adapted = shiftlab.adapt(tiny.resnet().eval(), "early_norm")
    assert_close(adapted(images), by_hand(images))


def test_dua_momentum_schedule_by_hand():
    with seeded(0):
        model = nn.Sequential(nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(48, 2))
    model.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    adapted = shiftlab.adapt(model, "dua", images=3)
    norm = adapted.model[0]

    # If the padding is black too, a black image's copies have the mean −2 and the variance 0.
    # The stored mean and variance start at 0 and 1.
    black = torch.full((1, 3, 4, 4), -2.0)
    stored_share = 1.0
    for momentum in (0.099, 0.09336, 0.0880584, 0):  # 0.1 × 0.94^i + 0.005, for three images
        adapted(black)
        stored_share *= 1 - momentum
        assert norm.running_mean.tolist() == pytest.approx([-2 * (1 - stored_share)] * 3)
        assert norm.running_var.tolist() == pytest.approx([stored_share] * 3)
    assert adapted.diagnostics()["stepped"] == 3 / 4


def test_dua_predicts_in_evaluation_mode_after_its_first_images():
    model = resnet()
    images = tiny.pixels(7, 3, 8, 8)
    slow = copy.deepcopy(model).train()
    generator = tiny.generator()
    for i, image in enumerate(images[:3], start=1):
        for layer in slow.modules():
            layer.momentum = 0.1 * 0.94**i + 0.005
        copies, _ = turned_crops(image, 4, flip=True, generator=generator)
        slow(copies)
    slow.eval()

    adapted = shiftlab.adapt(model, "dua", images=3, copies=4)
    assert_close(tiny.run(adapted, images.split(5)), slow(images))

    # The first three images count even if they come in two batches.
    adapted.reset()
    adapted(images[:2])
    assert_close(adapted(images[2:]), slow(images[2:]))


@pytest.mark.parametrize("method", ["norm", "dua"])
def test_a_model_without_batch_norm_is_refused(method):
    with pytest.raises(ShiftlabError, match="no BatchNorm"):
        shiftlab.adapt(resnet(groups=2), method)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batch_stats": True}, "stored statistics"),
        ({"crop": 32}, "does not fit"),
        ({"report": "best"}, "unknown key"),
    ],
)
def test_dua_refuses_settings_that_cannot_work(settings, message):
    with pytest.raises(ShiftlabError, match=message):
        adapted = shiftlab.adapt(resnet(), "dua", **settings)
        adapted(tiny.pixels(2, 3, 8, 8))
