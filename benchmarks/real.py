"""The real scale's two streams, from pixels to predictions, in float32 on one thread.

The clock is the process's CPU time, so these rows can be measured on a machine that is in use.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

import shiftlab
from benchmarks import baseline
from benchmarks.timing import Row, duration, noise, race, yes_if
from shiftlab.data.images import ImageSet
from shiftlab.engine import passes
from shiftlab.engine.streams import in_batches
from shiftlab.methods import lookup
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import build

SIDE = 1024  # of the square matrices whose product gives the matrix rate


def stream(
    title: str, classifier: Classifier, method: str, batch: int, batches: int, rounds: int
) -> Row:
    model = classifier.module
    count = batch * batches
    pixels = np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8)
    target = ImageSet(np.zeros(count, np.int64), ("a",), pixels.__getitem__)
    order = in_batches(np.arange(count), batch)
    few = [(classifier.preprocess(torch.from_numpy(pixels[:2])), torch.arange(2))]
    plain = baseline.adapt(model, method, baseline.source_stats(model, few))
    ours = lookup(method)(model, stats=shiftlab.source_stats(model, few, fisher_images=0))
    ours(few[0][0])
    # Only the products that are really computed count. torch's counter skips a CPU's attention.
    with FlopCounterMode(display=False) as counter:
        ours(few[0][0])

    def plain_loop() -> None:
        for rows in order:
            plain(classifier.preprocess(torch.from_numpy(pixels[rows]))).argmax(1)

    a = noise(SIDE, SIDE)
    slow, fast, product = race(
        plain_loop,
        partial(passes.stream, [ours], classifier, target, order, title),
        partial(torch.mm, a, a, out=torch.empty_like(a)),
        rounds=rounds,
        clock=time.process_time,
    )
    rate = 2 * SIDE**3 / product
    share = counter.get_total_flops() / 2 * count / fast / rate
    return Row(
        f"{ours.title}, {title}, for each batch of {batch}",
        duration(slow / batches),
        duration(fast / batches),
        f"{slow / fast:.2f}×; {share:.0%} of {rate / 1e9:.0f} GFLOP/s",
        "≥ 2× or 70%",
        yes_if(slow >= 2 * fast or share >= 0.7),
    )


def from_python(title: str, model: nn.Module, images: Tensor, batch: int, rounds: int) -> Row:
    """A user's own loop over `shiftlab.adapt`, which also copies the model and checks on it."""

    def loop(adapt: Callable[[], Callable[[Tensor], Tensor]]) -> None:
        adapted = adapt()
        for part in images.split(batch):
            adapted(part)

    slow, fast = race(
        partial(loop, partial(baseline.adapt, model, "tent", {})),
        partial(loop, partial(shiftlab.adapt, model, "tent")),
        rounds=rounds,
        clock=time.process_time,
    )
    work = f"Tent from Python, {title}, {len(images)} images in batches of {batch}"
    return Row(work, duration(slow), duration(fast), f"{slow / fast:.2f}×", "", "")


def streams(batches: int, rounds: int) -> Iterator[Row]:
    threads = torch.get_num_threads()
    card = {"mean": [0.5] * 3, "std": [0.5] * 3}
    vit = Classifier(build("vit_tiny_patch16_224", 100, img_size=96), card | {"size": 96})
    resnet = Classifier(build("resnet26", 10), card | {"size": 32})
    torch.set_num_threads(1)
    try:
        for method in ("source", "tent", "cfa"):
            yield stream("ViT-Ti/16 at 96 px", vit, method, 64, batches, rounds)
        for method in ("source", "tent"):
            yield stream("ResNet-26", resnet, method, 128, batches, rounds)
        for batch in (6, 60):
            yield from_python("ViT-Ti/16", vit.module, noise(300, 3, 96, 96), batch, rounds=3)
            yield from_python("ResNet-26", resnet.module, noise(300, 3, 32, 32), batch, rounds=3)
    finally:
        torch.set_num_threads(threads)
