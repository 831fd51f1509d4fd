"""A run against the loop that one would write by hand, and what it records of its costs."""

import json
import re
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch import nn

import shiftlab
from shiftlab.data.cache import PixelCache
from shiftlab.data.images import ImageSet
from shiftlab.engine import meters
from shiftlab.engine.execute import execute
from shiftlab.engine.protocols import Frozen
from shiftlab.engine.spec import Run
from shiftlab.engine.streams import Stream
from shiftlab.errors import ShiftlabError
from shiftlab.keys.key import Key
from shiftlab.methods import lookup
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import build
from shiftlab.store import table
from shiftlab.store.entries import Store
from shiftlab.store.flags import FLAGS, advice, collapsed
from shiftlab.store.parts import file_labels
from shiftlab.store.records import Records
from shiftlab.store.tasks import file_run
from shiftlab.study import released

# Settings that make a method cheap, or that let it act within a short stream.
SMALL_SETTINGS = {
    "cotta": {"copies": 2},
    "dua": {"copies": 2},
    "foa": {"population": 2},
    "rotta": {"update_every": 8},
}


def images(count, classes=4, side=8):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (count, side, side, 3), dtype=np.uint8)
    labels = rng.integers(0, classes, count)
    return ImageSet(labels, tuple("abcdefgh"[:classes]), pixels.__getitem__)


@pytest.fixture
def classifier():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Flatten(), nn.Linear(192, 16), nn.LayerNorm(16), nn.Linear(16, 4))
    card = {"size": 8, "options": {}, "mean": [0.5] * 3, "std": [0.5] * 3}
    return Classifier(module, card)


def row_of(run, classifier, domains, folder, clean=None):
    """The run's row, by way of a store."""
    store = Store(folder)
    parts = [*domains, clean] if clean else domains
    labels = [file_labels(store, part.labels, part.classes) for part in parts]
    entries = []
    for each in (run, run.source_run):
        record = execute(each, lookup(each.method), classifier, None, domains, clean)
        key = Key("run", each.id, {"settings": each.id, "weights": ""})
        file_run(store, key, each, record.arrays, record.info, labels)
        entries.append(store.whole(key))
    stored = Records(store).read(run, *entries)
    return stored.summary() | stored.arrays()


def tent(lr=0.5, **stream):
    return Run("net", Stream("data", **stream), "tent", json.dumps({"lr": lr}), 0)


def inputs(target, rows):
    return torch.from_numpy(target.read(rows)).permute(0, 3, 1, 2) / 127.5 - 1


def test_a_run_equals_the_obvious_loop_and_scores_the_short_last_batch(classifier, tmp_path):
    target = images(100)
    run = Run("net", Stream("data"), "tent", json.dumps({"lr": 0.5}), seed=3)
    record = execute(run, lookup("tent"), classifier, None, [target])

    order = np.random.default_rng(3).permutation(100)
    adapted = shiftlab.adapt(classifier.module, "tent", lr=0.5)
    logits = torch.cat([adapted(batch) for batch in inputs(target, order).split(64)])
    predictions = logits.argmax(1).numpy()
    assert (record.arrays["predictions"][order] == predictions).all()

    wrong = predictions != target.labels[order]
    row = row_of(run, classifier, [target], tmp_path)
    assert row["images"] == 100
    assert row["error"] == pytest.approx(wrong.sum())
    assert row["curve"] == pytest.approx([wrong[:64].mean() * 100, wrong[64:].mean() * 100])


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


@pytest.mark.parametrize(("lr", "inert"), [(1e-12, True), (0.5, False)])
def test_a_run_that_predicts_what_source_does_is_inert(classifier, tmp_path, lr, inert):
    row = row_of(tent(lr), classifier, [images(300)], tmp_path)
    assert (row["status"] == "inert") == inert


