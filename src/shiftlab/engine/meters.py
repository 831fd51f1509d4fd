"""What a method costs: seconds and memory, without the loading of images."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from itertools import accumulate

import torch
from torch.autograd.profiler import profile

from shiftlab.methods.core import cpu

_LIBRARIES = ("numpy", "pillow", "scipy", "timm", "torch", "torchvision")


class Stopwatch:
    """Adds up the time of its laps.

    On a GPU it uses events, and so never makes the host wait. On one CPU thread it takes that
    thread's own time, which other work does not lengthen.
    """

    def __init__(self, device: torch.device) -> None:
        self._cuda = device.type == "cuda"
        self._clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
        self._seconds = 0.0
        self._events: list[tuple[torch.cuda.Event, torch.cuda.Event]] = []

    @contextmanager
    def lap(self) -> Iterator[None]:
        if self._cuda:
            start = torch.cuda.Event(enable_timing=True)
            end = torch.cuda.Event(enable_timing=True)
            start.record()
            yield
            end.record()
            self._events.append((start, end))
        else:
            began = self._clock()
            yield
            self._seconds += self._clock() - began

    def seconds(self) -> float:
        if not self._cuda:
            return self._seconds
        torch.cuda.synchronize()
        milliseconds = sum(start.elapsed_time(end) for start, end in self._events)
        return milliseconds / 1000


def peak_megabytes(work: Callable[[], object], device: torch.device) -> float:
    """The most tensor memory that `work` holds at once, beyond what was held before it."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return (torch.cuda.max_memory_allocated(device) - before) / 1e6
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler complains of the missing GPU
    with profile(profile_memory=True) as trace:
        work()
    assert trace.kineto_results is not None
    changes = [event for event in trace.kineto_results.events() if event.name() == "[memory]"]
    changes.sort(key=lambda event: event.start_ns())
    held = accumulate((event.nbytes() for event in changes), initial=0)
    return max(held) / 1e6


def hardware(device: torch.device) -> str:
    """The device in words, as a run records it."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    instructions = torch.backends.cpu.get_cpu_capability()
    threads = torch.get_num_threads()
    noun = "thread" if threads == 1 else "threads"
    return f"{cpu.name()} with {instructions}, {threads} {noun}"


@cache
def versions() -> dict[str, str]:
    """The versions of the libraries that a run's numbers come through."""
    return {name: version(name) for name in _LIBRARIES}
