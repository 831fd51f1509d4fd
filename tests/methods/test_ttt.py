"""TTT, against steps worked by hand and the obvious loop."""

import copy
from math import e

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import shiftlab
from shiftlab import ShiftlabError
from shiftlab.methods import ttt
from shiftlab.methods.core.augment import turned_crops
from tests.methods import tiny
from tests.methods.tiny import assert_near

# A step at rate 1 adds onehot(turn) − softmax(b) to b. From b = 0 that gives these, in some order.
ONE_STEP = [-0.25, -0.25, -0.25, 0.75]


class Blind(nn.Module):
    """A model whose class logits and rotation logits are both a bias b, which starts at 0."""

    def __init__(self):
        super().__init__()
        self.b = nn.Parameter(torch.zeros(4))
        self.fc = nn.Linear(4, 4, bias=False)
        nn.init.eye_(self.fc.weight)

    def forward(self, x):
        return self.fc(self.rotation_logits(x))

    def rotation_logits(self, x):
        return self.b.expand(len(x), 4)

    def rotation_parameters(self):
        return [self.b]


def one_step_for_each_image(mode):
    return shiftlab.adapt(Blind(), "ttt", mode=mode, steps=1, copies=1, lr=1.0)


def test_standard_ttt_starts_every_image_from_the_source():
    adapted = one_step_for_each_image("standard")
    first, second = adapted(tiny.pixels(2, 3, 4, 4))
    assert sorted(first.tolist()) == pytest.approx(ONE_STEP)
    assert sorted(second.tolist()) == pytest.approx(ONE_STEP)
    assert not adapted.model.b.any()


def test_online_ttt_goes_on_from_the_image_before():
    adapted = one_step_for_each_image("online")
    first, second = adapted(tiny.pixels(2, 3, 4, 4))
    assert sorted(first.tolist()) == pytest.approx(ONE_STEP)

    softmax_of_first = torch.where(first > 0, e, 1) / (e + 3)
    second_turn = second - first + softmax_of_first
    assert sorted(second_turn.tolist()) == pytest.approx([0, 0, 0, 1], abs=1e-6)
    assert adapted.model.b.equal(second)


def slow_logits(model, images, mode):
    """The logits after two steps for each image, each on four copies."""
    slow = copy.deepcopy(model)
    generator = tiny.generator()
    logits = []
    for image in images:
        if mode == "standard":
            slow = copy.deepcopy(model)
        optimizer = torch.optim.SGD(slow.parameters(), lr=0.05)
        copies, turns = turned_crops(image, 2 * 4, flip=False, generator=generator)
        for x, k in zip(copies.split(4), turns.split(4), strict=True):
            tiny.descend(optimizer, F.cross_entropy(slow.rotation_logits(x), k))
        logits.append(slow(image[None]))
    return torch.cat(logits)


@pytest.mark.parametrize(
    ("mode", "images_at_once"), [("standard", 1), ("standard", 2), ("standard", 9), ("online", 9)]
)
def test_ttt_equals_the_obvious_loop(mode, images_at_once, monkeypatch):
    pixels_of_four_copies = 4 * 8 * 8
    monkeypatch.setattr(ttt, "PIXELS_AT_ONCE", images_at_once * pixels_of_four_copies)
    model = tiny.resnet("resnet26_ttt", widths=(4, 4, 8), groups=2)
    model.pretrained_cfg = tiny.UNNORMALISED
    images = tiny.pixels(3, 3, 8, 8)
    expected = slow_logits(model, images, mode)
    assert (expected - model(images)).abs().max() > 0.005

    adapted = shiftlab.adapt(model, "ttt", mode=mode, steps=2, copies=4, lr=0.05, flip=False)
    assert_near(adapted(images), expected)
    adapted.reset()
    assert_near(adapted(images), expected)


def test_a_model_without_a_rotation_branch_is_refused():
    with pytest.raises(ShiftlabError, match="rotation branch"):
        shiftlab.adapt(tiny.resnet(), "ttt")