@pytest.mark.parametrize("flag", FLAGS)
@pytest.mark.parametrize("method", ["norm", "lame", "t3a", "tent"])
def test_advice_names_only_settings_that_the_method_has(flag, method):
    settings = lookup(method).Settings.model_fields
    named = set(re.findall("`(.*?)`", advice(flag, settings)))
    assert named <= set(settings)
    assert ("lr" in named) == (method == "tent")


def test_passes_and_flops_are_those_counted_by_hand(classifier, tmp_path):
    forward = 2 * (192 * 16 + 16 * 4)
    backward = 2 * 16 * 4  # back to the norm, through the head
    for _ in range(2):  # the second run finds the model's costs measured
        row = row_of(tent(), classifier, [images(100)], tmp_path)
        assert [row[name] for name in table.COUNTS] == [1, 1, forward + backward]
    unsure = replace(tent(), method="sar", settings_json=json.dumps({"margin": 1e-9}))
    assert row_of(unsure, classifier, [images(100)], tmp_path)["forwards"] <= 2


@pytest.mark.parametrize(("deadline", "every"), [(0.4, 3), (1, 2), (1.1, 1)])
def test_a_batch_that_finds_the_method_busy_is_predicted_without_adapting(
    classifier, tmp_path, deadline, every
):
    target = images(100)  # Tent costs this network 1.02 forward passes
    row = row_of(tent(batch_size=10, deadline=deadline), classifier, [target], tmp_path)
    adapted = shiftlab.adapt(classifier.module, "tent", lr=0.5)
    for number, batch in enumerate(np.random.default_rng(0).permutation(100).reshape(10, 10)):
        model = adapted if number % every == 0 else adapted.model
        expected = model(inputs(target, batch)).argmax(1).numpy()
        assert (row["predictions"][batch] == expected).all()
    assert row["served"] == 10 * len(range(0, 10, every))


def test_rounds_and_further_sets_are_one_stream_probed_after_each_shift(classifier, tmp_path):
    domains = [images(30), images(20, side=16)]
    clean = images(25)
    run = tent(batch_size=20, order="continual", then=(("next", None, None),), rounds=2)
    probed = replace(run, stream=replace(run.stream, clean="source"))
    row = row_of(probed, classifier, domains, tmp_path, clean)

    def error(model, part, rows):
        logits = model(classifier.preprocess(torch.from_numpy(part.read(rows))))
        return 100 * (logits.argmax(1).numpy() != part.labels[rows])

    adapted = shiftlab.adapt(classifier.module, "tent", lr=0.5)
    errors = []
    clean_errors = []
    for seed in (0, 2**32):  # of each round
        rng = np.random.default_rng(seed)
        for part in domains:
            batches = np.split(rng.permutation(len(part)), range(20, len(part), 20))
            errors.append(np.concatenate([error(adapted, part, rows) for rows in batches]))
            clean_errors.append(error(adapted.model, clean, np.arange(25)).mean())
    assert row["pass_errors"] == pytest.approx([each.mean() for each in errors])
    assert row["round_errors"] == pytest.approx(np.concatenate(errors).reshape(2, -1).mean(1))
    assert row["clean_errors"] == pytest.approx(clean_errors)
    before = error(classifier.module, clean, np.arange(25)).mean()
    assert row["forgetting"] == pytest.approx(np.mean(clean_errors) - before)


@pytest.mark.parametrize("method", ["dua", "rotta", "nhl", "cotta", "roid"])
def test_measuring_forgetting_changes_no_prediction(classifier, method):
    classifier = Classifier(build("resnet26", 4), classifier.card)
    settings = json.dumps(SMALL_SETTINGS.get(method, {}))
    stream = Stream("data", ("fog", "snow"), 5, order="continual", batch_size=8)

    def confidences(stream, clean):
        run = Run("net", stream, method, settings, seed=0)
        record = execute(run, lookup(method), classifier, None, [images(8)] * 2, clean)
        return record.arrays["confidences"]

    probed = confidences(replace(stream, clean="source"), clean=images(8))
    assert (probed == confidences(stream, clean=None)).all()


