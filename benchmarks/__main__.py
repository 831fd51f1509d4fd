"""Print the figures of docs/speed.md, with their aims.

Name some of the parts to time only those, as in `python -m benchmarks pipeline real`. Nothing is
downloaded.
"""

import sys
from collections.abc import Iterator

import torch
from tabulate import tabulate

from benchmarks import feeding, photos, pipeline, real, steps, streams
from benchmarks.timing import Row, skipped
from shiftlab.methods.core.precision import has_bf16
from shiftlab.models.nets.architectures import build


def matrix_rates(device: str, name: str, size: int) -> float | None:
    """Print the device's matrix rates, and return that of bf16 if it has the instructions."""
    fp32 = steps.matrix_rate(torch.float32, device, size)
    print(f"Matrix rate of {name}: {fp32:.0f} GFLOP/s in float32.", flush=True)
    if not has_bf16(torch.device(device)):
        return None
    bf16 = steps.matrix_rate(torch.bfloat16, device, size)
    print(f"In bf16 it is {bf16:.0f} GFLOP/s, or {bf16 / fp32:.1f} times as much.", flush=True)
    return bf16


def real_streams() -> Iterator[Row]:
    return real.streams(batches=2, rounds=7)


def large_models() -> Iterator[Row]:
    vit = build("vit_base_patch16_224", 1000).eval()
    bf16_rate = matrix_rates("cpu", f"the CPU, {torch.get_num_threads()} threads", 2048)
    if not bf16_rate:
        yield skipped("CFA step, CPU, bf16", "≥ 4×", "no bf16 instructions")
    # One of the rounds has the first check for a drift, and the median of three leaves it out.
    yield from steps.cfa_step(vit, batch=16, rounds=3, bf16_rate=bf16_rate)
    yield steps.t3a_bookkeeping(vit.head, supports=25_000, rounds=7)
    yield from steps.source_statistics(vit, batch=32, batches=2)
    yield steps.nhl_over_tent(build("resnet26", 10), batch=128, rounds=7)
    if sys.platform == "linux":
        yield from streams.tenfold(batches=80)
    else:
        yield skipped("A stream ten times as long", "≤ 11×; ≤ 1.2×", "needs Linux")
    yield feeding.checking()


def on_the_gpu() -> Iterator[Row]:
    yield feeding.busy_share(batches=100)
    if not torch.cuda.is_available():
        yield skipped("CFA step, GPU", "≥ 4×", "no GPU")
        yield skipped("A column of Table 2, GPU", "≥ 6×", "no GPU")
        return
    vit = build("vit_base_patch16_224", 1000).eval().cuda()
    bf16_rate = matrix_rates("cuda", torch.cuda.get_device_name(), 8192)
    yield from steps.cfa_step(vit, batch=64, rounds=20, bf16_rate=bf16_rate)
    yield steps.column(vit, batch=64, batches=50)


PARTS = {
    "pipeline": pipeline.quick_scale,
    "real": pipeline.real_scale,
    "photos": photos.commands,
    "streams": real_streams,
    "models": large_models,
    "gpu": on_the_gpu,
}


def main() -> None:
    names = sys.argv[1:] or list(PARTS)
    if not set(names) <= set(PARTS):
        sys.exit(f"The parts are: {', '.join(PARTS)}.")
    table = []
    for name in names:
        for row in PARTS[name]():
            print(f"  {row.work}: {row.measured}", file=sys.stderr, flush=True)
            table.append(row)
    headers = ["Work", "Baseline", "shiftlab", "Measured", "Target", "Met"]
    print(f"\n{tabulate(table, headers, 'github', disable_numparse=True)}")


if __name__ == "__main__":
    main()
