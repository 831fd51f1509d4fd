"""Whether a finished run went wrong, judged against Source's predictions on the same images."""

from collections.abc import Collection
from typing import Any

from numpy.typing import NDArray

from shiftlab.data.images import Indices
from shiftlab.engine.passes import NO_ANSWER
from shiftlab.methods.mix import effective_classes

FLAGS = ("collapsed", "diverged", "inert")
COLLAPSE_RATIO = 0.5
LONGEST_TAIL = 4096  # images


def tail(order: Indices) -> Indices:
    """The last quarter of a stream, on which a collapse is judged."""
    return order[3 * len(order) // 4 :][-LONGEST_TAIL:]


def collapsed(said: NDArray[Any], unadapted: NDArray[Any], truth: Indices | None = None) -> bool:
    """Whether the predictions fall into far fewer classes than the unadapted model's do, and,
    where labels can tell, are worse for it."""
    narrow = effective_classes(said) < COLLAPSE_RATIO * effective_classes(unadapted)
    return narrow and (truth is None or bool((said != truth).sum() > (unadapted != truth).sum()))


def status(
    said: NDArray[Any], unadapted: NDArray[Any] | None, truth: Indices, order: Indices
) -> str:
    """`ok`, or one of FLAGS. `unadapted` is None for Source itself."""
    if (said == NO_ANSWER).any():
        return "diverged"
    if unadapted is None:
        return "ok"
    if (said == unadapted).all():
        return "inert"
    rows = tail(order)
    return "collapsed" if collapsed(said[rows], unadapted[rows], truth[rows]) else "ok"


def advice(flag: str, settings: Collection[str]) -> str:
    """What to do about a flag, for a method that has these settings."""
    if flag == "inert":
        cure = "Raise `lr`, or use a longer stream." if "lr" in settings else ""
        return f"They predict what Source does. {cure}".strip()
    if knobs := [f"`{name}`" for name in ("lr", "clip") if name in settings]:
        return f"A lower {' or '.join(knobs)} makes it rarer."
    return "The method has no rate to lower. Try larger batches, or a shuffled stream."
