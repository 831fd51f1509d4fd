"""NORM, DUA, TTT and the views that they use."""

import copy
from math import exp

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import shiftlab
from shiftlab import ShiftlabError
from shiftlab.methods import ttt
from shiftlab.methods.core.augment import Normalisation, turned_crops
from shiftlab.models.nets.architectures import build, seeded

PLAIN = {"mean": (0.0,) * 3, "std": (1.0,) * 3}


def generator():
    return torch.Generator().manual_seed(0)


def pixels(*shape):
    return torch.rand(shape, generator=generator())


def resnet(architecture="resnet26", **options):
    model = build(architecture, 5, blocks=1, widths=(4, 4, 8), **options)
    model.pretrained_cfg = PLAIN
    return model


@pytest.mark.parametrize(("flip", "width"), [(False, 9), (True, 9), (False, 11)])
def test_every_copy_is_a_padded_crop_turned_by_its_label(flip, width):
    image = pixels(3, 9, width)
    padded = F.pad(image, (4, 4, 4, 4))
    crops = torch.stack([padded[:, i : i + 9, j : j + 9] for i in range(9) for j in range(width)])
    copies, turns = turned_crops(image, 200, flip=flip, generator=generator())
    known = torch.cat([crops, crops.flip(3)])
    found = torch.cat(
        [
            (known == view.rot90(-k, (1, 2))).flatten(1).all(1).nonzero()[:, 0]
            for view, k in zip(copies, turns.tolist(), strict=True)
        ]
    )
    assert len(found) == 200
    assert (found >= len(crops)).any() == flip
    assert set(turns.tolist()) == {0, 1, 2, 3}
    assert set((found % len(crops) // width).tolist()) == set(range(9))
    assert set((found % width).tolist()) == set(range(width))


def test_pixels_come_from_the_record_or_else_from_the_range():
    model, x = resnet(), torch.tensor([-1.0, 0, 1]).expand(1, 3, 1, 3)
    model.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    assert Normalisation.of(model, x).pixels(x)[0, 0, 0].tolist() == [0.25, 0.5, 0.75]
    guessed = Normalisation.of(nn.Identity(), x)
    assert guessed.pixels(x)[0, 0, 0].tolist() == [0, 0.5, 1]
    assert torch.equal(guessed.inputs(guessed.pixels(x)), x)


def test_norm_is_training_mode_without_memory():
    model = resnet()
    adapted = shiftlab.adapt(model, "norm")
    for x in pixels(2, 4, 3, 8, 8):
        torch.testing.assert_close(adapted(x), copy.deepcopy(model).train()(x))
    torch.testing.assert_close(adapted.model.state_dict(), model.state_dict())


def test_dua_momentum_schedule_by_hand():
    with seeded(0):
        model = nn.Sequential(nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(48, 2))
    model.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    adapted = shiftlab.adapt(model, "dua", images=3)
    # Every copy of a black image is −2 throughout, if the padding is black as well.
    black, left = torch.full((1, 3, 4, 4), -2.0), 1.0
    for momentum in (0.099, 0.09336, 0.0880584, 0):
        adapted(black)
        left *= 1 - momentum
        assert adapted.model[0].running_mean.tolist() == pytest.approx([-2 * (1 - left)] * 3)
        assert adapted.model[0].running_var.tolist() == pytest.approx([left] * 3)
    assert adapted.diagnostics()["stepped"] == 0.75


def test_dua_predicts_in_evaluation_mode_after_its_first_images():
    model, x = resnet(), pixels(7, 3, 8, 8)
    slow, random = copy.deepcopy(model).train(), generator()
    for i, image in enumerate(x[:3], 1):
        for layer in slow.modules():
            layer.momentum = 0.1 * 0.94**i + 0.005
        slow(turned_crops(image, 4, flip=True, generator=random)[0])
    adapted = shiftlab.adapt(model, "dua", images=3, copies=4)
    torch.testing.assert_close(torch.cat([adapted(x[:5]), adapted(x[5:])]), slow.eval()(x))
    adapted.reset()
    adapted(x[:2])
    torch.testing.assert_close(adapted(x[2:]), slow(x[2:]))


class Blind(nn.Module):
    """Its rotation logits are a bias b that starts at 0, and so are its class logits."""

    def __init__(self):
        super().__init__()
        self.b, self.fc = nn.Parameter(torch.zeros(4)), nn.Linear(4, 4, bias=False)
        nn.init.eye_(self.fc.weight)

    def forward(self, x):
        return self.fc(self.rotation_logits(x))

    def rotation_logits(self, x):
        return self.b.expand(len(x), 4)

    def rotation_parameters(self):
        return [self.b]


@pytest.mark.parametrize("mode", ["standard", "online"])
def test_ttt_restores_its_weights_by_hand(mode):
    with seeded(0):
        adapted = shiftlab.adapt(Blind(), "ttt", mode=mode, steps=1, copies=1, lr=1.0)
    first, second = adapted(pixels(2, 3, 4, 4))
    # One step from b = 0 adds onehot(turn) − 1/4.
    one_step = pytest.approx([-0.25, -0.25, -0.25, 0.75])
    assert sorted(first.tolist()) == one_step
    if mode == "standard":
        assert sorted(second.tolist()) == one_step
        assert not adapted.model.b.any()
    else:
        softmax = torch.where(first > 0, exp(1), 1) / (exp(1) + 3)
        assert sorted((second - first + softmax).tolist()) == pytest.approx([0, 0, 0, 1], abs=1e-6)
        assert torch.equal(adapted.model.b, second)


@pytest.mark.parametrize(
    ("mode", "at_once"), [("standard", 1), ("standard", 2), ("standard", 9), ("online", 9)]
)
def test_ttt_equals_the_obvious_loop(mode, at_once, monkeypatch):
    monkeypatch.setattr(ttt, "PIXELS_AT_ONCE", at_once * 4 * 8 * 8)
    model, x = resnet("resnet26_ttt", groups=2), pixels(3, 3, 8, 8)
    slow, random, expected = copy.deepcopy(model), generator(), []
    for image in x:
        slow = slow if mode == "online" else copy.deepcopy(model)
        optimizer = torch.optim.SGD(slow.parameters(), 0.05)
        copies, turns = turned_crops(image, 8, flip=False, generator=random)
        for views, labels in zip(copies.split(4), turns.split(4), strict=True):
            optimizer.zero_grad()
            F.cross_entropy(slow.rotation_logits(views), labels).backward()
            optimizer.step()
        expected.append(slow(image[None]))
    adapted = shiftlab.adapt(model, "ttt", mode=mode, steps=2, copies=4, lr=0.05, flip=False)
    for _ in range(2):
        torch.testing.assert_close(adapted(x), torch.cat(expected), atol=1e-4, rtol=0)
        adapted.reset()
    assert (torch.cat(expected) - model(x)).abs().max() > 0.005


@pytest.mark.parametrize(
    ("method", "options", "settings", "message"),
    [
        ("norm", {"groups": 2}, {}, "no BatchNorm"),
        ("dua", {"groups": 2}, {}, "no BatchNorm"),
        ("dua", {}, {"batch_stats": True}, "stored statistics"),
        ("dua", {}, {"crop": 32}, "does not fit"),
        ("dua", {}, {"report": "best"}, "unknown key"),
        ("ttt", {}, {}, "rotation branch"),
    ],
)
def test_refusals(method, options, settings, message):
    with pytest.raises(ShiftlabError, match=message):
        shiftlab.adapt(resnet(**options), method, **settings)(pixels(2, 3, 8, 8))
