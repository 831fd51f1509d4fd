"""Models whose output is not simply that of their last linear layer."""

import copy
import warnings
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods.core.randomness import seeded

X = noise(3, 8, 3, 8, 8)
KEPT = [5, 0, 3]
METHODS = {
    "t3a": {},
    "tent": {"lr": 1},
    "roid": {"lr": 0.1},
    "cfa": {"lr": 1},
    "rotta": {"update_every": 8},
}


def net(classes=6):
    with seeded(0):
        stem = nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.AdaptiveMaxPool2d(1)
        return nn.Sequential(*stem, nn.Flatten(), nn.Linear(6, classes)).eval()


def with_head(model, weight, bias):
    twin = copy.deepcopy(model)
    twin[-1] = nn.Linear(6, len(weight))
    twin[-1].load_state_dict({"weight": weight, "bias": bias})
    return twin


class Derived(nn.Module):
    def __init__(self, model, change):
        super().__init__()
        self.net, self.change = model, change

    def forward(self, images):
        return self.change(self.net(images))


def run(model, method, classes=3, **more):
    stats = shiftlab.source_stats(model, [(X[0] / 2, torch.arange(8) % classes)], fisher_images=0)
    adapted = shiftlab.adapt(model, method, stats=stats, **METHODS[method], **more)
    return torch.cat([adapted(x) for x in X])


@pytest.mark.parametrize("method", METHODS)
def test_chosen_columns_adapt_as_a_smaller_head_does(method):
    model = net()
    expected = run(with_head(model, model[-1].weight[KEPT], model[-1].bias[KEPT]), method)
    torch.testing.assert_close(run(Derived(model, lambda z: z[:, KEPT]), method), expected)


@pytest.mark.parametrize("method", METHODS)
def test_among_adapts_as_a_smaller_head_does_and_keeps_the_models_numbers(method):
    model = net()
    found = run(model, method, among=[2, 0, 1])
    expected = run(with_head(model, model[-1].weight[:3], model[-1].bias[:3]), method)
    torch.testing.assert_close(found[:, :3], expected)
    assert found.shape == (24, 6) and not found.softmax(1)[:, 3:].any()


@pytest.mark.parametrize("method", ["tent", "cfa", "t3a"])
def test_one_logit_adapts_as_two_classes_do(method):
    model = net(1)
    weight, bias = (torch.cat([-v, v]) / 2 for v in (model[-1].weight, model[-1].bias))
    two = run(with_head(model, weight, bias), method, classes=2)
    torch.testing.assert_close(run(model, method, classes=2), two[:, 1:] - two[:, :1])


@pytest.mark.parametrize("method", ["tent", "t3a"])
def test_probabilities_and_wrapped_logits_adapt_as_logits_do(method):
    expected = run(net(), method)
    found = run(Derived(net(), lambda z: z.softmax(1)), method)
    torch.testing.assert_close(found, expected.softmax(1))
    torch.testing.assert_close(
        run(Derived(net(), lambda z: SimpleNamespace(logits=z)), method), expected
    )


def test_logits_masked_by_infinity_adapt_without_nan_and_t3a_refuses_them():
    model, out = net(), torch.arange(6) >= 3
    masked = Derived(model, lambda z: z.masked_fill_(out, -torch.inf))
    torch.testing.assert_close(run(masked, "tent"), run(model, "tent", among=[0, 1, 2]))
    for derived in (masked, Derived(model, lambda z: z.view(-1, 3, 2).logsumexp(2))):
        adapted = shiftlab.adapt(derived, "t3a")
        for _ in range(2):
            with pytest.raises(ShiftlabError, match="do not come straight"):
                adapted(X[0])


@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
@pytest.mark.parametrize("method", ["tent", "t3a"])
def test_weight_norm_adapts_as_the_plain_layer_does(wrap, method):
    model = net()
    with warnings.catch_warnings(action="ignore"):
        model[-1] = wrap(model[-1])
    torch.testing.assert_close(run(model, method), run(net(), method))


@pytest.mark.parametrize(("among", "message"), [([1], "two or more"), ([0, 6], "has 6 classes")])
def test_a_bad_subset_is_refused(among, message):
    with pytest.raises(ShiftlabError, match=message):
        shiftlab.adapt(net(), "tent", among=among)(X[0])
