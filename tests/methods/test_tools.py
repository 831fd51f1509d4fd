"""What the loop offers a user's method: teachers, hooks, layers, parameters, pace and seeds."""

import copy
import random
from collections import deque
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from timm.models import VisionTransformer
from torch import nn

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods import lookup
from shiftlab.methods.core import shortcuts
from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.randomness import seeded
from shiftlab.methods.core.views import view
from shiftlab.methods.tent import Tent

X = noise(4, 8, 3, 8, 8)  # four batches
Y = torch.arange(8) % 4
EXACT = {"atol": 0, "rtol": 0}


@pytest.fixture
def vit(monkeypatch):
    monkeypatch.setattr(shortcuts, "SLICE_VALUES", 2 * 4 * 8)  # slices of two images
    with seeded(0):
        return VisionTransformer(8, 4, num_classes=4, embed_dim=8, depth=2, num_heads=2).eval()


@pytest.fixture
def cnn():
    """Its second BatchNorm sees one value an image."""
    with seeded(0):
        stem = nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1)
        return nn.Sequential(*stem, nn.Flatten(), nn.BatchNorm1d(6), nn.Linear(6, 4)).eval()


def run(adapted, batches=X):
    return torch.cat([adapted(x) for x in batches])


def test_a_hook_sees_what_it_would_on_the_plain_model_and_does_not_pile_up(vit):
    seen, plain = [], []

    class Watching(Tent):
        def start(self):
            self.model.blocks[-1].register_forward_hook(lambda _, __, out: seen.append(out))

    adapted = shiftlab.adapt(vit, Watching)
    with vit.blocks[-1].register_forward_hook(lambda _, __, out: plain.append(out)):
        vit(X[0])
    for _ in range(3):
        seen.clear()
        adapted(X[0])
        torch.testing.assert_close(seen, plain)
        adapted.reset()
    adapted(X[0])
    assert adapted.model.forward_features(X[0]).shape == (8, 5, 8)


def test_a_teacher_or_a_copy_made_in_start_is_the_same_after_a_reset(vit):
    class Copying(Tent):
        def start(self):
            self.teacher, self.twin = self.make_teacher(), copy.deepcopy(self.model)

        def step(self, images, labels):
            super().step(images, labels)
            self.teacher.follow(0.75)
            return self.teacher(images).logits + self.twin.forward_features(images).mean()

    adapted = shiftlab.adapt(vit, Copying, lr=1)
    new = run(adapted)
    adapted.reset()
    torch.testing.assert_close(run(adapted), new, **EXACT)
    adapted.reset()
    adapted(X[0])
    expected = 0.75 * vit.norm.bias + 0.25 * adapted.model.norm.bias
    torch.testing.assert_close(adapted.teacher.model.norm.bias, expected)


def test_inner_layers_reach_the_batch_and_the_source_statistics(cnn, tmp_path):
    class Inner(shiftlab.Method):
        inner_layers, needs_stats = ("1",), True

        def step(self, images, labels):
            self.seen = self.predict(images).layers["1"]
            return self.predict(images).logits

    batches = [(x, Y) for x in X]
    shiftlab.source_stats(cnn, batches, layers=["1"], data="mine").save(tmp_path / "moments")
    stats, expected = shiftlab.SourceStats.load(tmp_path / "moments"), cnn[:2](X.flatten(0, 1))
    sigma, mu = torch.std_mean(expected.mean((2, 3)).double(), 0)
    torch.testing.assert_close(tuple(stats.layers["1"]), (mu, sigma), atol=1e-6, rtol=0)
    assert stats.data == "mine"
    (adapted := shiftlab.adapt(cnn, Inner, stats=stats))(X[0])
    torch.testing.assert_close(adapted.seen, expected[:8])  # from before the ReLU overwrote it
    with pytest.raises(ShiftlabError, match="lack the layer '1'"):
        shiftlab.adapt(cnn, Inner, stats=shiftlab.source_stats(cnn, batches))
    with pytest.raises(ShiftlabError, match="has no layer 'layer9'"):
        shiftlab.source_stats(cnn, batches, layers=["layer9"])


