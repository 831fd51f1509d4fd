"""What a GPU would meet, with torch's view of the hardware replaced where there is none."""

import json
import shutil
import threading
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

import shiftlab
from shiftlab.data.cache import PixelCache
from shiftlab.data.images import ImageSet
from shiftlab.engine.execute import execute
from shiftlab.engine.feeding import read_ahead
from shiftlab.engine.spec import Run, Stream
from shiftlab.engine.streams import in_batches
from shiftlab.methods import lookup
from shiftlab.methods.core.precision import resolve
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import build
from shiftlab.stages import compute
from shiftlab.store import tasks
from shiftlab.study import disk, memory, plan, trainings
from shiftlab.study.params import Params
from shiftlab.study.study import Study
from shiftlab.study.wanted import wanted
from shiftlab.study.yaml_file import read_yaml
from shiftlab.workers import computing
from shiftlab.workers.settings import Workers
from tests.studies import REPOSITORY

GPU = torch.device("cuda")


def noise(count, side=8):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (count, side, side, 3), dtype=np.uint8)
    return ImageSet(rng.integers(0, 4, count), tuple("abcd"), pixels.__getitem__)


def paper(tmp_path, tables, **changes):
    values = read_yaml(REPOSITORY / "params.yaml") | changes
    values["scales"]["paper"]["tables"] = tables
    return Study.of(Params.parse(values), tmp_path, "paper")


