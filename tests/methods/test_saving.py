"""The state dict of an adapting model: what it restores, and what it may be loaded into."""

import copy
from collections import deque
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods.core.maths import entropy
from shiftlab.methods.tent import Tent
from tests.methods import tiny
from tests.methods.tiny import assert_identical, run

BATCHES = noise(4, 8, 3, 8, 8)
RELEASED = Path(__file__).parent / "released"
CONFIG = {"mean": (0.1, 0.1, 0.1), "input_size": (3, 8, 8), "label_names": ["a", "b", "c", "d"]}


@pytest.fixture
def cnn():
    return tiny.cnn_with_two_norms()


class ManyKindsOfState(Tent):
    """A method whose loss depends on each kind of state that a user might keep."""

    def start(self):
        self.recent = deque(maxlen=2)
        self.rng = np.random.default_rng(self.seed)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.5)
        self.scale = self.add_parameter(1.0)

    def loss(self, batch):
        self.recent.append(batch.features.detach().mean())
        self.total = getattr(self, "total", 0) + self.rng.random()  # which `start` did not create
        return self.scale * self.total * sum(self.recent) * entropy(batch.logits).mean()


def test_a_users_state_is_saved_whole_and_brings_its_source_along(cnn):
    original = shiftlab.adapt(cnn, ManyKindsOfState, lr=0.1, optimizer="adam")
    run(original, BATCHES[:2])
    saved = copy.deepcopy(original.state_dict())

    other_weights = copy.deepcopy(cnn)
    nn.init.zeros_(other_weights[1].weight)
    loaded = shiftlab.adapt(other_weights, ManyKindsOfState, lr=0.1, optimizer="adam")
    loaded.load_state_dict(saved)
    assert_identical(run(loaded, BATCHES[2:]), run(original, BATCHES[2:]))
    loaded.reset()
    assert_identical(loaded.model.state_dict(), cnn.state_dict())

    other_rate = shiftlab.adapt(cnn, ManyKindsOfState, lr=0.2, optimizer="adam")
    with pytest.raises(ShiftlabError, match=r"saved with lr = 0\.1"):
        other_rate.load_state_dict(saved)


def test_a_state_dict_held_in_memory_restores_exactly_and_more_than_once():
    adapted = shiftlab.adapt(tiny.cnn(), "zerosiam", lr=0.5)
    parent = nn.ModuleDict({"inner": adapted})
    adapted(BATCHES[0])
    saved = parent.state_dict()
    expected = run(adapted, BATCHES)
    for _ in range(2):
        parent.load_state_dict(saved)
        assert_identical(run(adapted, BATCHES), expected)


def test_weights_alone_still_load_and_say_what_they_lack(cnn):
    weights = {f"model.{name}": value + 1 for name, value in cnn.state_dict().items()}
    adapted = shiftlab.adapt(cnn, "tent")
    with pytest.warns(UserWarning, match="weights alone"):
        adapted.load_state_dict(weights)
    assert adapted.model[0].bias.equal(weights["model.0.bias"])


def test_state_that_cannot_be_saved_is_refused_at_loading(cnn):
    original = shiftlab.adapt(cnn, "tent")
    original.numbers = iter(range(5))
    saved = original.state_dict()
    with pytest.raises(ShiftlabError, match="`numbers` cannot be restored"):
        shiftlab.adapt(cnn, "tent").load_state_dict(saved)


def test_a_state_that_release_0_2_saved_goes_on_as_it_did_there():
    saved = load_file(RELEASED / "tent.safetensors")
    batches = saved.pop("test.images")
    logits_there = saved.pop("test.logits")
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(4, 3),
    )
    adapted = shiftlab.adapt(model, "tent", lr=0.5)
    adapted.load_state_dict(saved)
    assert_close(run(adapted, batches), logits_there.flatten(0, 1))


def cnn_with(config):
    model = tiny.cnn()
    model.pretrained_cfg = config
    return model


@pytest.fixture
def stats(tmp_path):
    """The statistics of a model with `CONFIG`, as read back from their file."""
    source = [(BATCHES[0], torch.arange(8) % 4)]
    shiftlab.source_stats(cnn_with(CONFIG), source).save(tmp_path / "moments")
    return shiftlab.SourceStats.load(tmp_path / "moments")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mean": (0.9, 0.9, 0.9)}, r"mean was \[0.1, 0.1, 0.1\], and is now \[0.9"),
        ({"input_size": (3, 16, 16)}, "input_size was"),
        ({"label_names": ["a", "b", "d", "c"]}, "'d' was class 3, and is now class 2"),
    ],
)
def test_statistics_and_states_are_refused_with_other_inputs_or_classes(stats, change, message):
    changed = cnn_with(CONFIG | change)
    with pytest.raises(ShiftlabError, match=message):
        shiftlab.adapt(changed, "cfa", stats=stats)

    saved = shiftlab.adapt(cnn_with(CONFIG), "tent").state_dict()
    with pytest.raises(ShiftlabError, match=message):
        shiftlab.adapt(changed, "tent").load_state_dict(saved)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param({"label_names": ["w", "x", "y", "z"]}, id="renamed classes"),
        pytest.param({"mean": torch.full((3,), 0.1).tolist()}, id="the mean in float32"),
        pytest.param({"label_names": None, "mean": None}, id="no record"),
    ],
)
def test_statistics_and_states_go_with_a_record_that_contradicts_nothing(stats, change):
    original = shiftlab.adapt(cnn_with(CONFIG), "cfa", stats=stats)
    loaded = shiftlab.adapt(cnn_with(CONFIG | change), "cfa", stats=stats)
    loaded.load_state_dict(original.state_dict())
    assert_identical(run(loaded, BATCHES), run(original, BATCHES))
