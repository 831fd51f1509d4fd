"""What the loop offers a user's method: hooks, teachers, layers, parameters and seeds."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods.core import shortcuts
from shiftlab.methods.core.views import view
from shiftlab.methods.tent import Tent
from tests.methods import tiny
from tests.methods.tiny import assert_identical, run

BATCHES = noise(4, 8, 3, 8, 8)
LABELS = torch.arange(8) % 4
PATCHES = 4
WIDTH = 8


@pytest.fixture
def vit(monkeypatch):
    """A ViT that the fast path runs in slices of two images."""
    monkeypatch.setattr(shortcuts, "SLICE_VALUES", 2 * PATCHES * WIDTH)
    return tiny.vit(width=WIDTH)


@pytest.fixture
def cnn():
    return tiny.cnn_with_two_norms()


def record_outputs(layer, outputs):
    """Add a hook that appends each output of the layer to `outputs`."""
    return layer.register_forward_hook(lambda layer, inputs, output: outputs.append(output))


def test_a_hook_sees_what_it_would_on_the_plain_model_and_does_not_pile_up(vit):
    expected = []
    with record_outputs(vit.blocks[-1], expected):
        vit(BATCHES[0])

    outputs = []

    class Watching(Tent):
        def start(self):
            record_outputs(self.model.blocks[-1], outputs)

    adapted = shiftlab.adapt(vit, Watching)
    for _ in range(3):
        outputs.clear()
        adapted(BATCHES[0])
        assert_close(outputs, expected)
        adapted.reset()

    adapted(BATCHES[0])
    tokens = adapted.model.forward_features(BATCHES[0])
    assert tokens.shape == (8, 1 + PATCHES, WIDTH)


def test_a_teacher_or_a_copy_made_in_start_is_the_same_after_a_reset(vit):
    class Copying(Tent):
        def start(self):
            self.teacher = self.make_teacher()
            self.own_copy = copy.deepcopy(self.model)

        def step(self, images, labels):
            super().step(images, labels)
            self.teacher.follow(0.75)
            return self.teacher(images).logits + self.own_copy.forward_features(images).mean()

    adapted = shiftlab.adapt(vit, Copying, lr=1)
    logits_when_new = run(adapted, BATCHES)
    adapted.reset()
    assert_identical(run(adapted, BATCHES), logits_when_new)

    adapted.reset()
    adapted(BATCHES[0])
    expected = 0.75 * vit.norm.bias + 0.25 * adapted.model.norm.bias
    assert_close(adapted.teacher.model.norm.bias, expected)


def test_inner_layers_reach_the_batch_and_the_source_statistics(cnn, tmp_path):
    class ReadsFirstNorm(shiftlab.Method):
        inner_layers = ("1",)
        needs_stats = True

        def step(self, images, labels):
            batch = self.predict(images)
            self.norm_output = batch.layers["1"]
            return batch.logits

    source = [(images, LABELS) for images in BATCHES]
    norm_output = cnn[:2](BATCHES.flatten(0, 1))
    std, mean = torch.std_mean(norm_output.mean((2, 3)).double(), dim=0)

    shiftlab.source_stats(cnn, source, layers=["1"], data="mine").save(tmp_path / "moments")
    stats = shiftlab.SourceStats.load(tmp_path / "moments")
    assert_close(stats.layers["1"].mean, mean, atol=1e-6, rtol=0)
    assert_close(stats.layers["1"].std, std, atol=1e-6, rtol=0)
    assert stats.data == "mine"

    adapted = shiftlab.adapt(cnn, ReadsFirstNorm, stats=stats)
    adapted(BATCHES[0])
    assert_close(adapted.norm_output, norm_output[:8])  # from before the ReLU overwrote it

    with pytest.raises(ShiftlabError, match="lack the layer '1'"):
        shiftlab.adapt(cnn, ReadsFirstNorm, stats=shiftlab.source_stats(cnn, source))
    with pytest.raises(ShiftlabError, match="has no layer 'layer9'"):
        shiftlab.source_stats(cnn, source, layers=["layer9"])


def test_a_parameter_outside_the_model_is_cleared_clipped_and_reset(vit):
    class Biased(shiftlab.GradientMethod):
        """A method whose gradient is always (3, 4), which has the norm 5."""

        def start(self):
            self.bias = self.add_parameter([0.0, 0.0])

        def loss(self, batch):
            return 3 * self.bias[0] + 4 * self.bias[1]

    def after_two_steps(clip):
        adapted = shiftlab.adapt(vit, Biased, modulate="none", lr=1, momentum=0, clip=clip)
        run(adapted, BATCHES[:2])
        return adapted

    assert after_two_steps(clip=None).bias.tolist() == [-6, -8]
    clipped = after_two_steps(clip=1)
    assert clipped.bias.tolist() == pytest.approx([-6 / 5, -8 / 5], abs=1e-5)
    clipped.reset()
    assert clipped.bias.tolist() == [0, 0]


def test_replaced_layers_adapt_and_are_restored(vit):
    class ExtraNorm(Tent):
        def replace_layers(self):
            self.model.norm = nn.Sequential(self.model.norm, nn.LayerNorm(WIDTH))

    adapted = shiftlab.adapt(vit, ExtraNorm, lr=1)
    logits_when_new = run(adapted, BATCHES)
    assert adapted.model.norm[1].bias.any()

    adapted.reset()
    assert len(adapted.model.norm) == 2
    assert not adapted.model.norm[1].bias.any()
    assert_identical(run(adapted, BATCHES), logits_when_new)


def global_random_state():
    _, numpy_key, *_ = np.random.get_state()
    return {
        "torch": torch.get_rng_state().tolist(),
        "numpy": numpy_key.tolist(),
        "python": random.getstate(),
    }


@pytest.mark.parametrize("kind", ["jitter", "strong", "augmix"])
def test_views_and_global_random_numbers_follow_the_seed(cnn, kind):
    class Drawing(shiftlab.Method):
        """A method whose logits for a batch are one draw from each source of randomness."""

        def step(self, images, labels):
            draws = [
                torch.rand(()).item(),
                np.random.rand(),
                random.random(),
                view(self, images, kind).sum().item(),
            ]
            return torch.tensor([draws])

    def draws_with(seed):
        return run(shiftlab.adapt(cnn, Drawing, seed=seed), BATCHES)

    callers_state = global_random_state()
    draws = draws_with(seed=1)
    assert draws.equal(draws_with(seed=1))
    assert (draws != draws_with(seed=2)).all()
    assert (draws[0] != draws[1]).all()
    assert global_random_state() == callers_state
