import json
import tracemalloc

import numpy as np
import pytest
import torch

import shiftlab
from shiftlab.data.cache import PixelCache
from shiftlab.data.images import ImageSet
from shiftlab.engine import meters
from shiftlab.engine.execute import execute
from shiftlab.engine.spec import Run, Stream
from shiftlab.errors import ShiftlabError
from shiftlab.methods import lookup
from shiftlab.models.checkpoint import Classifier
from shiftlab.store.flags import Judge, collapsed


def images(count, classes=4, side=8):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (count, side, side, 3), dtype=np.uint8)
    return ImageSet(
        rng.integers(0, classes, count), tuple("abcdefgh"[:classes]), pixels.__getitem__
    )


@pytest.fixture
def classifier():
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Flatten(), nn.Linear(192, 16), nn.LayerNorm(16), nn.Linear(16, 4)
    card = {"size": 8, "options": {}, "mean": [0.5] * 3, "std": [0.5] * 3}
    return Classifier(nn.Sequential(*layers).eval(), card)


def test_a_run_equals_the_obvious_loop_and_scores_the_short_last_batch(classifier):
    target = images(100)
    run = Run("net", Stream("data"), "tent", json.dumps({"lr": 0.5}), seed=3)
    record = execute(run, lookup("tent"), classifier, None, [target])

    order = np.random.default_rng(3).permutation(100)
    inputs = torch.from_numpy(target.read(order)).permute(0, 3, 1, 2) / 127.5 - 1
    adapted = shiftlab.adapt(classifier.module, "tent", lr=0.5)
    said = torch.cat([adapted(batch) for batch in inputs.split(64)]).argmax(1).numpy()
    wrong = said != target.labels[order]
    assert (record.arrays["predictions"][order] == said).all()
    assert (record.info["images"], record.info["error"]) == (100, pytest.approx(wrong.sum()))
    assert record.arrays["curve"] == pytest.approx(
        [wrong[:64].mean() * 100, wrong[64:].mean() * 100]
    )


def test_a_target_of_other_classes_is_refused(classifier):
    run = Run("net", Stream("data"), "source", "{}", seed=0)
    with pytest.raises(ShiftlabError, match="net tells 4 classes apart, but data has 6"):
        execute(run, lookup("source"), classifier, None, [images(10, classes=6)])


@pytest.mark.parametrize(("classes", "left"), [(10, 2), (1000, 70)])
def test_collapse_is_judged_against_the_unadapted_model(classes, left):
    truth = np.arange(4000) % classes
    narrow = truth % left
    assert collapsed(narrow, unadapted=truth, truth=truth)
    assert not collapsed(narrow, unadapted=truth % 3 % left, truth=truth)  # it was so before
    assert not collapsed(narrow, unadapted=(truth + 1) % classes, truth=truth)  # it is better
    assert collapsed(narrow, unadapted=truth)


@pytest.mark.parametrize("norm", [torch.nn.LayerNorm, torch.nn.BatchNorm1d])
@pytest.mark.parametrize(("lr", "inert"), [(1e-12, True), (0.5, False)])
def test_updates_that_change_no_prediction_are_inert(classifier, norm, lr, inert):
    classifier.module[2] = norm(16).eval()
    run, domains = Run("net", Stream("data"), "tent", json.dumps({"lr": lr}), 0), [images(300)]
    record = execute(run, lookup("tent"), classifier, None, domains)
    status = Judge(classifier, "fp32").status(run, lookup("tent"), domains, record)
    assert (status == "inert") == inert


def test_peak_memory_is_the_most_held_at_once():
    def work():
        first, second = torch.empty(250_000), torch.empty(500_000)
        del first, second
        torch.empty(600_000)

    assert meters.peak_megabytes(work, torch.device("cpu")) == pytest.approx(3.0)


def test_the_cache_decodes_once_and_evicts_the_oldest(tmp_path):
    target, loads = images(300), []
    cache = PixelCache(tmp_path, capacity=2.5 * 300 * 192)
    for key in "abacab":
        opened = cache.open(key, lambda key=key: loads.append(key) or target, lambda: None)
        assert (opened.read(np.array([299, 0, 7])) == target.read(np.array([299, 0, 7]))).all()
    assert loads == list("abcb")


def test_memory_over_fifteen_corruptions_is_that_over_one(tmp_path):
    def peak(count):
        cache, target = PixelCache(tmp_path / str(count), 1e9), images(1000, side=32)
        tracemalloc.start()
        opened = [cache.open(str(key), lambda: target, lambda: None) for key in range(count)]
        for each in opened:
            each.read(np.arange(64))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(15) <= 1.2 * peak(1)
