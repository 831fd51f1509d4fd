"""Which device and process a task gets, with torch's and Ray's view of the hardware replaced."""

import multiprocessing
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import joblib
import pytest
import torch
from tqdm import tqdm

from shiftlab.errors import ShiftlabError
from shiftlab.workers import cluster, cuda, devices, pool
from shiftlab.workers.settings import Workers

READING = SimpleNamespace(cpu_only=True)
SMALL = SimpleNamespace(gib=0.5)
LARGE = SimpleNamespace(gib=9)
UNKNOWN = SimpleNamespace()


def choose(device="auto", workers=None, ray=None):
    return Workers.choose(device, workers, 1, ray, False)


@pytest.fixture
def card(monkeypatch):
    """Two H100s, under torch's build for CUDA 13."""
    card = SimpleNamespace(name="Tesla", major=9, minor=0)
    built = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    return card


@pytest.fixture
def ray(monkeypatch):
    errors = {name: type(name, (Exception,), {}) for name in ("RayTaskError", "RayError")}
    errors["AuthenticationError"] = type("AuthenticationError", (ConnectionError,), {})
    ray = MagicMock(__spec__=cluster.__spec__, exceptions=SimpleNamespace(**errors), asked=[])
    ray.cluster_resources.return_value = {"GPU": 32}
    ray.wait = lambda waiting: (waiting[:1], waiting[1:])

    def remote(**fixed):
        def options(**more):
            ray.asked.append(fixed | more)
            return MagicMock()

        return lambda _: SimpleNamespace(options=options)

    ray.remote = remote
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)  # a login node
    return ray


def test_an_old_driver_is_named(card, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(cuda, "driver", lambda: "535.104")
    with pytest.raises(ShiftlabError, match=r"driver 580 or newer.*535\.104.*torch torchvision"):
        choose()
    assert choose("cpu").device == "cpu"


@pytest.mark.parametrize(
    ("major", "minor", "cure"), [(6, 0, "cu126"), (7, 0, "cu126"), (13, 0, "a newer torch")]
)
def test_a_card_without_kernels_is_refused(card, major, minor, cure):
    card.major = major
    card.minor = minor
    with pytest.raises(ShiftlabError, match=rf"no kernels for the Tesla.*{cure}"):
        choose()


@pytest.mark.parametrize(("major", "minor"), [(7, 5), (8, 9), (10, 3), (13, 0)])
def test_a_card_may_use_its_generations_binaries_or_ptx(card, major, minor):
    torch.cuda.get_arch_list().append("compute_120")
    card.major = major
    card.minor = minor
    assert choose().device == "cuda"


def test_a_worker_keeps_to_its_gpu_and_is_deterministic_if_asked(card, monkeypatch):
    current = [0]
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current[-1])
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    monkeypatch.setattr(devices.os, "environ", {})
    for wanted in (True, False):
        workers = Workers("cuda", 8, torch.get_num_threads(), None, wanted)
        workers.prepare(5)
        assert workers.perform(str) == "cuda:1"
        assert torch.are_deterministic_algorithms_enabled() == wanted
    assert "CUBLAS_WORKSPACE_CONFIG" in devices.os.environ


def test_small_tasks_share_a_gpu_and_reading_takes_the_cores(card, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 48)

    def places(workers):
        suited = map(workers.suited_to, [READING, SMALL, LARGE, UNKNOWN])
        return [(each.device, each.count) for each in suited]

    assert places(choose()) == [("cpu", 48), ("cuda", 8), ("cuda", 2), ("cuda", 2)]
    assert places(choose(workers=2)) == [("cpu", 2), *[("cuda", 2)] * 3]
    assert places(choose("cpu")) == [("cpu", 48), *[("cpu", 8)] * 3]
    assert places(choose("cpu", workers=1)) == [("cpu", 1)] * 4


def test_cpu_workers_are_not_forked_beside_a_gpu(card, monkeypatch):
    monkeypatch.setattr(multiprocessing, "get_context", MagicMock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        list(pool.run([str, str], choose("cpu", workers=2)))
    multiprocessing.get_context.assert_called_once_with("spawn")


@dataclass
class DiesWhileDrawing:
    fuse: Path

    def __call__(self, device):
        signal.alarm(60)  # ends a worker that hangs, and so fails the test
        with tqdm.get_lock():
            if self.fuse.exists():
                self.fuse.unlink(missing_ok=True)
                os.kill(os.getpid(), signal.SIGKILL)
        return device.type


def test_a_worker_killed_in_its_progress_bar_holds_nobody_up(tmp_path):
    tqdm.get_lock()
    (tmp_path / "fuse").touch()
    done = pool.run([DiesWhileDrawing(tmp_path / "fuse")] * 4, choose("cpu", workers=2))
    assert [result for _, result in done] == ["cpu"] * 4


def test_a_login_node_asks_the_cluster_for_as_much_gpu_as_each_task_needs(ray):
    assert len(list(pool.run([READING, SMALL, LARGE], choose(ray="auto")))) == 3
    # A process cannot move to another GPU, so it serves one GPU task alone.
    asked = [(each["num_gpus"], each["max_calls"]) for each in ray.asked]
    assert asked == [(0, 0), (0.25, 1), (1, 1)]


def test_a_cluster_without_a_gpu_is_used_only_if_asked(ray):
    ray.cluster_resources.return_value = {"CPU": 64}
    with pytest.raises(ShiftlabError, match=r"no GPU.*compute\.device"):
        list(pool.run([LARGE], choose(ray="auto")))
    assert len(list(pool.run([LARGE], choose("cpu", ray="auto")))) == 1
    assert [each["num_gpus"] for each in ray.asked] == [0]


def test_a_missing_token_is_named(ray):
    ray.init.side_effect = ray.exceptions.AuthenticationError
    with pytest.raises(ShiftlabError, match="RAY_AUTH_TOKEN"):
        list(pool.run([LARGE], choose(ray="auto")))
