"""NHL and the oracle, against hand-worked values and a version with a patch matrix."""

import copy

import pytest
import torch
from timm.models import VisionTransformer
from torch import nn
from torch.nn import functional as F

import shiftlab
from shiftlab import ShiftlabError
from shiftlab.methods.core.hebbian import hebbian_update
from shiftlab.models.nets.architectures import build, seeded

REDUCTIONS = ["max_abs", "mean", "per_filter"]


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def resnet():
    return build("resnet26", 5, blocks=1, widths=(4, 8, 8))


def pointwise(weights):
    weights = torch.tensor(weights)
    with seeded(0):
        layer = nn.Conv2d(weights.shape[1], len(weights), 1)
    layer.weight.data = weights[..., None, None]
    return layer


def slow_update(layer, images, tau=0.1, reduction="max_abs", anti_hebbian=False, radius=1.0):
    mode = layer.padding_mode.replace("zeros", "constant")
    rows, columns = (1, 1) if layer.padding == "same" else layer.padding
    padded = F.pad(images.double(), (columns, columns, rows, rows), mode)
    patches = F.unfold(padded, layer.kernel_size, layer.dilation, 0, layer.stride).mT.flatten(0, 1)
    w = layer.weight.detach().double().flatten(1)
    change, won = torch.zeros_like(w), 0
    for x in patches:
        u = w @ x
        y = (u / tau).softmax(0)
        won = won + y[:, None]
        if anti_hebbian:
            y = torch.where(torch.arange(len(u)) == u.argmax(), y, -y)
        change += y[:, None] * (radius * x - u[:, None] * w)
    c = {"max_abs": change.abs().max(), "mean": len(patches), "per_filter": won}[reduction]
    return (change / c).float().view_as(layer.weight)


def test_worked_example():
    layer, x = pointwise([[0.5, 0], [0, 0.5]]), torch.tensor([[1.0, 0], [1, 2]]).view(2, 2, 1, 1)
    total = 2 * hebbian_update(layer, x, tau=0.5, reduction="mean")
    assert total.flatten().tolist() == pytest.approx([0.75, 0.53788, 1, 1.09659], abs=1e-5)
    scaled = hebbian_update(layer, x, tau=0.5, reduction="max_abs")
    assert scaled.flatten().tolist() == pytest.approx([0.68394, 0.49051, 0.91192, 1], abs=1e-5)


@pytest.mark.parametrize("radius", [1.0, 4.0])
def test_a_filter_turns_to_its_patch_with_norm_root_r(radius):
    layer, x = pointwise([[0.1, -0.3]]), torch.tensor([3.0, 4.0]).view(1, 2, 1, 1)
    for _ in range(200):
        layer.weight.data += 0.02 * hebbian_update(layer, x, tau=1, reduction="mean", radius=radius)
    assert (layer.weight.flatten() / radius**0.5).tolist() == pytest.approx([0.6, 0.8], abs=1e-4)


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
    x = noise(2, 3, 8, 7)
    torch.testing.assert_close(hebbian_update(layer, x, **rule), slow_update(layer, x, **rule))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_blank_batch_changes_nothing(reduction):
    update = hebbian_update(resnet().conv1, torch.zeros(2, 3, 4, 4), tau=0.1, reduction=reduction)
    assert not update.any()


@pytest.mark.parametrize("hebbian_lr", [0, 0.05])
def test_nhl_scores_after_both_updates(hebbian_lr):
    model = resnet()
    adapted = shiftlab.adapt(model, "nhl", hebbian_lr=hebbian_lr, modulate="stage1")
    slow = copy.deepcopy(model).train()
    optimizer = torch.optim.Adam(slow.layer1.parameters(), 5e-4)
    for x in noise(3, 4, 3, 8, 8):
        slow.conv1.weight.data += hebbian_lr * slow_update(slow.conv1, x)
        optimizer.zero_grad()
        torch.distributions.Categorical(logits=slow(x)).entropy().mean().backward()
        optimizer.step()
        torch.testing.assert_close(adapted(x), slow(x), atol=1e-4, rtol=0)


