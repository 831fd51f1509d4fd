"""Spread tasks over this machine's devices, or over a Ray cluster.

A task files its result in the store, and skips what is already filed. So a task whose worker died
is simply submitted again.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.sharedctypes import Synchronized
from typing import Any, TypeVar

from funcy import group_by
from tqdm import tqdm

from shiftlab.errors import ShiftlabError
from shiftlab.workers import cluster, devices, forking
from shiftlab.workers.settings import KEEPS_DYING, RETRIES, Workers

Task = TypeVar("Task")


def run(tasks: Sequence[Task], workers: Workers) -> Iterator[tuple[Task, Any]]:
    """Do every task, and yield each as it finishes, with what it returned."""
    if workers.ray and tasks:
        yield from cluster.run(tasks, workers)
        return
    groups = group_by(workers.suited_to, tasks)
    # Only the end of a process frees all its GPU memory for the next group.
    must_free_gpu = workers.device == "cuda" and len(groups) > 1
    for suited, group in groups.items():
        in_parallel = min(suited.count, len(group)) > 1
        if in_parallel or must_free_gpu or forking.in_a_notebook():
            yield from _run_in_processes(group, suited)
        else:
            yield from ((task, suited.perform(task)) for task in group)


def _run_in_processes(tasks: Sequence[Task], workers: Workers) -> Iterator[tuple[Task, Any]]:
    # OpenMP's threads do not survive a fork, nor do those that autograd starts wherever it sees a
    # GPU, even for tensors on the CPU.
    context = forking.context(may_fork=workers.threads == 1 and not devices.gpu_count())
    waiting = dict(enumerate(tasks))
    deaths = 0
    while waiting:
        pool = ProcessPoolExecutor(
            max_workers=min(workers.count, len(waiting)),
            mp_context=context,
            initializer=_start_worker,
            initargs=(workers, context.Value("i", 0)),
        )
        try:
            numbers = {pool.submit(workers.perform, task): n for n, task in waiting.items()}
            for future in as_completed(numbers):
                result = future.result()
                deaths = 0
                yield waiting.pop(numbers[future]), result
        except BrokenProcessPool:
            deaths += 1
            if deaths > RETRIES:
                raise ShiftlabError(KEEPS_DYING) from None
            print("A worker died. Starting new ones on the unfinished work.", file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker(workers: Workers, started: "Synchronized[int]") -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback
    tqdm.set_lock(threading.RLock())  # a killed worker would never release the one that all share
    with started.get_lock():
        number = started.value
        started.value += 1
    workers.prepare(gpu=number)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Leave no orphan on a GPU when the stage is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
