"""Time and peak memory against the length of the stream, each length in a new process (Linux)."""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import shiftlab
from benchmarks.steps import labelled
from benchmarks.timing import Row, duration, noise, once
from shiftlab.models.nets.architectures import build

SMALL_VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 64, "depth": 3, "num_heads": 4}


def measure(batches: int) -> tuple[float, float]:
    """Seconds and peak resident MB for CFA on `batches` batches of 64 images."""
    model = build("vit_tiny_patch16_224", 10, **SMALL_VIT)
    source = labelled(model, 64, 1)
    adapted = shiftlab.adapt(model, "cfa", stats=shiftlab.source_stats(model, source))
    adapted(source[0][0])
    adapted.reset()
    seconds = once(lambda: sum(len(adapted(noise(64, 3, 32, 32, seed=i))) for i in range(batches)))
    # Not getrusage, whose peak a child process inherits from its parent.
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
    return seconds, int(peak) * 1024 / 1e6


def tenfold(batches: int) -> list[Row]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (short, small), (long, large) = pool.map(measure, [batches, 10 * batches])
    work = f"A stream of {640 * batches:,} images against {64 * batches:,}"
    rows = [
        ("time", duration(short), duration(long), long / short, 11),
        ("peak memory", f"{small:.0f} MB", f"{large:.0f} MB", large / small, 1.2),
    ]
    return [
        Row(
            f"{work}: {what}", a, b, f"{ratio:.2f}×", f"≤ {most}×", "yes" if ratio <= most else "no"
        )
        for what, a, b, ratio, most in rows
    ]
