"""The clock, the inputs and the rows that all benchmarks share."""

import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor

Clock = Callable[[], float]


class Row(NamedTuple):
    work: str
    baseline: str
    shiftlab: str
    measured: str
    target: str
    met: str


def speedup(work: str, plain: float, ours: float, target: float) -> Row:
    ratio = plain / ours
    met = yes_if(ratio >= target)
    return Row(work, duration(plain), duration(ours), f"{ratio:.2f}×", f"≥ {target:g}×", met)


def yes_if(is_met: bool) -> str:
    return "yes" if is_met else "no"


def skipped(work: str, target: str, why: str) -> Row:
    return Row(work, "", "", f"skipped: {why}", target, "")


def duration(value: float) -> str:
    return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.1f} ms"


def once(work: Callable[[], object], clock: Clock = time.perf_counter) -> float:
    """Seconds, with all GPU work finished before and after."""
    _wait_for_the_gpu()
    start = clock()
    work()
    _wait_for_the_gpu()
    return clock() - start


def _wait_for_the_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def race(
    *works: Callable[[], object], rounds: int, clock: Clock = time.perf_counter
) -> list[float]:
    """The median seconds of each, after one warm-up. They take turns, so drift hits all alike."""
    times = [[once(work, clock) for work in works] for _ in range(1 + rounds)]
    return [median(column) for column in zip(*times[1:], strict=True)]


def noise(*shape: int, seed: int = 0, device: str = "cpu") -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(device)
