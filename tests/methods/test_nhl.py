"""NHL and the oracle, against hand-worked values and a slow version with a patch matrix."""

import copy
from math import e, sqrt

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods.core.hebbian import hebbian_update
from shiftlab.methods.core.randomness import seeded
from tests.methods import tiny
from tests.methods.tiny import assert_near, descend

REDUCTIONS = ["max_abs", "mean", "per_filter"]


def pointwise(filters):
    """A 1 × 1 convolution, whose receptive fields are single pixels."""
    weight = torch.tensor(filters)
    outputs, inputs = weight.shape
    with seeded(0):
        layer = nn.Conv2d(inputs, outputs, kernel_size=1)
    layer.weight.data = weight[..., None, None]
    return layer


def receptive_fields(layer, images):
    """The patch matrix: a row for each position of the layer's kernel in each image."""
    mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
    rows, columns = (1, 1) if layer.padding == "same" else layer.padding
    padded = F.pad(images, (columns, columns, rows, rows), mode)
    patches = F.unfold(padded, layer.kernel_size, dilation=layer.dilation, stride=layer.stride)
    return patches.mT.flatten(0, 1)


def slow_update(layer, images, tau=0.1, reduction="max_abs", anti_hebbian=False, radius=1.0):
    patches = receptive_fields(layer, images.double())
    w = layer.weight.detach().double().flatten(1)
    change = torch.zeros_like(w)
    sum_of_y = 0
    for x in patches:
        u = w @ x
        y = (u / tau).softmax(0)
        sum_of_y = sum_of_y + y[:, None]
        if anti_hebbian:
            is_winner = torch.arange(len(u)) == u.argmax()
            y = torch.where(is_winner, y, -y)
        change += y[:, None] * (radius * x - u[:, None] * w)
    divisors = {"max_abs": change.abs().max(), "mean": len(patches), "per_filter": sum_of_y}
    return (change / divisors[reduction]).float().view_as(layer.weight)


