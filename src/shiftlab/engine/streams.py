"""A stream: a target's images, and the order and batches in which they arrive. It needs no torch.

A stream draws on one or more *domains*, such as corruptions, and makes one *pass* over each.
Images are numbered through the domains laid end to end, and an order is a permutation of those
numbers.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, Protocol, get_args

import numpy as np

from shiftlab.data.images import Indices
from shiftlab.engine.dirichlet import dirichlet_order
from shiftlab.schema import fold

Order = Literal[
    "shuffled",
    "continual",
    "mixed",
    "dirichlet",
    "gradual",
    "sorted",
    "continual+sorted",
    "mixed+sorted",
    "gradual+sorted",
]
Read = tuple[str, str | None, int | None]  # a data set's test split, its corruption and severity

# At these values a field is left out of a run's id, so that runs from before it keep theirs.
PROTOCOL_DEFAULTS = {"then": (), "rounds": 1, "deadline": None, "clean": None, "imbalance": None}

_SEED_OF_A_ROUND = 2**32  # a study's seeds lie below it
# As in the papers, these orders begin a new batch with each pass.
_BATCHED_BY_PASS = ("gradual", "gradual+sorted", "continual+sorted")


@dataclass(frozen=True)
class Stream:
    """The target images and how they arrive."""

    data: str
    corruptions: tuple[str, ...] = ()  # empty for a set that has none
    severity: int | None = None
    images: int | None = None  # for each corruption; None is all of them
    order: Order = "shuffled"
    concentration: float | None = None  # of the Dirichlet order
    batch_size: int = 64
    then: tuple[Read, ...] = ()  # passes over further data sets, with no reset
    rounds: int = 1  # how often the whole stream comes, with no reset
    deadline: float | None = None  # the time between two batches, in unadapted forward passes
    clean: str | None = None  # the data set on which forgetting is measured
    imbalance: float | None = None  # the commonest class over the rarest, in a long-tailed subset

    @property
    def passes(self) -> list[Read]:
        """All the passes of one round."""
        corruptions: tuple[str | None, ...] = self.corruptions or (None,)
        severities = levels(self.order, self.severity)
        return [*product([self.data], corruptions, severities), *self.then]

    @property
    def protocol(self) -> dict[str, Any]:
        """The fields after `batch_size` that are in use."""
        return {
            name: getattr(self, name)
            for name, default in PROTOCOL_DEFAULTS.items()
            if getattr(self, name) != default
        }


class SeededStream(Protocol):
    """All that decides when each image arrives. A `Run` is one."""

    @property
    def stream(self) -> Stream: ...

    @property
    def seed(self) -> int: ...


def canonical_order(value: object) -> object:
    """One spelling for an order that is given as several words. Any other value is left alone."""
    words = re.split(r"[,+]", value) if isinstance(value, str) else value
    if not isinstance(words, list | tuple):
        return value
    names = {fold(str(word)) for word in words}
    if "gradual" in names:
        names.discard("continual")  # a gradual stream is never reset anyway
    for order in get_args(Order):
        if set(order.split("+")) == names:
            return order
    return value


def joins(order: Order) -> bool:
    """Whether one run passes through all the corruptions."""
    return order not in ("shuffled", "sorted")


def in_turn(order: Order) -> bool:
    """Whether one run meets the corruptions one after another, so that their order matters."""
    return order.startswith(("continual", "gradual"))


def pools(order: Order) -> bool:
    """Whether the images of all the domains arrive mixed together."""
    return order.startswith(("mixed", "dirichlet"))


def levels(order: Order, severity: int | None) -> list[int | None]:
    """The severities that each corruption passes through."""
    if severity and order.startswith("gradual"):
        return [*range(1, severity), *range(severity, 0, -1)]
    return [severity]


def arrange(
    order: Order, labels: Sequence[Indices], seed: int, concentration: float | None = None
) -> Indices:
    """Permute the images of the domains whose `labels` are given.

    `shuffled` and `continual` go through the domains in turn, shuffled within each, and `gradual`
    shuffles them all alike. `mixed` pools them. `sorted` then sorts each domain, or the pool, by
    class. `dirichlet` pools them and lets classes arrive in runs.
    """
    pooled = np.concatenate(labels)
    if order == "dirichlet":
        assert concentration is not None
        return dirichlet_order(pooled, concentration, seed)
    rng = np.random.default_rng(seed)
    domains = _by_domain(np.arange(len(pooled)), labels)
    if order.startswith("mixed"):
        parts = [rng.permutation(len(pooled))]
    elif order.startswith("gradual"):
        parts = [np.random.default_rng(seed).permutation(domain) for domain in domains]
    else:
        parts = [rng.permutation(domain) for domain in domains]
    if order.endswith("sorted"):
        parts = [part[np.argsort(pooled[part], kind="stable")] for part in parts]
    return np.concatenate(parts)


def arrival(run: SeededStream, labels: Sequence[Indices]) -> list[Indices]:
    """The batches of a run whose passes have these `labels`.

    Each round is ordered anew, and the numbers of its images follow those of the round before.
    """
    stream = run.stream
    round_size = sum(map(len, labels))
    batched_by_pass = stream.then or stream.order in _BATCHED_BY_PASS
    batches = []
    for round_number in range(stream.rounds):
        seed = run.seed + round_number * _SEED_OF_A_ROUND
        rows = arrange(stream.order, labels, seed, stream.concentration) + round_number * round_size
        parts = _by_domain(rows, labels) if batched_by_pass else [rows]
        for part in parts:
            batches += in_batches(part, stream.batch_size)
    return batches


def in_batches(order: Indices, size: int) -> list[Indices]:
    """Cut an order into batches, of which the last may be short."""
    return [order[start : start + size] for start in range(0, len(order), size)]


def _by_domain(rows: Indices, labels: Sequence[Indices]) -> list[Indices]:
    """Cut `rows` into parts as long as the domains."""
    ends = np.cumsum([len(domain) for domain in labels])
    return np.split(rows, ends[:-1])