def test_a_parameter_outside_the_model_is_cleared_clipped_and_reset(vit):
    class Biased(shiftlab.GradientMethod):
        def start(self):
            self.bias = self.add_parameter([0.0, 0.0])

        def loss(self, batch):
            return 3 * self.bias[0] + 4 * self.bias[1]

    adapted = shiftlab.adapt(vit, Biased, modulate="none", lr=1, momentum=0, clip=None)
    run(adapted, X[:2])
    assert adapted.bias.tolist() == [-6, -8]
    adapted = shiftlab.adapt(vit, Biased, modulate="none", lr=1, momentum=0, clip=1)
    run(adapted, X[:2])
    assert adapted.bias.tolist() == pytest.approx([-1.2, -1.6], abs=1e-5)
    adapted.reset()
    assert adapted.bias.tolist() == [0, 0]


def test_replaced_layers_adapt_and_are_restored(vit):
    class Added(Tent):
        def replace_layers(self):
            self.model.norm = nn.Sequential(self.model.norm, nn.LayerNorm(8))

    adapted = shiftlab.adapt(vit, Added, lr=1)
    new = run(adapted)
    assert adapted.model.norm[1].bias.any()
    adapted.reset()
    assert len(adapted.model.norm) == 2 and not adapted.model.norm[1].bias.any()
    torch.testing.assert_close(run(adapted), new, **EXACT)


def test_steps_resets_and_windows_equal_their_plain_loops(cnn):
    def tent(**settings):
        return shiftlab.adapt(cnn, "tent", lr=0.5, **settings)

    plain = tent()
    expected = torch.cat([run(plain, [x] * 3)[-8:] for x in X])
    torch.testing.assert_close(run(tent(steps=3)), expected, **EXACT)
    expected = torch.cat([run(tent(), X[:2]), run(tent(), X[2:])])
    torch.testing.assert_close(run(periodic := tent(reset_every=2)), expected, **EXACT)
    assert periodic.diagnostics() == {"stepped": 1, "resets": 1}
    expected = torch.cat([run(tent(), [x] * 2)[-8:] for x in X])
    torch.testing.assert_close(run(tent(reset_every=1, steps=2)), expected, **EXACT)
    windowed = run(tent(window=8), X.flatten(0, 1).split(2))
    torch.testing.assert_close(windowed[7::8], run(tent())[7::8], **EXACT)


def test_a_pace_that_throws_every_update_away_is_warned_about(cnn, recwarn):
    with pytest.warns(UserWarning, match="throws every update away"):
        episodic = shiftlab.adapt(cnn, "tent", lr=1, reset_every=1)
    torch.testing.assert_close(run(episodic), run(shiftlab.adapt(cnn, "norm")))
    shiftlab.adapt(cnn, "memo", reset_every=1)
    assert not recwarn


def test_a_methods_own_setting_of_the_same_name_is_left_to_it(vit):
    class Own(Tent):
        class Settings(Tent.Settings):
            steps: int = 3

    torch.testing.assert_close(run(shiftlab.adapt(vit, Own)), run(shiftlab.adapt(vit, "tent")))
    released = {"batch_stats", "precision", "modulate", "optimizer", "lr", "momentum", "clip"}
    assert Tent.Settings().model_dump().keys() == released


def test_a_last_batch_of_one_image_is_predicted_beside_the_batch_before(cnn):
    adapted = shiftlab.adapt(cnn, "norm")
    adapted(X[0])
    expected = shiftlab.adapt(cnn, "norm")(torch.cat([X[0], X[1, :1]]))[-1:]
    torch.testing.assert_close(adapted(X[1, :1]), expected)


@pytest.mark.parametrize("kind", ["jitter", "strong", "augmix"])
def test_views_and_global_random_numbers_follow_the_seed(cnn, kind):
    class Noisy(shiftlab.Method):
        def step(self, images, labels):
            drawn = [
                torch.rand(()),
                np.random.rand(),
                random.random(),
                view(self, images, kind).sum(),
            ]
            return torch.tensor([list(map(float, drawn))])

    before = torch.get_rng_state(), np.random.get_state()[1].tolist(), random.getstate()
    first, again, other = (run(shiftlab.adapt(cnn, Noisy, seed=seed)) for seed in (1, 1, 2))
    assert first.equal(again) and (first != other).all() and (first[0] != first[1]).all()
    assert before[0].equal(torch.get_rng_state())
    assert before[1:] == (np.random.get_state()[1].tolist(), random.getstate())


