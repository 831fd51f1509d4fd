"""Models whose output is not simply that of their last linear layer."""

import copy
import warnings
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from tests.methods import tiny

BATCHES = noise(3, 8, 3, 8, 8)
SETTINGS = {
    "t3a": {},
    "tent": {"lr": 1},
    "roid": {"lr": 0.1},
    "cfa": {"lr": 1},
    "rotta": {"update_every": 8},
}


class Postprocessed(nn.Module):
    """A model whose logits pass through `change`."""

    def __init__(self, model, change):
        super().__init__()
        self.inner = model
        self.change = change

    def forward(self, images):
        return self.change(self.inner(images))


def with_head(model, weight, bias):
    changed = copy.deepcopy(model)
    changed[-1] = tiny.linear(weight, bias)
    return changed


def with_only_classes(model, classes):
    head = model[-1]
    return with_head(model, head.weight[classes], head.bias[classes])


def mask_last_three(logits):
    return logits.masked_fill_(torch.arange(6) >= 3, -torch.inf)


def merge_pairs(logits):
    return logits.view(-1, 3, 2).logsumexp(2)


def outputs(model, method, classes=3, among=None):
    """What the model returns for all the batches, as it adapts."""
    source = [(BATCHES[0] / 2, torch.arange(8) % classes)]
    stats = shiftlab.source_stats(model, source, fisher_images=0)
    adapted = shiftlab.adapt(model, method, stats=stats, among=among, **SETTINGS[method])
    return tiny.run(adapted, BATCHES)


@pytest.fixture
def model():
    return tiny.cnn(classes=6)


@pytest.mark.parametrize("method", SETTINGS)
def test_chosen_columns_adapt_as_a_smaller_head_does(model, method):
    columns = [5, 0, 3]
    choosing = Postprocessed(model, lambda logits: logits[:, columns])
    smaller = with_only_classes(model, columns)
    assert_close(outputs(choosing, method), outputs(smaller, method))


@pytest.mark.parametrize("method", SETTINGS)
def test_among_adapts_as_a_smaller_head_does_and_keeps_the_models_numbers(model, method):
    logits = outputs(model, method, among=[2, 0, 1])
    smaller = with_only_classes(model, [0, 1, 2])
    assert_close(logits[:, :3], outputs(smaller, method))
    assert logits.shape == (24, 6)
    assert not logits.softmax(1)[:, 3:].any()


@pytest.mark.parametrize("method", ["tent", "cfa", "t3a"])
def test_one_logit_adapts_as_two_classes_do(method):
    one_logit = tiny.cnn(classes=1)
    head = one_logit[-1]
    two_logits = with_head(
        one_logit,
        weight=torch.cat([-head.weight, head.weight]) / 2,
        bias=torch.cat([-head.bias, head.bias]) / 2,
    )
    negative, positive = outputs(two_logits, method, classes=2).split(1, dim=1)
    assert_close(outputs(one_logit, method, classes=2), positive - negative)


@pytest.mark.parametrize("method", ["tent", "t3a"])
def test_probabilities_and_wrapped_logits_adapt_as_logits_do(model, method):
    expected = outputs(model, method)
    with_softmax = Postprocessed(model, lambda logits: logits.softmax(1))
    assert_close(outputs(with_softmax, method), expected.softmax(1))
    wrapping = Postprocessed(model, lambda logits: SimpleNamespace(logits=logits))
    assert_close(outputs(wrapping, method), expected)


def test_logits_masked_by_infinity_adapt_without_nan(model):
    masked = Postprocessed(model, mask_last_three)
    assert_close(outputs(masked, "tent"), outputs(model, "tent", among=[0, 1, 2]))


@pytest.mark.parametrize("change", [mask_last_three, merge_pairs])
def test_t3a_refuses_every_batch_if_the_head_alone_does_not_give_the_logits(model, change):
    adapted = shiftlab.adapt(Postprocessed(model, change), "t3a")
    for _ in range(2):
        with pytest.raises(ShiftlabError, match="do not come straight"):
            adapted(BATCHES[0])


@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
@pytest.mark.parametrize("method", ["tent", "t3a"])
def test_weight_norm_adapts_as_the_plain_layer_does(model, wrap, method):
    normed = copy.deepcopy(model)
    with warnings.catch_warnings(action="ignore"):
        normed[-1] = wrap(normed[-1])
    assert_close(outputs(normed, method), outputs(model, method))


@pytest.mark.parametrize(("among", "message"), [([1], "two or more"), ([0, 6], "has 6 classes")])
def test_a_bad_subset_is_refused(model, among, message):
    with pytest.raises(ShiftlabError, match=message):
        adapted = shiftlab.adapt(model, "tent", among=among)
        adapted(BATCHES[0])
