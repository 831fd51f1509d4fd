"""One step, one pass over the source, and one column of methods, on one device."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

import shiftlab
from benchmarks import baseline
from benchmarks.timing import Row, duration, noise, once, race, speedup, yes_if
from shiftlab.methods.core.precision import resolve


def matrix_rate(dtype: torch.dtype, device: str, size: int) -> float:
    """The best GFLOP/s that torch's own matrix product reaches."""
    a = noise(size, size, device=device).to(dtype)
    product = partial(torch.mm, a, a, out=torch.empty_like(a))
    return 2 * size**3 / min(once(product) for _ in range(6)) / 1e9


def labelled(model: nn.Module, batch: int, batches: int) -> list[tuple[Tensor, Tensor]]:
    device = str(model.head.weight.device)
    shape = (batch, 3, *model.patch_embed.img_size)
    labels = torch.arange(batch * batches, device=device).view(batches, batch) % model.num_classes
    return [(noise(*shape, seed=i, device=device), labels[i]) for i in range(batches)]


def cfa_step(model: nn.Module, batch: int, rounds: int, bf16_rate: float | None) -> Iterator[Row]:
    """`bf16_rate` is the device's matrix rate, or None if it has no bf16 instructions."""
    few = labelled(model, 2, 1)
    images = labelled(model, batch, 1)[0][0]
    where = f"CFA step, {'GPU' if images.is_cuda else 'CPU'}, batch {batch}"
    stats = shiftlab.source_stats(model, few, fisher_images=0)
    steps = {"plain": baseline.adapt(model, "cfa", baseline.source_stats(model, few))}
    targets = {"fp32": 1.1}
    if resolve("tf32", images.device) == "tf32":
        targets["tf32"] = 4
    if bf16_rate:
        targets["bf16"] = 4
    for precision in targets:
        steps[precision] = shiftlab.adapt(model, "cfa", stats=stats, precision=precision)
    medians = race(*(partial(step, images) for step in steps.values()), rounds=rounds)
    seconds = dict(zip(steps, medians, strict=True))
    for precision, target in targets.items():
        yield speedup(f"{where}, {precision}", seconds["plain"], seconds[precision], target)

    if bf16_rate:
        # Only the products that are really computed count, not those that the baseline spends.
        with FlopCounterMode(display=False) as counter:
            steps["bf16"](images[:2])
        flops_an_image = counter.get_total_flops() / 2
        rate = flops_an_image * batch / seconds["bf16"] / 1e9
        share = rate / bf16_rate
        work = "Its share of the bf16 matrix rate"
        yield Row(work, "", f"{rate:.0f} GFLOP/s", f"{share:.0%}", "≥ 70%", yes_if(share >= 0.7))


def source_statistics(model: nn.Module, batch: int, batches: int) -> Iterator[Row]:
    """Everything is timed, the copy of the model and its digest too. Neither side has a Fisher."""
    source = labelled(model, batch, batches)
    plain = once(partial(baseline.source_stats, model, source))
    for precision in dict.fromkeys(["fp32", resolve("auto", source[0][0].device)]):
        ours = partial(shiftlab.source_stats, model, source, fisher_images=0, precision=precision)
        work = f"Source statistics, {batch * batches} images, {precision.replace('fp', 'float')}"
        yield speedup(work, plain, once(ours), 2)


def t3a_bookkeeping(head: nn.Linear, supports: int, rounds: int) -> Row:
    plain = baseline.Supports(head)
    ours = shiftlab.adapt(head, "t3a")
    history = noise(supports - head.out_features, head.in_features)
    plain(history)
    for features in history.split(64):
        ours(features)
    fresh = noise(1 + rounds, 64, head.in_features, seed=1)
    first = iter(fresh)
    second = iter(fresh)
    times = race(lambda: plain(next(first)), lambda: ours(next(second)), rounds=rounds)
    work = f"T3A's bookkeeping, {head.out_features:,} classes, {supports:,} supports"
    return speedup(work, *times, 30)


def nhl_over_tent(model: nn.Module, batch: int, rounds: int) -> Row:
    """Both are shiftlab's, with the settings of the NHL paper's tables."""
    images = noise(batch, 3, 32, 32)
    steps = (
        shiftlab.adapt(model, "tent", optimizer="adam", clip=None, modulate="norms"),
        shiftlab.adapt(model, "nhl"),
    )
    tent, nhl = race(*(partial(step, images) for step in steps), rounds=rounds)
    work = f"NHL's time over Tent's, ResNet-26, batch {batch}"
    ratio = nhl / tent
    baseline_time = f"{duration(tent)} (Tent)"
    return Row(work, baseline_time, duration(nhl), f"{ratio:.2f}×", "≤ 1.5×", yes_if(ratio <= 1.5))


def column(model: nn.Module, batch: int, batches: int) -> Row:
    """All nine methods of the CFA paper's Table 2 over one stream, each from a new copy."""
    stream = labelled(model, batch, batches)

    def run(adapt: Callable[[str], Callable[[Tensor], Tensor]]) -> None:
        for method in baseline.METHODS:
            adapted = adapt(method)
            torch.cat([adapted(images).argmax(1) for images, _ in stream]).cpu()

    plain = partial(baseline.adapt, model, stats=baseline.source_stats(model, stream))
    stats = shiftlab.source_stats(model, stream, fisher_images=0)
    ours = partial(shiftlab.adapt, model, stats=stats, precision="auto")
    work = f"A column of Table 2: nine methods, {batch * batches:,} images each"
    return speedup(work, once(partial(run, plain)), once(partial(run, ours)), 6)
