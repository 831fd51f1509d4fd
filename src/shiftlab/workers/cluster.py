"""Tasks on a Ray cluster whose nodes all see the study, the store and the data."""

import logging
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any, TypeVar

from shiftlab.errors import ShiftlabError
from shiftlab.workers import devices
from shiftlab.workers.settings import KEEPS_DYING, RETRIES, Workers

Task = TypeVar("Task")


def run(tasks: Sequence[Task], workers: Workers) -> Iterator[tuple[Task, Any]]:
    """Do every task on the cluster, and yield each as it finishes, with what it returned."""
    if find_spec("ray") is None:
        raise ShiftlabError(
            "compute.ray: Ray is not installed. Run `pip install ray`, or set null."
        )
    import ray

    try:
        ray.init(address=workers.ray, logging_level=logging.ERROR)
    except ray.exceptions.AuthenticationError as error:
        raise ShiftlabError(
            "compute.ray: the cluster's token is missing here, or is another. Set RAY_AUTH_TOKEN "
            "to what `ray get-auth-token` prints on the head node."
        ) from error
    except ConnectionError as error:
        raise ShiftlabError(
            f"compute.ray: no cluster answers at '{workers.ray}'. Start one with "
            "`ray get-auth-token --generate` and `ray start --head`, or set it to null."
        ) from error

    def submit(task: Task) -> Any:
        suited = workers.suited_to(task)
        on_a_gpu = suited.device == "cuda"
        remote = in_a_new_process if on_a_gpu else in_any_process
        gpus = 1 / suited.tasks_on_a_gpu if on_a_gpu else 0
        return remote.options(num_cpus=suited.threads, num_gpus=gpus).remote(task, suited)

    try:
        if workers.device == "cuda" and not ray.cluster_resources().get("GPU"):
            raise ShiftlabError(
                "The Ray cluster has no GPU. Run again once a node with one has joined, or set "
                "compute.device to cpu to use the cluster's cores."
            )
        # A process stays on the GPU that it first used, whichever Ray gives its next task.
        in_a_new_process: Any = ray.remote(max_retries=RETRIES, max_calls=1)(_perform)
        in_any_process: Any = ray.remote(max_retries=RETRIES, max_calls=0)(_perform)
        waiting = {submit(task): task for task in tasks}
        while waiting:
            (done,), _ = ray.wait(list(waiting))
            result = ray.get(done)
            yield waiting.pop(done), result
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:  # a task's worker or node died every time
        raise ShiftlabError(f"{KEEPS_DYING}\nRay says: {error}") from error
    finally:
        ray.shutdown()


def _perform(task: object, workers: Workers) -> Any:
    devices.choose(workers.device)  # only the node itself can tell whether its GPU is usable
    return workers.perform(task)
