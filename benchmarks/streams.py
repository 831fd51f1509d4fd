"""Time and peak memory against the length of the stream, each length in a new process (Linux)."""

import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import shiftlab
from benchmarks.steps import labelled
from benchmarks.timing import Row, duration, noise, once, yes_if
from shiftlab.models.nets.architectures import build

SMALL_VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 64, "depth": 3, "num_heads": 4}


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # resident, at the peak


def measure(batches: int) -> Cost:
    """The cost of CFA on `batches` batches of 64 images."""
    model = build("vit_tiny_patch16_224", 10, **SMALL_VIT)
    source = labelled(model, 64, 1)
    adapted = shiftlab.adapt(model, "cfa", stats=shiftlab.source_stats(model, source))
    adapted(source[0][0])
    adapted.reset()
    seconds = once(lambda: sum(len(adapted(noise(64, 3, 32, 32, seed=i))) for i in range(batches)))
    # Not getrusage, whose peak a child process inherits from its parent.
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
    return Cost(seconds, int(peak) * 1024 / 1e6)


def tenfold(batches: int) -> Iterator[Row]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        short, long = pool.map(measure, [batches, 10 * batches])
    work = f"A stream of {640 * batches:,} images against {64 * batches:,}"

    ratio = long.seconds / short.seconds
    times = (duration(short.seconds), duration(long.seconds))
    yield Row(f"{work}: time", *times, f"{ratio:.2f}×", "≤ 11×", yes_if(ratio <= 11))

    ratio = long.megabytes / short.megabytes
    sizes = (f"{short.megabytes:.0f} MB", f"{long.megabytes:.0f} MB")
    yield Row(f"{work}: peak memory", *sizes, f"{ratio:.2f}×", "≤ 1.2×", yes_if(ratio <= 1.2))