@pytest.mark.parametrize("method", ["t3a", "neo", "foa", "rotta", "cotta"])
def test_a_frozen_method_predicts_with_what_it_has_learnt(method):
    size = {"img_size": 8, "patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2}
    model = build("resnet26", 4) if method == "rotta" else build("vit_tiny_patch16_224", 4, **size)
    x = inputs(images(8), np.arange(8))
    layers = lookup(method).inner_layers
    stats = shiftlab.source_stats(model, [(-x, torch.arange(8) % 4)], layers=layers)
    adapted = shiftlab.adapt(model, method, stats=stats, **SMALL_SETTINGS.get(method, {}))
    adapted(x)
    frozen = Frozen(adapted)(x)
    assert not frozen.equal(adapted.predict(x).logits)
    assert frozen.equal(Frozen(adapted)(x))
    if method in ("rotta", "cotta"):
        torch.testing.assert_close(frozen, adapted.teacher(x).logits)


def test_a_run_of_the_last_release_keeps_its_id_and_its_results_open():
    path = Path(__file__).with_name("results_format_2.parquet")
    old = released.read_results(path, table.RESULTS.names).iloc[0]
    stream = Stream(
        old.data,
        corruptions=tuple(old.corruption.split("+")),
        severity=5,
        images=40,
        order=old.order,
        batch_size=int(old.batch_size),
    )
    assert Run(old.model, stream, old.method, old.settings, int(old.seed)).id == old.id
    assert old.error == pytest.approx(100 * (old.predictions != old.labels).mean())
    assert old.rounds == 1
    assert old.clean_errors is None


def test_peak_memory_is_the_most_held_at_once():
    def work():
        one_megabyte = torch.empty(250_000)
        two_megabytes = torch.empty(500_000)
        del one_megabyte, two_megabytes
        torch.empty(600_000)

    assert meters.peak_megabytes(work, torch.device("cpu")) == pytest.approx(3.0)


def trial_steps(monkeypatch, classifier, method, seeds):
    """The results of some runs of one loaded model, and how many steps were tried for them."""
    measuring = Mock(wraps=meters.peak_megabytes)
    monkeypatch.setattr(meters, "peak_megabytes", measuring)
    runs = [Run("net", Stream("data"), method, '{"lr": 0.5}', seed) for seed in seeds]
    outcomes = [execute(run, lookup(method), classifier, None, [images(100)]) for run in runs]
    return outcomes, measuring.call_count


def test_costs_that_are_known_change_nothing_in_a_run(monkeypatch, classifier):
    (first, again), tried = trial_steps(monkeypatch, classifier, "tent", seeds=[1, 1])
    assert tried == 1
    assert (first.arrays["confidences"] == again.arrays["confidences"]).all()
    assert first.info | {"seconds": 0} == again.info | {"seconds": 0}


def test_the_memory_of_a_filter_is_measured_on_each_stream(monkeypatch, classifier):
    _, tried = trial_steps(monkeypatch, classifier, "deyo", seeds=[1, 2])
    assert tried == 2


def test_the_cache_decodes_once_and_evicts_the_oldest(tmp_path):
    target = images(300)
    rows = np.array([299, 0, 7])
    loads = []

    def load(key):
        loads.append(key)
        return target

    cache = PixelCache(tmp_path, capacity=2.5 * 300 * 192)  # room for two sets
    for key in "abacab":
        opened = cache.open(key, partial(load, key), lambda: None)
        assert (opened.read(rows) == target.read(rows)).all()
    assert loads == list("abcb")


def test_memory_over_fifteen_corruptions_is_that_over_one(tmp_path):
    def peak(count):
        cache = PixelCache(tmp_path / str(count), 1e9)
        target = images(1000, side=32)
        tracemalloc.start()
        opened = [cache.open(str(key), lambda: target, lambda: None) for key in range(count)]
        for each in opened:
            each.read(np.arange(64))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(15) <= 1.2 * peak(1)