class Keeping(Tent):
    def start(self):
        self.recent, self.rng = deque(maxlen=2), np.random.default_rng(self.seed)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.5)
        self.scale = self.add_parameter(1.0)

    def loss(self, batch):
        self.recent.append(batch.features.detach().mean())
        self.total = getattr(self, "total", 0) + self.rng.random()
        return self.scale * self.total * sum(self.recent) * entropy(batch.logits).mean()


def test_a_users_state_is_saved_whole_and_brings_its_source_along(cnn):
    original = shiftlab.adapt(cnn, Keeping, lr=0.1, optimizer="adam")
    run(original, X[:2])
    saved, blank = copy.deepcopy(original.state_dict()), copy.deepcopy(cnn)
    nn.init.zeros_(blank[1].weight)
    loaded = shiftlab.adapt(blank, Keeping, lr=0.1, optimizer="adam")
    loaded.load_state_dict(saved)
    torch.testing.assert_close(run(loaded, X[2:]), run(original, X[2:]), **EXACT)
    loaded.reset()
    torch.testing.assert_close(loaded.model.state_dict(), cnn.state_dict(), **EXACT)
    with pytest.raises(ShiftlabError, match=r"saved with lr = 0\.1"):
        shiftlab.adapt(cnn, Keeping, lr=0.2, optimizer="adam").load_state_dict(saved)


def test_weights_alone_still_load_and_say_what_they_lack(cnn):
    weights = {f"model.{name}": value + 1 for name, value in cnn.state_dict().items()}
    adapted = shiftlab.adapt(cnn, "tent")
    with pytest.warns(UserWarning, match="weights alone"):
        adapted.load_state_dict(weights)
    assert adapted.model[0].bias.equal(weights["model.0.bias"])


def test_state_that_cannot_be_saved_is_refused_at_loading(cnn):
    original = shiftlab.adapt(cnn, "tent")
    original.numbers = iter(range(5))
    with pytest.raises(ShiftlabError, match="`numbers` cannot be restored"):
        shiftlab.adapt(cnn, "tent").load_state_dict(original.state_dict())


def test_three_identities_between_methods(cnn):
    norm = run(shiftlab.adapt(cnn, "norm"))
    torch.testing.assert_close(
        run(shiftlab.adapt(cnn, "cotta", teacher_momentum=1, confidence=0)), norm
    )
    with pytest.warns(UserWarning, match="every update"):
        torch.testing.assert_close(run(shiftlab.adapt(cnn, "rdumb", reset_every=1, margin=1)), norm)
    roid = run(shiftlab.adapt(cnn, "roid", lr=0.1, source_weight=0.3))
    cmf = run(shiftlab.adapt(cnn, "cmf", lr=0.1, process_noise=0, hidden_weight=0.3))
    torch.testing.assert_close(cmf, roid)


def test_a_state_that_release_0_2_saved_goes_on_as_it_did_there():
    saved = load_file(Path(__file__).parent / "released" / "tent.safetensors")
    images, logits = saved.pop("test.images"), saved.pop("test.logits")
    stem = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveMaxPool2d(1), nn.Flatten()
    adapted = shiftlab.adapt(nn.Sequential(*stem, nn.Linear(4, 3)), "tent", lr=0.5)
    adapted.load_state_dict(saved)
    torch.testing.assert_close(run(adapted, images), logits.flatten(0, 1))


def test_the_docs_say_whose_cmfs_defaults_are():
    page = Path(__file__).parents[2] / "docs" / "later_methods.md"
    (row,) = (line for line in page.read_text("utf-8").splitlines() if line.startswith("| CMF |"))
    defaults = lookup("cmf").Settings()
    assert f"`lr={defaults.lr}`" in row and f"`process_noise={defaults.process_noise}`" in row
