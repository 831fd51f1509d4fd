"""Spread tasks over this machine's devices, or over a Ray cluster.

A task is a picklable callable that takes a device and files its result in the store. Calling it
again skips what is already filed, so a task whose worker died is simply submitted again.

A task may state its needs in two attributes:

- `cpu_only`: it has no use for a GPU, and runs on the cores without taking a GPU's place.
- `gib`: the most GPU memory that it takes. Small tasks share a GPU. Without this, it gets its own.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import joblib
import torch
from funcy import group_by
from tqdm import tqdm

from shiftlab.errors import ShiftlabError
from shiftlab.store import devices, forking

Task = TypeVar("Task", bound=Callable[[torch.device], Any])

RETRIES = 3
MOST_CPU_WORKERS = 8  # unless asked for more: each holds a model of its own
# One small model cannot keep a GPU busy. Four of them, with their CUDA contexts, fit in 8 GiB.
SMALL_GIB, SMALL_ON_A_GPU = 1.25, 4
KEEPS_DYING = (
    "Workers keep dying on the same work, most likely for lack of memory. Lower "
    "`compute.workers` in params.yaml or free some memory, then run `dvc repro` again: "
    "finished work is kept."
)


def cpu_workers(threads: int) -> int:
    return min(max(joblib.cpu_count() // threads, 1), MOST_CPU_WORKERS)


@dataclass(frozen=True)
class Workers:
    device: str  # cpu or cuda
    count: int
    threads: int
    ray: str | None
    deterministic: bool = False
    fixed: bool = False  # the user chose `count`
    on_a_gpu: int = 1  # tasks at once

    @classmethod
    def choose(
        cls, device: str, workers: int | None, threads: int, ray: str | None, deterministic: bool
    ) -> "Workers":
        # The machine that submits work to a cluster has no say in its device.
        device = device.replace("auto", "cuda") if ray else devices.choose(device)
        natural = torch.cuda.device_count() if device == "cuda" else cpu_workers(threads)
        return cls(device, workers or max(natural, 1), threads, ray, deterministic, bool(workers))

    def suited_to(self, task: object) -> "Workers":
        """These workers, as the task's needs change them."""
        if getattr(task, "cpu_only", False):
            count = self.count if self.fixed else joblib.cpu_count()
            return replace(self, device="cpu", count=count)
        if self.device == "cuda" and not self.fixed and 0 < getattr(task, "gib", 0) <= SMALL_GIB:
            return replace(self, count=self.count * SMALL_ON_A_GPU, on_a_gpu=SMALL_ON_A_GPU)
        return self

    def share_a_gpu(self, task: object) -> bool:
        """Whether others may run on the task's GPU at the same time."""
        suited = self.suited_to(task)
        crowded = not self.ray and suited.count > torch.cuda.device_count()
        return suited.device == "cuda" and (suited.on_a_gpu > 1 or crowded)

    def prepare(self, gpu: int | None = None) -> torch.device:
        return devices.prepare(self.device, gpu, self.threads, self.deterministic)

    def perform(self, task: Task) -> Any:
        return task(self.prepare())

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Any]]:
        """Do every task, and yield each as it finishes, with what it returned."""
        if self.ray and tasks:
            from shiftlab.store.cluster import run_on_cluster

            yield from run_on_cluster(tasks, self)
            return
        groups = group_by(self.suited_to, tasks)
        for workers, group in groups.items():
            # Only the end of a process frees all its GPU memory for the next group.
            frees_the_gpu = self.device == "cuda" and len(groups) > 1
            if min(workers.count, len(group)) > 1 or frees_the_gpu or forking.in_a_notebook():
                yield from workers._run_in_pool(group)
            else:
                yield from ((task, workers.perform(task)) for task in group)

    def _run_in_pool(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Any]]:
        # OpenMP's threads do not survive a fork, nor do those that autograd starts wherever it
        # sees a GPU, even for tensors on the CPU.
        context = forking.context(may_fork=self.threads == 1 and not torch.cuda.device_count())
        waiting, failures = dict(enumerate(tasks)), 0
        while waiting:
            start = (self, context.Value("i", 0))
            pool = ProcessPoolExecutor(min(self.count, len(waiting)), context, _start, start)
            try:
                futures = {pool.submit(self.perform, task): at for at, task in waiting.items()}
                for future in as_completed(futures):
                    result = future.result()
                    failures = 0
                    yield waiting.pop(futures[future]), result
            except BrokenProcessPool:
                failures += 1
                if failures > RETRIES:
                    raise ShiftlabError(KEEPS_DYING) from None
                print("A worker died. Starting new ones on the unfinished work.", file=sys.stderr)
            finally:
                pool.shutdown(cancel_futures=True)


def _start(workers: Workers, counter: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback
    tqdm.set_lock(threading.RLock())  # a killed worker would never release the one that all share
    with counter.get_lock():
        number, counter.value = counter.value, counter.value + 1
    workers.prepare(number)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Leave no orphan on a GPU when the stage is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
