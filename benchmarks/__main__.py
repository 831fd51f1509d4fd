"""Print the figures of docs/speed.md, with their aims.

Weights and images are random, so nothing is downloaded. With --gpu, the rows that time the CPU are
left out. With --real, only the real scale's streams are timed.
"""

import sys
from collections.abc import Iterator

import torch
from tabulate import tabulate

from benchmarks import feeding, pipeline, real, steps, streams
from benchmarks.timing import Row, skipped
from shiftlab.methods.core.precision import has_bf16
from shiftlab.models.nets.architectures import build


def rates(device: str, name: str, size: int) -> float | None:
    """Print the device's matrix rates. Returns that of bf16, if it has the instructions."""
    fp32 = steps.matrix_rate(torch.float32, device, size)
    bf16 = (
        steps.matrix_rate(torch.bfloat16, device, size) if has_bf16(torch.device(device)) else None
    )
    other = f"{bf16:.0f} in bf16 ({bf16 / fp32:.1f}×)" if bf16 else "and it has no bf16"
    print(f"Matrix rate of {name}: {fp32:.0f} GFLOP/s in float32, {other}.", flush=True)
    return bf16


def on_the_cpu(vit: torch.nn.Module) -> Iterator[Row]:
    bf16_rate = rates("cpu", f"the CPU, {torch.get_num_threads()} threads", 2048)
    if not bf16_rate:
        yield skipped("CFA step, CPU, bf16", "≥ 4×", "no bf16 instructions")
    yield from steps.cfa_step(vit, batch=16, rounds=2, bf16_rate=bf16_rate)
    yield steps.t3a_bookkeeping(vit.head, supports=25_000, rounds=7)
    yield from steps.source_statistics(vit, batch=32, batches=2)
    yield steps.nhl_over_tent(build("resnet26", 10), batch=128, rounds=7)
    if sys.platform == "linux":
        yield from streams.tenfold(batches=80)
    else:
        yield skipped("A stream ten times as long", "≤ 11×; ≤ 1.2×", "needs Linux")


def rows() -> Iterator[Row]:
    if "--gpu" not in sys.argv:
        yield from real.streams(batches=2, rounds=7)
    if "--real" in sys.argv:
        return
    vit = build("vit_base_patch16_224", 1000).eval()
    if "--gpu" not in sys.argv:
        yield from on_the_cpu(vit)
        yield feeding.checking()
        yield from pipeline.loop()
    yield feeding.busy_share(batches=100)
    if torch.cuda.is_available():
        bf16_rate = rates("cuda", torch.cuda.get_device_name(), 8192)
        yield from steps.cfa_step(vit.cuda(), batch=64, rounds=20, bf16_rate=bf16_rate)
        yield steps.column(vit, batch=64, batches=50)
    else:
        yield skipped("CFA step, GPU", "≥ 4×", "no GPU")
        yield skipped("A column of Table 2, GPU", "≥ 6×", "no GPU")


def main() -> None:
    table = []
    for row in rows():
        print(f"  {row.work}: {row.measured}", file=sys.stderr, flush=True)
        table.append(row)
    headers = ["Work", "Baseline", "shiftlab", "Measured", "Target", "Met"]
    print(f"\n{tabulate(table, headers, 'github', disable_numparse=True)}")


if __name__ == "__main__":
    main()
