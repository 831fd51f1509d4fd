"""Spread tasks over this machine's devices, or over a Ray cluster.

A task is a picklable callable that takes a device and files its result in the store. Calling it
again skips what is already filed, so a task whose worker died is simply submitted again.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, TypeVar

import psutil
import torch

from shiftlab.errors import ShiftlabError
from shiftlab.store import devices

Task = TypeVar("Task", bound=Callable[[torch.device], Any])

RETRIES = 3
MOST_CPU_WORKERS = 8  # unless asked for more: each holds a model of its own
KEEPS_DYING = (
    "Workers keep dying on the same work, most likely for lack of memory. Lower "
    "`compute.workers` in params.yaml or free some memory, then run `dvc repro` again: "
    "finished work is kept."
)

_device = torch.device("cpu")  # of this worker process


@dataclass(frozen=True)
class Workers:
    device: str  # cpu or cuda
    count: int
    threads: int
    ray: str | None
    deterministic: bool = False

    @classmethod
    def choose(
        cls, device: str, workers: int | None, threads: int, ray: str | None, deterministic: bool
    ) -> "Workers":
        gpus = torch.cuda.device_count()
        if not (ray and device == "cuda"):  # the machine that submits the work needs no GPU
            device = devices.choose(device)
        linux = sys.platform == "linux"
        cores = len(psutil.Process().cpu_affinity()) if linux else os.cpu_count() or 1
        natural = gpus if device == "cuda" else min(cores // threads, MOST_CPU_WORKERS)
        return cls(device, workers or max(natural, 1), threads, ray, deterministic)

    def prepare(self, number: int = 0) -> torch.device:
        return devices.prepare(self.device, number, self.threads, self.deterministic)

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Any]]:
        """Do every task, and yield each as it finishes, with what it returned."""
        if self.ray and tasks:
            from shiftlab.store.cluster import run_on_cluster

            yield from run_on_cluster(tasks, self)
        elif min(self.count, len(tasks)) > 1:
            yield from self._run_in_pool(tasks)
        else:
            for task in tasks:
                yield task, task(self.prepare())

    def _run_in_pool(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Any]]:
        # A fork spares each worker the import of torch, but neither CUDA nor a pool of
        # OpenMP threads survives one.
        forks = sys.platform == "linux" and self.device == "cpu" and self.threads == 1
        context: Any = multiprocessing.get_context("fork" if forks else "spawn")
        waiting, failures = dict(enumerate(tasks)), 0
        while waiting:
            start = (self, context.Value("i", 0))
            pool = ProcessPoolExecutor(min(self.count, len(waiting)), context, _start, start)
            try:
                futures = {pool.submit(_perform, task): at for at, task in waiting.items()}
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
    global _device
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback
    with counter.get_lock():
        number, counter.value = counter.value, counter.value + 1
    _device = workers.prepare(number)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Leave no orphan on a GPU when the stage is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _perform(task: Callable[[torch.device], Any]) -> Any:
    return task(_device)