@pytest.mark.parametrize("input_scale", ["none", "batch", "pixels"])
def test_the_step_alone_moves_only_the_first_filters(input_scale):
    model, pixels = resnet(), noise(2, 3, 6, 6).sigmoid()
    model.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    x = 4 * pixels - 2
    standardised = (x - x.mean((0, 2, 3), True)) / x.std((0, 2, 3), correction=0, keepdim=True)
    seen = {"none": x, "batch": standardised, "pixels": pixels}[input_scale]
    adapted = shiftlab.adapt(model, "nhl", modulate="none", hebbian_lr=0.1, input_scale=input_scale)
    adapted(x)
    model.conv1.weight.data += 0.1 * slow_update(model.conv1, seen)
    torch.testing.assert_close(adapted.model.state_dict(), model.state_dict())


def test_the_rule_sees_what_the_layer_sees_in_full_precision():
    model, x = nn.Sequential(nn.AvgPool2d(2), resnet()), noise(2, 3, 12, 12)
    adapted = shiftlab.adapt(model, "nhl", modulate="all", hebbian_lr=1.0, precision="bf16")
    adapted(x)
    expected = model[1].conv1.weight + slow_update(model[1].conv1, F.avg_pool2d(x, 2))
    torch.testing.assert_close(adapted.model[1].conv1.weight, expected)


def test_the_default_modulator_is_two_stages_or_as_many_as_there_are():
    trained = shiftlab.adapt(resnet(), "nhl").trained
    assert {name.partition(".")[0] for name in trained} == {"layer1", "layer2"}
    with seeded(0):
        shallow = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Conv2d(2, 2, 3), nn.Linear(4, 2))
    assert list(shiftlab.adapt(shallow, "nhl").trained) == ["1.weight", "1.bias"]
    with pytest.raises(ShiftlabError, match="'stage2' is empty"):
        shiftlab.adapt(shallow, "nhl", modulate="stage2")


class Backwards(nn.Module):
    def __init__(self):
        super().__init__()
        self.second, self.first, self.fc = nn.Conv2d(3, 3, 3), nn.Conv2d(3, 3, 3), nn.Linear(3, 2)

    def forward(self, x):
        return self.fc(self.second(self.first(x)).mean((2, 3)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Sequential(nn.Flatten(), nn.Linear(192, 2)), "no convolution"),
        (lambda: VisionTransformer(8, 4, embed_dim=8, depth=1, num_heads=1), "needs a CNN"),
        (lambda: nn.Sequential(nn.Conv2d(3, 3, 3, groups=3), resnet()), "grouped"),
        (Backwards, "not the first that it runs"),
    ],
)
def test_nhl_refuses_a_model_that_it_cannot_adapt(make, message):
    with seeded(0), pytest.raises(ShiftlabError, match=message):
        shiftlab.adapt(make(), "nhl", modulate="none")(noise(2, 3, 8, 8))


def test_the_oracle_trains_the_first_filters_on_true_labels():
    model, labels = resnet(), torch.tensor([0, 3, 4, 1])
    adapted = shiftlab.adapt(model, "oracle", modulate="stage1")
    slow = copy.deepcopy(model).train()
    groups = [{"params": [slow.conv1.weight], "lr": 1e-3}, {"params": slow.layer1.parameters()}]
    optimizer = torch.optim.Adam(groups, 5e-4)
    for x in noise(3, 4, 3, 8, 8):
        optimizer.zero_grad()
        F.cross_entropy(slow(x), labels).backward()
        optimizer.step()
        torch.testing.assert_close(adapted(x, labels), slow(x), atol=1e-4, rtol=0)
    with pytest.raises(ShiftlabError, match="without labels"):
        shiftlab.adapt(model, "nhl")(x, labels)
