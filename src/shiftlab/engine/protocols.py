"""How a stream is played: against a deadline, and with probes for forgetting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shiftlab.data.images import ImageSet, Indices
from shiftlab.engine import flops, passes
from shiftlab.engine.spec import Run
from shiftlab.engine.streams import Stream, arrival, pools
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.method import Method
from shiftlab.models.checkpoint import Classifier


def segments(run: Run, labels: Sequence[Indices]) -> list[list[Indices]]:
    """The run's batches, cut wherever forgetting is measured.

    That is after the last batch of each shift, or of each round where the order pools the shifts.
    """
    stream = run.stream
    batches = arrival(run, labels)
    if not stream.clean:
        return [batches]
    # The ends of passes and of batches are counted in images.
    pass_ends = np.cumsum([len(domain) for domain in labels] * stream.rounds)
    batch_ends = np.cumsum([len(batch) for batch in batches])
    shift_ends = pass_ends[_ends_a_shift(stream) * stream.rounds]
    last_batches = np.unique(np.searchsorted(batch_ends, shift_ends))
    cuts = [0, *(last_batches + 1)]
    return [batches[start:end] for start, end in pairwise(cuts)]


def _ends_a_shift(stream: Stream) -> list[bool]:
    """For each pass of a round, whether it is the last over its data set and corruption."""
    shifts = [(data, corruption) for data, corruption, _ in stream.passes]
    if pools(stream.order):
        before_the_last = [False] * (len(shifts) - 1)
    else:
        before_the_last = [shift != following for shift, following in pairwise(shifts)]
    return [*before_the_last, True]


@dataclass
class Frozen:
    """An adapted model that predicts without learning."""

    adapted: Method
    needs_labels = False

    def __call__(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        network = self.adapted.network
        with torch.no_grad(), network.arithmetic():
            logits = self.adapted.predict_only(network.admit(images))
            return network.readout.output(logits)


class Timed:
    """An adapting model whose time is its counted FLOPs.

    Under a deadline, a batch that arrives while it is busy is predicted without adapting. On a tie,
    it finishes first.
    """

    def __init__(
        self, adapted: Method, counter: flops.Counter, prices: flops.Prices, stream: Stream
    ) -> None:
        self.adapted = adapted
        self.counter = counter
        self.prices = prices
        self.needs_labels = adapted.needs_labels
        deadline = Fraction(str(stream.deadline or 0))  # exact, so that a tie is one
        self.period = deadline * stream.batch_size * prices.forward  # between two batches
        self.arrived = 0  # batches
        self.served = 0  # those of them that it adapted to
        self.free_at = Fraction(0)

    def __call__(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        has_deadline = self.period > 0
        now = self.arrived * self.period
        self.arrived += 1
        flops_before = self.counter.flops(self.prices)
        with self.counter.counting():
            if has_deadline and now < self.free_at:
                return Frozen(self.adapted)(images)
            logits: Tensor = self.adapted(images, labels)
        if has_deadline and not self.counter.complete:
            raise ShiftlabError(
                f"{self.adapted.title} runs parts of the network alone, so its FLOPs are not "
                "counted and it cannot keep a `deadline`. Compare it without one."
            )
        self.served += 1
        duration = self.counter.flops(self.prices) - flops_before
        self.free_at = now + duration
        return logits


def clean_predictions(
    adapted: Method, classifier: Classifier, clean: ImageSet, batch_size: int
) -> NDArray[np.int32]:
    """Predict the clean images without learning, to measure forgetting.

    They come in one fixed, shuffled order, and in batches of even size, because BatchNorm may take
    its statistics from them.
    """
    order = np.random.default_rng(0).permutation(len(clean))
    batches = np.array_split(order, math.ceil(len(clean) / batch_size))
    (answers,) = passes.stream([Frozen(adapted)], classifier, clean, batches, "forgetting")
    return answers.predictions
