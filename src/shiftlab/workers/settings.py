"""How many workers a task gets, and on which kind of device.

A task may state its needs in two attributes:

- `cpu_only`: it has no use for a GPU, and runs on the cores without taking a GPU's place.
- `gib`: the most GPU memory that it takes. Small tasks share a GPU. Without this, it gets its own.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from shiftlab.workers import devices

if TYPE_CHECKING:
    import torch

MOST_CPU_WORKERS = 8  # unless asked for more: each holds a model of its own
# One small model cannot keep a GPU busy. Four of them, with their CUDA contexts, fit in 8 GiB.
SMALL_GIB = 1.25
SMALL_ON_A_GPU = 4
RETRIES = 3  # of a task whose worker died
KEEPS_DYING = (
    "Workers keep dying on the same work, most likely for lack of memory. Lower "
    "`compute.workers` in params.yaml or free some memory, then run `dvc repro` again: "
    "finished work is kept."
)


def cpu_workers(threads: int) -> int:
    """How many workers of this many threads the cores take."""
    return min(max(devices.cpu_count() // threads, 1), MOST_CPU_WORKERS)


@dataclass(frozen=True)
class Workers:
    device: str  # cpu or cuda
    count: int
    threads: int
    ray: str | None  # the address of a cluster
    deterministic: bool = False
    count_is_given: bool = False  # by the user
    tasks_on_a_gpu: int = 1

    @classmethod
    def choose(
        cls, device: str, count: int | None, threads: int, ray: str | None, deterministic: bool
    ) -> "Workers":
        if not ray:
            device = devices.choose(device)
        elif device == "auto":
            device = "cuda"  # the machine that submits work to a cluster has no say in its device
        usual = max(devices.gpu_count(), 1) if device == "cuda" else cpu_workers(threads)
        return cls(device, count or usual, threads, ray, deterministic, count is not None)

    def suited_to(self, task: object) -> "Workers":
        """These workers, as the task's needs change them."""
        if getattr(task, "cpu_only", False):
            count = self.count if self.count_is_given else devices.cpu_count()
            return replace(self, device="cpu", count=count)
        is_small = 0 < getattr(task, "gib", 0) <= SMALL_GIB
        if is_small and self.device == "cuda" and not self.count_is_given:
            return replace(self, count=self.count * SMALL_ON_A_GPU, tasks_on_a_gpu=SMALL_ON_A_GPU)
        return self

    def share_a_gpu(self, task: object) -> bool:
        """Whether others may run on the task's GPU at the same time."""
        suited = self.suited_to(task)
        crowded = not self.ray and suited.count > devices.gpu_count()
        return suited.device == "cuda" and (suited.tasks_on_a_gpu > 1 or crowded)

    def prepare(self, gpu: int | None = None) -> "torch.device":
        """Set this process up as one of these workers."""
        return devices.prepare(self.device, gpu, self.threads, self.deterministic)

    def perform(self, task: object) -> Any:
        """Do a task in this process: one of the store's, or any function of a device."""
        device = self.prepare()
        if callable(task):
            return task(device)
        from shiftlab.workers import computing  # which imports torch

        return computing.perform(task, device)
