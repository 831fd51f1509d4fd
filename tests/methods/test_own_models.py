"""People's own models: adapters, several heads, patches, compiled and quantised layers."""

import copy
import warnings
from types import MethodType

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods.core.randomness import seeded
from tests.methods import tiny

BATCHES = noise(3, 8, 3, 8, 8)
SOURCE = [(BATCHES[0], torch.arange(8) % 4)]
NEED_THE_HEADS_WEIGHTS = ["t3a", "neo", "zerosiam"]


def adapted_logits(model, method):
    return tiny.run(shiftlab.adapt(model, method), BATCHES)


class ManyLinearLayers(nn.Module):
    """The tiny CNN with spare linear layers. A subclass's `classify` says how they are used."""

    def __init__(self, misnames_its_classifier):
        super().__init__()
        self.trunk = tiny.cnn()[:-1]
        self.head = tiny.cnn()[-1]
        with seeded(1):
            self.down = nn.Linear(6, 2)
            self.up = nn.Linear(2, 4)
            self.other_head = nn.Linear(6, 4)
        if misnames_its_classifier:
            self.get_classifier = MethodType(lambda self: self.up, self)

    def forward(self, images):
        return self.classify(self.trunk(images))


class UnusedHeadRunsLater(ManyLinearLayers):
    def classify(self, f):
        logits = self.head(f)
        self.other_head(f)
        return logits


class AdapterAtZero(ManyLinearLayers):
    def classify(self, f):
        return self.head(f) + 0 * self.up(self.down(f))


class Adapter(ManyLinearLayers):
    def classify(self, f):
        return self.head(f) + self.up(self.down(f)) / 10


class TwoHeads(ManyLinearLayers):
    def classify(self, f):
        return (self.head(f) + self.other_head(f)) / 2


@pytest.mark.parametrize("misnamed", [False, True])
@pytest.mark.parametrize("model_class", [UnusedHeadRunsLater, AdapterAtZero, Adapter, TwoHeads])
def test_the_features_are_the_input_of_the_layer_that_the_output_comes_from(model_class, misnamed):
    model = model_class(misnamed)
    stats = shiftlab.source_stats(model, SOURCE, fisher_images=0)
    assert_close(stats.raw_moments[0].float(), model.trunk(BATCHES[0]).mean(0))


@pytest.mark.parametrize("misnamed", [False, True])
@pytest.mark.parametrize("model_class", [UnusedHeadRunsLater, AdapterAtZero])
def test_linear_layers_that_change_no_logit_change_no_method(model_class, misnamed):
    model = model_class(misnamed)
    for method in NEED_THE_HEADS_WEIGHTS:
        assert_close(adapted_logits(model, method), adapted_logits(tiny.cnn(), method))


@pytest.mark.parametrize("misnamed", [False, True])
@pytest.mark.parametrize("model_class", [Adapter, TwoHeads])
def test_logits_from_several_layers_are_not_taken_for_one_layers(model_class, misnamed):
    model = model_class(misnamed)
    for method in NEED_THE_HEADS_WEIGHTS:
        with pytest.raises(ShiftlabError, match="Merge its adapters"):
            adapted_logits(model, method)


def test_a_linear_layer_that_adds_its_own_adapter_is_not_taken_for_its_weights():
    class WithAdapter(nn.Linear):
        def forward(self, x):
            return super().forward(x) + x[:, :4]

    model = tiny.cnn()
    model[-1].__class__ = WithAdapter
    assert_close(adapted_logits(model, "source"), tiny.run(model, BATCHES))
    with pytest.raises(ShiftlabError, match="Merge its adapters"):
        adapted_logits(model, "t3a")


def test_a_convolution_is_the_classifier_even_after_linear_layers():
    trunk = tiny.cnn()
    with seeded(0):
        model = nn.Sequential(*trunk, nn.Unflatten(1, (4, 1, 1)), nn.Conv2d(4, 3, 1), nn.Flatten())
    adapted = shiftlab.adapt(model, "source")
    adapted(BATCHES[0])
    assert_close(adapted.predict(BATCHES[0]).features, trunk(BATCHES[0]))


@pytest.mark.parametrize("path", ["", "1", "5"], ids=["model", "norm", "head"])
def test_a_forward_that_closes_over_the_original_is_refused_before_it_changes_it(path):
    model = tiny.cnn().train()
    weights = copy.deepcopy(model.state_dict())
    patched = model.get_submodule(path)
    original_forward = patched.forward
    patched.forward = lambda x: original_forward(x)

    with pytest.raises(ShiftlabError, match="still runs the original's layers"):
        adapted_logits(model, "tent")
    with pytest.raises(ShiftlabError, match="still runs the original's layers"):
        shiftlab.source_stats(model, SOURCE)
    tiny.assert_identical(model.state_dict(), weights)


def test_a_bound_patch_runs_on_the_copy_and_no_shortcut_passes_it_by():
    def reverse_the_tokens(self, x, **options):
        return 50 * self.proj(x.flip(1))

    vit = tiny.vit(depth=1)
    attention = vit.blocks[-1].attn
    attention.forward = MethodType(reverse_the_tokens, attention)
    assert_close(adapted_logits(vit, "source"), tiny.run(vit, BATCHES))


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        (lambda model: torch.jit.trace(model, BATCHES[0]), "TorchScript"),
        (lambda model: nn.Sequential(torch.jit.script(model[:2]), *model[2:]), "TorchScript"),
        (lambda model: torch.ao.quantization.quantize_dynamic(model), "quantised Linear"),
    ],
)
def test_a_model_whose_layers_are_hidden_is_refused_with_the_cause(convert, cause):
    with warnings.catch_warnings(action="ignore"):
        model = convert(tiny.cnn())
    with pytest.raises(ShiftlabError, match=cause):
        shiftlab.adapt(model, "tent")


def test_a_model_on_apples_gpu_is_refused_by_name(monkeypatch):
    model = tiny.cnn()
    monkeypatch.setattr(nn.Parameter, "device", torch.device("mps"), raising=False)
    message = r"Apple's GPU.*model\.cpu\(\)"
    with pytest.raises(ShiftlabError, match=message):
        shiftlab.adapt(model, "source")
    with pytest.raises(ShiftlabError, match=message):
        shiftlab.source_stats(model, SOURCE)
