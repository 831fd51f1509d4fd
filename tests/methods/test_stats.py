"""Source statistics against their definitions, and the moment file."""

import copy
import weakref
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError, SourceStats, source_stats
from shiftlab.methods.core.randomness import seeded
from tests.methods import tiny
from tests.methods.tiny import assert_identical

INPUTS = noise(50, 5)
LABELS = torch.arange(50) % 3  # class 3 has no image


@pytest.fixture
def model():
    with seeded(0):
        return nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6), nn.Linear(6, 4))


def batches(size, inputs=INPUTS):
    return zip(inputs.split(size), LABELS.split(size), strict=True)


def moments(x):
    """The mean, and then the central moments 2 to 5."""
    mean = x.mean(0)
    central = [((x - mean) ** k).mean(0) for k in range(2, 6)]
    return torch.stack([mean, *central])


def class_means(x):
    return torch.stack([x[label == LABELS].mean(0) for label in range(3)])


@pytest.mark.parametrize("batch_size", [1, 7, 50])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_one_pass_equals_the_definitions(batch_size, offset):
    stats = source_stats(nn.Linear(5, 4), batches(batch_size, INPUTS + offset))
    f = (INPUTS + offset).double()
    variance, mean = torch.var_mean(f, dim=1, correction=0, keepdim=True)
    h = torch.tanh((f - mean) / (variance + 1e-5).sqrt())

    assert_close(stats.moments, moments(h))
    assert_close(stats.class_means[:3], class_means(h))
    assert_close(stats.raw_moments, moments(f))
    assert_close(stats.raw_class_means[:3], class_means(f))
    assert_close(stats.covariance, f.T.cov())
    assert stats.counts.tolist() == [17, 17, 16, 0]
    assert stats.images == 50


def test_fisher_uses_the_first_images_and_batch_statistics(model):
    in_training = copy.deepcopy(model).train()
    squared_gradients = []
    for inputs in INPUTS[:12].split(8):
        logits = in_training(inputs)
        loss = F.cross_entropy(logits, logits.argmax(1))
        (gradient,) = torch.autograd.grad(loss, in_training[1].weight)
        squared_gradients.append(gradient**2)

    stats = source_stats(model, batches(8), fisher_images=12)
    assert list(stats.fisher) == ["1.weight", "1.bias"]
    assert_close(stats.fisher["1.weight"], sum(squared_gradients) / 2, atol=0, rtol=1e-4)

    without_fisher = source_stats(model, batches(8), fisher_images=0)
    assert without_fisher.fisher == {}
    assert_identical(without_fisher.moments, stats.moments)


def test_no_batch_is_kept(model):
    storages = []  # weak references, which give None once a batch is freed

    def stream():
        for _ in range(6):
            batches_alive = sum(storage() is not None for storage in storages)
            assert batches_alive <= 1
            inputs = INPUTS.clone()
            storages.append(weakref.ref(inputs.untyped_storage()))
            yield inputs, LABELS
            del inputs

    assert source_stats(model, stream(), fisher_images=100).images == 300


@pytest.mark.parametrize("fisher_images", [0, 20])
def test_the_file_keeps_everything_and_names_its_checkpoint(model, tmp_path, fisher_images):
    stats = source_stats(model, batches(7), fisher_images=fisher_images, checkpoint="first")
    stats.save(tmp_path / "moments")
    loaded = SourceStats.load(str(tmp_path / "moments"))
    for name, value in asdict(stats).items():
        if isinstance(value, str):
            assert getattr(loaded, name) == value
        else:
            assert_identical(getattr(loaded, name), value)

    shiftlab.adapt(copy.deepcopy(model), "cfa", stats=loaded)
    model[1].running_mean += 1
    with pytest.raises(ShiftlabError, match="belong to first"):
        shiftlab.adapt(model, "cfa", stats=loaded)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "empty"),
        ([INPUTS], "pair"),
        ([(INPUTS, LABELS + 2)], "from 0 to 3"),
        ([(INPUTS, LABELS - 1)], "from 0 to 3"),
        ([(INPUTS, LABELS[:3])], "for each image"),
        ([(INPUTS, LABELS.float())], "whole class number"),
        ([(INPUTS / 0, LABELS)], "NaN or infinity"),
    ],
)
def test_bad_batches_name_their_cure(model, source, message):
    with pytest.raises(ShiftlabError, match=message):
        source_stats(model, source)


def test_a_moment_file_of_version_2_opens_whole_and_suits_any_preprocessing():
    stats = SourceStats.load(Path(__file__).parent / "released" / "moments_2.safetensors")
    assert stats.raw_class_means.tolist() == [[1, 0], [0, 3]]
    assert stats.data == "two"

    model = tiny.linear(torch.eye(2), torch.zeros(2))
    model.pretrained_cfg = {"mean": (0.5,)}
    adapted = shiftlab.adapt(model, "cfa", stats=stats, modulate="all")
    assert adapted.stats.fed == {}
