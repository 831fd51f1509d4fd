"""Whether a finished run went wrong, judged against Source's predictions on the same images."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from shiftlab.data.images import Indices
from shiftlab.engine.answers import NO_ANSWER
from shiftlab.methods.mix import effective_classes

Labels = NDArray[np.integer]

FLAGS = ("collapsed", "diverged", "inert")
COLLAPSE_RATIO = 0.5
LONGEST_TAIL = 4096  # images


def tail(order: Indices) -> Indices:
    """The last quarter of a stream, on which a collapse is judged."""
    last_quarter = order[3 * len(order) // 4 :]
    return last_quarter[-LONGEST_TAIL:]


def collapsed(predictions: Labels, unadapted: Labels, truth: Labels | None = None) -> bool:
    """Whether the predictions fall into far fewer classes than the unadapted model's do, and,
    where labels can tell, are worse for it."""
    if truth is not None and (predictions != truth).sum() <= (unadapted != truth).sum():
        return False
    return effective_classes(predictions) < COLLAPSE_RATIO * effective_classes(unadapted)


def status(predictions: Labels, unadapted: Labels | None, truth: Labels, order: Indices) -> str:
    """A run's status is `ok`, or one of FLAGS. `unadapted` is None for Source itself."""
    if (predictions == NO_ANSWER).any():
        return "diverged"
    if unadapted is None:
        return "ok"
    if (predictions == unadapted).all():
        return "inert"
    last = tail(order)
    return "collapsed" if collapsed(predictions[last], unadapted[last], truth[last]) else "ok"


def advice(flag: str, settings: Collection[str]) -> str:
    """What to do about a flag, for a method that has these settings."""
    if flag == "inert" and "lr" in settings:
        return "They predict what Source does. Raise `lr`, or use a longer stream."
    if flag == "inert":
        return "They predict what Source does."
    if lowerable := [f"`{name}`" for name in ("lr", "clip") if name in settings]:
        return f"A lower {' or '.join(lowerable)} makes it rarer."
    return "The method has no rate to lower. Try larger batches, or a shuffled stream."