@pytest.mark.parametrize(("capability", "expected"), [((7, 0), "fp32"), ((8, 0), "tf32")])
def test_tf32_is_fp32_where_the_hardware_lacks_it(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert (resolve("tf32", "cuda"), resolve("tf32", "cpu")) == (expected, "fp32")


@pytest.mark.gpu
def test_fp32_and_tf32_really_differ_on_a_gpu():
    model = torch.nn.Sequential(torch.nn.Linear(2048, 2048)).cuda()
    x = torch.randn(256, 2048, device=GPU)
    exact = x.double() @ model[0].weight.double().T + model[0].bias
    fp32, tf32 = (
        (shiftlab.adapt(model, "source", precision=each)(x) - exact).abs().max()
        for each in ("fp32", "tf32")
    )
    assert fp32 < 1e-4
    assert (tf32 > 10 * fp32) == (resolve("tf32", GPU) == "tf32")


def test_a_study_too_large_for_a_cpu_does_not_start_on_one_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    for chosen, refused in [({}, True), ({"device": "cpu"}, False)]:
        obstacles = plan.obstacles(paper(tmp_path, ["cfa_02"], compute=chosen))
        assert any("sees no GPU" in each for each in obstacles) == refused


@pytest.mark.slow
def test_the_memory_of_vit_l_is_said_before_any_work(tmp_path, monkeypatch):
    """By hand: a block keeps 10 × 1,024 values of each of 197 tokens when its norms adapt, and 6 ×
    1,024 more when its weights do. That is 24 blocks, 64 images and 4 bytes, beside 3 copies of
    304 million weights, or 5 with their gradients and momentum."""
    study = paper(tmp_path, ["cfa_01"])
    tokens = 24 * 64 * 197 * 1024 * 4
    weights = 304.3e6 * 4
    sizes = memory.demands(study)
    assert sizes["all of vit_l16, in batches of 64"] == pytest.approx(
        (16 * tokens + 5 * weights) / 2**30, rel=0.02
    )
    assert sizes["main_norms of vit_l16, in batches of 64"] == pytest.approx(
        (10 * tokens + 3 * weights) / 2**30, rel=0.02
    )

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    card = SimpleNamespace(total_memory=20 * 2**30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    assert sorted(warning.split()[1] for warning in memory.warnings(study)) == ["all", "feature"]


@pytest.mark.parametrize(
    ("method", "modulate"), [("tent", "all"), ("tent", "norms"), ("sar", "norms")]
)
def test_out_of_memory_is_retried_with_checkpointing_for_the_same_answers(method, modulate):
    size = {"img_size": 8, "patch_size": 4, "embed_dim": 16, "depth": 3, "num_heads": 2}
    model = build("vit_tiny_patch16_224", 4, **size)
    classifier = Classifier(model, {"size": 8, "mean": [0.5] * 3, "std": [0.5] * 3})
    settings = {"lr": 0.5, "modulate": modulate} | ({"margin": 1} if method == "sar" else {})
    run = Run("net", Stream("data", batch_size=16), method, json.dumps(settings), 0)
    roomy = execute(run, lookup(method), classifier, None, [noise(96)])

    def cramped(network, _):
        if not network.grad_checkpointing:
            raise torch.OutOfMemoryError

    model.register_forward_pre_hook(cramped)
    tight = execute(run, lookup(method), classifier, None, [noise(96)])
    assert tight.info["hardware"].endswith("with activation checkpointing")
    assert tight.arrays["predictions"].tolist() == roomy.arrays["predictions"].tolist()
    assert not model.grad_checkpointing


def test_the_next_batch_is_read_while_this_one_is_in_use():
    images = noise(12)
    second = threading.Event()

    def read(rows):
        if rows[0] == 4:
            second.set()
        return images.read(rows)

    batches = read_ahead(
        replace(images, read=read), in_batches(np.arange(12), 4), torch.device("cpu")
    )
    first = next(batches)
    assert second.wait(30)
    assert (
        torch.cat([first[0], *(x for x, _ in batches)]).tolist()
        == images.read(np.arange(12)).tolist()
    )


def test_the_next_stream_is_decoded_during_this_one(monkeypatch):
    decoded = threading.Event()
    parts = [MagicMock(**{"key.name": name}) for name in ("fog", "snow")]
    parts[1].open.side_effect = lambda *_: decoded.set()
    runs = [Run("m", Stream("d", (name,), 5), "tent", "{}", 0) for name in ("fog", "snow")]
    jobs = [
        MagicMock(parts=(part,), numberings=(MagicMock(),), run=run)
        for part, run in zip(parts, runs, strict=True)
    ]
    monkeypatch.setattr(computing, "_run_all", lambda *_: decoded.wait(30))
    first, last = tasks.bundle(jobs, None)
    assert computing.perform(first, GPU) is True
    assert last.upcoming == ()


def test_a_joined_stream_keeps_all_its_parts_and_the_plan_counts_them(tmp_path):
    cache = PixelCache(tmp_path / "cache", capacity=1)
    keys = list("abc")
    for key in keys:
        cache.open(key, lambda: noise(10), lambda: None, in_use=keys)
    assert sorted(path.stem for path in cache.folder.glob("*.rows")) == keys

    study = paper(tmp_path, ["later_fig5"])  # continual, on ImageNet-C
    assert disk.cache_bytes(study, study.all_runs()) == 15 * 50_000 * 224 * 224 * 3


@pytest.mark.parametrize(
    ("workers", "expected"), [(2, 20e9), (8, (7 * 50_000 + 50_889) * 224**2 * 3)]
)
def test_the_plan_counts_the_streams_that_the_workers_hold_open(tmp_path, workers, expected):
    """The largest are ImageNet-Sketch and the corruptions of ImageNet-C."""
    study = paper(tmp_path, ["cfa_02"], compute={"workers": workers, "device": "cpu"})
    assert disk.cache_bytes(study, study.all_runs()) == expected


def test_the_plan_counts_training_and_says_how_to_put_off_the_longest(tmp_path):
    """TTT's code for ImageNet shows each image as it is, and with one random turn."""
    study = paper(tmp_path, ["nhl_s6"])
    assert trainings.pending(study) == {"resnet18_ttt": 90 * (1_281_167 // 256) * 256 * 2}
    # A step is three times ResNet-18's 3.6 billion operations, and an H100 does 67 trillion.
    _, advice = trainings.notes(study, trainings.pending(study))
    assert "takes 10 hours" in advice
    assert "add resnet18_ttt to `scales.paper.grid.skip`" in advice

    values = read_yaml(REPOSITORY / "params.yaml")
    values["scales"]["paper"]["grid"]["skip"] = ["resnet18_ttt"]
    later = Study.of(Params.parse(values), tmp_path, "paper")
    assert "resnet18_ttt" not in trainings.pending(later)
    assert len(list(trainings.notes(later, trainings.pending(later)))) == 1


def test_the_plan_counts_a_pixel_cache_for_each_worker_on_a_gpu(tmp_path, monkeypatch):
    """Four small models share the GPU, and each has its next stream ready."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    study = paper(tmp_path, ["nhl_m3"], compute={"cache_gb": 1})
    assert disk.cache_bytes(study, study.all_runs()) == 8 * 5000 * 224**2 * 3


def test_a_run_whose_seconds_are_shown_has_a_gpu_to_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    study = paper(tmp_path, ["nhl_s2", "nhl_m1"])
    timed = study.timed_runs()
    runs = [run for run in study.all_runs("dua") if run.model == "resnet26" and run.seed == 1]
    workers = Workers("cuda", count=1, threads=1, ray=None)
    alone = []
    for run in runs:
        work = compute._placed_on_gpu(
            study, tasks.Bundle((MagicMock(run=run),), None), workers, timed
        )
        assert work.shared == (workers.suited_to(work).count == 4)
        if not work.shared:
            alone += run.stream.corruptions
    assert (len(runs), alone) == (15, ["gaussian_noise"])


@pytest.fixture
def free(monkeypatch, tmp_path):
    """Sets the gigabytes that every disk has free."""
    monkeypatch.setenv("SHIFTLAB_DATA", str(tmp_path / "downloads"))

    def set_free(gigabytes):
        usage = SimpleNamespace(free=gigabytes * 1e9)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)

    return set_free


@pytest.mark.parametrize(("room", "refused", "warned"), [(20, 1, 1), (40, 0, 1), (900, 0, 0)])
def test_only_a_certain_lack_of_disk_refuses(tmp_path, free, room, refused, warned):
    """ImageNet-C's largest archive has 22.6 GB, and the whole set 65."""
    free(room)
    study = paper(tmp_path, ["cfa_04"], datasets={"imagenet": {"path": "."}})
    (tmp_path / "train/n01440764").mkdir(parents=True)
    (tmp_path / "val/n01440764").mkdir(parents=True)
    assert len(list(disk.obstacles(study, wanted(study)))) == refused
    assert len(list(disk.warnings(study, wanted(study)))) == warned


def test_each_copy_is_charged_where_it_lies_and_unpacked_archives_are_not(tmp_path, free):
    study = paper(tmp_path, ["cfa_04"])
    weights = 4 * 304_400_000  # of BeiT-L/16
    store, folder = disk._work(study)
    assert store.likely - disk.cache_bytes(study, study.all_runs()) == weights
    assert folder.likely - 8 * study.images_of(study.all_runs()) == 2 * weights

    provider = study.data.provider("imagenet_c")
    assert provider.bytes_to_fetch()[0] == 22_565_673_785
    for path in provider.needs()["noise.tar"]:
        (provider.unpacked("noise.tar") / path).mkdir(parents=True)
    certain, likely = provider.bytes_to_fetch()
    assert certain == 12_797_438_995
    assert likely == pytest.approx(65e9 * (1 - 22.57 / 50.23) + certain, rel=0.01)