def test_worked_example():
    layer = pointwise([[0.5, 0], [0, 0.5]])
    pixels = torch.tensor([[1.0, 0], [1, 2]]).view(2, 2, 1, 1)

    # With τ = 1/2 and s = e / (1 + e), the two pixels give
    #     x = (1, 0):  u = (1/2, 0),  y = (s, 1 − s),  x − u_k w_k = (3/4, 0) and (1, 0)
    #     x = (1, 2):  u = (1/2, 1),  y = (1 − s, s),  x − u_k w_k = (3/4, 2) and (1, 3/2)
    s = e / (1 + e)
    total = torch.tensor([[3 / 4, 2 * (1 - s)], [1, 3 / 2 * s]]).view(2, 2, 1, 1)

    mean = hebbian_update(layer, pixels, tau=0.5, reduction="mean")
    assert_close(2 * mean, total, atol=1e-5, rtol=0)
    scaled = hebbian_update(layer, pixels, tau=0.5, reduction="max_abs")
    assert_close(scaled, total / total.max(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("radius", [1.0, 4.0])
def test_a_filter_turns_to_its_patch_with_norm_root_r(radius):
    layer = pointwise([[0.1, -0.3]])
    pixel = torch.tensor([3.0, 4.0]).view(1, 2, 1, 1)
    for _ in range(200):
        change = hebbian_update(layer, pixel, tau=1, reduction="mean", radius=radius)
        layer.weight.data += 0.02 * change
    direction = layer.weight.flatten() / sqrt(radius)
    assert direction.tolist() == pytest.approx([3 / 5, 4 / 5], abs=1e-4)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("anti_hebbian", [False, True])
@pytest.mark.parametrize(
    "geometry",
    [
        {"kernel_size": 7, "stride": 2, "padding": 3},
        {"kernel_size": (3, 2), "stride": (1, 3), "padding": (2, 0), "dilation": 2},
        {"kernel_size": 3, "padding": "same", "padding_mode": "reflect"},
    ],
)
def test_the_fast_step_equals_the_slow_one(geometry, anti_hebbian, reduction):
    with seeded(0):
        layer = nn.Conv2d(3, 4, **geometry)
    rule = {"tau": 0.2, "reduction": reduction, "anti_hebbian": anti_hebbian, "radius": 2.0}
    images = noise(2, 3, 8, 7)
    assert_close(hebbian_update(layer, images, **rule), slow_update(layer, images, **rule))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_blank_batch_changes_nothing(reduction):
    blank = torch.zeros(2, 3, 4, 4)
    change = hebbian_update(tiny.resnet().conv1, blank, tau=0.1, reduction=reduction)
    assert not change.any()


@pytest.mark.parametrize("hebbian_lr", [0, 0.05])
def test_nhl_scores_after_both_updates(hebbian_lr):
    model = tiny.resnet()
    adapted = shiftlab.adapt(model, "nhl", hebbian_lr=hebbian_lr, modulate="stage1")
    slow = copy.deepcopy(model).train()
    optimizer = torch.optim.Adam(slow.layer1.parameters(), lr=5e-4)
    for images in noise(3, 4, 3, 8, 8):
        slow.conv1.weight.data += hebbian_lr * slow_update(slow.conv1, images)
        descend(optimizer, tiny.entropy(slow(images)).mean())
        assert_near(adapted(images), slow(images))


@pytest.mark.parametrize("input_scale", ["none", "batch", "pixels"])
def test_the_step_alone_moves_only_the_first_filters(input_scale):
    model = tiny.resnet()
    model.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    pixels = noise(2, 3, 6, 6).sigmoid()
    images = (pixels - 0.5) / 0.25
    std, mean = torch.std_mean(images, dim=(0, 2, 3), correction=0, keepdim=True)
    rule_inputs = {"none": images, "batch": (images - mean) / std, "pixels": pixels}

    adapted = shiftlab.adapt(model, "nhl", modulate="none", hebbian_lr=0.1, input_scale=input_scale)
    adapted(images)
    model.conv1.weight.data += 0.1 * slow_update(model.conv1, rule_inputs[input_scale])
    assert_close(adapted.model.state_dict(), model.state_dict())


def test_the_rule_sees_what_the_layer_sees_in_full_precision():
    images = noise(2, 3, 12, 12)
    resnet = tiny.resnet()
    model = nn.Sequential(nn.AvgPool2d(2), resnet)
    adapted = shiftlab.adapt(model, "nhl", modulate="all", hebbian_lr=1.0, precision="bf16")
    adapted(images)
    expected = resnet.conv1.weight + slow_update(resnet.conv1, F.avg_pool2d(images, 2))
    assert_close(adapted.model[1].conv1.weight, expected)


def test_the_default_modulator_is_two_stages_or_as_many_as_there_are():
    trained = shiftlab.adapt(tiny.resnet(), "nhl").trained
    assert {name.partition(".")[0] for name in trained} == {"layer1", "layer2"}

    with seeded(0):
        shallow = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Conv2d(2, 2, 3), nn.Linear(4, 2))
    assert list(shiftlab.adapt(shallow, "nhl").trained) == ["1.weight", "1.bias"]
    with pytest.raises(ShiftlabError, match="'stage2' is empty"):
        shiftlab.adapt(shallow, "nhl", modulate="stage2")


class DeclaredBackwards(nn.Module):
    def __init__(self):
        super().__init__()
        self.second = nn.Conv2d(3, 3, 3)
        self.first = nn.Conv2d(3, 3, 3)
        self.fc = nn.Linear(3, 2)

    def forward(self, x):
        x = self.second(self.first(x))
        return self.fc(x.mean((2, 3)))


@pytest.mark.parametrize(
    ("make_model", "message"),
    [
        (lambda: nn.Sequential(nn.Flatten(), nn.Linear(192, 2)), "no convolution"),
        (tiny.vit, "needs a CNN"),
        (lambda: nn.Sequential(nn.Conv2d(3, 3, 3, groups=3), tiny.resnet()), "grouped"),
        (DeclaredBackwards, "not the first that it runs"),
    ],
)
def test_nhl_refuses_a_model_that_it_cannot_adapt(make_model, message):
    with seeded(0):
        model = make_model()
    with pytest.raises(ShiftlabError, match=message):
        adapted = shiftlab.adapt(model, "nhl", modulate="none")
        adapted(noise(2, 3, 8, 8))


def test_the_oracle_trains_the_first_filters_on_true_labels_which_nhl_refuses():
    model = tiny.resnet()
    labels = torch.tensor([0, 3, 4, 1])
    oracle = shiftlab.adapt(model, "oracle", modulate="stage1")
    slow = copy.deepcopy(model).train()
    optimizer = torch.optim.Adam(
        [
            {"params": [slow.conv1.weight], "lr": 1e-3},
            {"params": slow.layer1.parameters(), "lr": 5e-4},
        ]
    )
    for images in noise(3, 4, 3, 8, 8):
        descend(optimizer, F.cross_entropy(slow(images), labels))
        assert_near(oracle(images, labels), slow(images))

    nhl = shiftlab.adapt(model, "nhl")
    with pytest.raises(ShiftlabError, match="without labels"):
        nhl(images, labels)
