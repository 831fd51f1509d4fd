"""Tasks on a Ray cluster whose nodes all see the study, the store and the data."""

import logging
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

from shiftlab.errors import ShiftlabError
from shiftlab.store import devices
from shiftlab.store.workers import KEEPS_DYING, RETRIES, Task, Workers


def run_on_cluster(tasks: Sequence[Task], workers: Workers) -> Iterator[tuple[Task, Any]]:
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
        gpu = suited.device == "cuda"
        options = {"num_cpus": suited.threads, "num_gpus": gpu / suited.on_a_gpu}
        return remotes[gpu].options(**options).remote(task, suited)

    try:
        if workers.device == "cuda" and not ray.cluster_resources().get("GPU"):
            raise ShiftlabError(
                "The Ray cluster has no GPU. Run again once a node with one has joined, or set "
                "compute.device to cpu to use the cluster's cores."
            )
        # A process stays on the GPU that it first used, whichever Ray gives its next task. So a
        # GPU task gets a new process (max_calls=1), and CPU tasks share theirs.
        remotes: Any = [ray.remote(max_retries=RETRIES, max_calls=n)(_perform) for n in (0, 1)]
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


def _perform(task: Task, workers: Workers) -> Any:
    devices.choose(workers.device)  # only the node itself can tell whether its GPU is usable
    return workers.perform(task)
