"""How a stream is played: in rounds, against a deadline, and with probes for forgetting."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shiftlab.data.images import ImageSet, Indices
from shiftlab.engine import flops, passes, streams
from shiftlab.engine.feeding import in_batches
from shiftlab.engine.spec import Run, Stream
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.method import Method
from shiftlab.models.checkpoint import Classifier


def arrival(run: Run, labels: Sequence[Indices]) -> list[Indices]:
    """The batches of a run whose passes have these `labels`. Images are numbered through the passes
    laid end to end, round after round. Each round is ordered anew."""
    stream, size, batches = run.stream, sum(map(len, labels)), []
    for turn in range(stream.rounds):
        seed = run.seed + (turn << 32)  # a study's seeds lie below 2**32
        rows = streams.arrange(stream.order, labels, seed, stream.concentration) + turn * size
        # A batch spans two passes only where the papers' does, and never two data sets.
        apart = stream.then or stream.order in ("gradual", "gradual+sorted", "continual+sorted")
        parts = np.split(rows, np.cumsum([*map(len, labels)])[:-1]) if apart else [rows]
        batches += [batch for part in parts for batch in in_batches(part, stream.batch_size)]
    return batches


def stretches(run: Run, labels: Sequence[Indices]) -> list[list[Indices]]:
    """The batches, cut wherever forgetting is measured: after the last batch of each shift, or of
    each round where the order pools the shifts."""
    stream, batches = run.stream, arrival(run, labels)
    if not stream.clean:
        return [batches]
    sizes = [len(each) for each in labels]
    shifts = [read[:2] for read in stream.passes]
    pooled = stream.order.startswith(("mixed", "dirichlet"))
    last = [*(this != following and not pooled for this, following in pairwise(shifts)), True]
    ends = np.cumsum(sizes * stream.rounds)[last * stream.rounds]
    cuts = np.unique(np.searchsorted(np.cumsum([*map(len, batches)]), ends)) + 1
    return [batches[start:end] for start, end in pairwise([0, *cuts])]


@dataclass
class Frozen:
    """An adapted model that predicts without learning."""

    adapted: Method
    needs_labels = False

    def __call__(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        network = self.adapted.network
        with torch.no_grad(), network.arithmetic():
            return network.readout.output(self.adapted.predict_only(network.admit(images)))


class Timed:
    """An adapting model whose time is its counted FLOPs. Under a deadline, a batch that arrives
    while it is busy is predicted without adapting. On a tie, it finishes first."""

    def __init__(
        self, adapted: Method, counter: flops.Counter, prices: flops.Prices, stream: Stream
    ) -> None:
        self.adapted, self.counter, self.prices = adapted, counter, prices
        self.needs_labels = adapted.needs_labels
        self.period = Fraction(str(stream.deadline or 0)) * stream.batch_size * prices.forward
        self.arrived = self.served = 0  # batches
        self.free_at = Fraction(0)

    def __call__(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        now, before = self.arrived * self.period, self.counter.flops(self.prices)
        self.arrived += 1
        with self.counter.counting():
            if self.period and now < self.free_at:
                return Frozen(self.adapted)(images)
            logits: Tensor = self.adapted(images, labels)
        if self.period and not self.counter.complete:
            raise ShiftlabError(
                f"{self.adapted.title} runs parts of the network alone, so its FLOPs are not "
                "counted and it cannot keep a `deadline`. Compare it without one."
            )
        self.served += 1
        self.free_at = now + self.counter.flops(self.prices) - before
        return logits


def probe(
    adapted: Method, classifier: Classifier, clean: ImageSet, batch_size: int
) -> NDArray[np.int32]:
    """Predict the clean images without learning. They come in one fixed, shuffled order, and in
    batches of even size, because BatchNorm may take its statistics from them."""
    order = np.random.default_rng(0).permutation(len(clean))
    batches = np.array_split(order, -(-len(clean) // batch_size))
    return passes.stream([Frozen(adapted)], classifier, clean, batches, "forgetting")[0].predictions
