"""Tasks on a Ray cluster whose nodes all see the study, the store and the data."""

import logging
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import torch

from shiftlab.errors import ShiftlabError
from shiftlab.store.workers import KEEPS_DYING, RETRIES, Task, Workers


def run_on_cluster(tasks: Sequence[Task], workers: Workers) -> Iterator[tuple[Task, Any]]:
    if find_spec("ray") is None:
        raise ShiftlabError(
            "compute.ray: Ray is not installed. Run `pip install ray`, or set null."
        )
    import ray

    try:
        ray.init(address=workers.ray, logging_level=logging.ERROR)
    except ConnectionError as error:
        raise ShiftlabError(
            f"compute.ray: no cluster answers at '{workers.ray}'. "
            "Start one with `ray start --head`, or set it to null."
        ) from error
    try:
        gpus = int(workers.device == "cuda")
        if ray.cluster_resources().get("GPU", 0) < gpus:
            raise ShiftlabError("compute.device: the Ray cluster has no GPU. Set it to cpu.")
        # A process stays on the GPU that it first used, whichever Ray gives its next task. So a
        # GPU task gets a new process (max_calls=1), and CPU tasks share theirs.
        remote = ray.remote(
            num_cpus=workers.threads, num_gpus=gpus, max_retries=RETRIES, max_calls=gpus
        )(_perform)
        waiting = {remote.remote(task, workers): task for task in tasks}
        while waiting:
            (done,), _ = ray.wait(list(waiting))
            result = ray.get(done)
            yield waiting.pop(done), result
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError) as error:
        raise ShiftlabError(KEEPS_DYING) from error
    finally:
        ray.shutdown()


def _perform(task: Callable[[torch.device], Any], workers: Workers) -> Any:
    return task(workers.prepare())  # Ray shows a task only its own GPU
