"""Source statistics against their definitions, and the moment file."""

import copy
import weakref
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError, SourceStats, source_stats
from shiftlab.models.nets.architectures import seeded

X, Y = noise(50, 5), torch.arange(50) % 3  # class 3 has no image


def batches(size, x=X):
    return zip(x.split(size), Y.split(size), strict=True)


@pytest.fixture
def model():
    with seeded(0):
        return nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6), nn.Linear(6, 4))


@pytest.mark.parametrize("size", [1, 7, 50])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_one_pass_equals_the_definitions(size, offset):
    stats = source_stats(nn.Linear(5, 4), batches(size, X + offset))
    f = (X + offset).double()
    h = torch.tanh((f - f.mean(1, True)) / (f.var(1, correction=0, keepdim=True) + 1e-5).sqrt())
    for x, moments, means in [
        (h, stats.moments, stats.class_means),
        (f, stats.raw_moments, stats.raw_class_means),
    ]:
        central = [((x - x.mean(0)) ** k).mean(0) for k in range(2, 6)]
        torch.testing.assert_close(moments, torch.stack([x.mean(0), *central]))
        torch.testing.assert_close(means[:3], torch.stack([x[c::3].mean(0) for c in range(3)]))
    torch.testing.assert_close(stats.covariance, f.T.cov())
    assert (stats.counts.tolist(), stats.images) == ([17, 17, 16, 0], 50)


def test_fisher_uses_the_first_images_and_batch_statistics(model):
    stats = source_stats(model, batches(8), fisher_images=12)
    trained, squares = copy.deepcopy(model).train(), []
    for x in (X[:8], X[8:12]):
        logits = trained(x)
        loss = F.cross_entropy(logits, logits.argmax(1))
        squares.append(torch.autograd.grad(loss, trained[1].weight)[0] ** 2)
    assert list(stats.fisher) == ["1.weight", "1.bias"]
    torch.testing.assert_close(stats.fisher["1.weight"], sum(squares) / 2, atol=0, rtol=1e-4)
    without = source_stats(model, batches(8), fisher_images=0)
    assert without.fisher == {} and torch.equal(without.moments, stats.moments)


def test_no_batch_is_kept(model):
    seen = []

    def stream():
        for _ in range(6):
            assert sum(storage() is not None for storage in seen) <= 1
            images = X.clone()
            seen.append(weakref.ref(images.untyped_storage()))
            yield images, Y
            del images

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
            torch.testing.assert_close(getattr(loaded, name), value, atol=0, rtol=0)
    shiftlab.adapt(copy.deepcopy(model), "cfa", stats=loaded)
    model[1].running_mean += 1
    with pytest.raises(ShiftlabError, match="belong to first"):
        shiftlab.adapt(model, "cfa", stats=loaded)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "empty"),
        ([X], "pair"),
        ([(X, Y + 2)], "from 0 to 3"),
        ([(X, Y - 1)], "from 0 to 3"),
        ([(X, Y[:3])], "for each image"),
        ([(X, Y.float())], "whole class number"),
        ([(X / 0, Y)], "NaN or infinity"),
    ],
)
def test_bad_batches_name_their_cure(model, source, message):
    with pytest.raises(ShiftlabError, match=message):
        source_stats(model, source)


def test_a_moment_file_of_version_2_opens_whole_and_suits_any_preprocessing():
    stats = SourceStats.load(Path(__file__).parent / "released" / "moments_2.safetensors")
    assert (stats.raw_class_means.tolist(), stats.data) == ([[1, 0], [0, 3]], "two")
    model = torch.nn.Linear(2, 2)
    model.load_state_dict({"weight": torch.eye(2), "bias": torch.zeros(2)})
    model.pretrained_cfg = {"mean": (0.5,)}
    assert shiftlab.adapt(model, "cfa", stats=stats, modulate="all").stats.fed == {}
