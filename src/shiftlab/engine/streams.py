"""The order in which a target's images arrive.

A stream draws on one or more *domains*, such as corruptions. Images are numbered through the
domains laid end to end, and an order is a permutation of those numbers.
"""

import re
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np

from shiftlab.data.images import Indices
from shiftlab.errors import ShiftlabError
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

SMALLEST_SLOT = 10
ATTEMPTS = 2000
HOPELESS = 25  # short slots in one draw, beyond which no attempt would fill them all


def spelt(value: Any) -> Any:
    """One spelling for an order that is given as several words."""
    words = re.split(r"[,+]", value) if isinstance(value, str) else value
    if not isinstance(words, list | tuple):
        return value
    names = {fold(str(word)) for word in words}
    names -= {"continual"} if "gradual" in names else set()  # a gradual stream is never reset
    return next((order for order in get_args(Order) if set(order.split("+")) == names), value)


def joins(order: Order) -> bool:
    """Whether one run passes through all the corruptions."""
    return order not in ("shuffled", "sorted")


def in_turn(order: Order) -> bool:
    """Whether one run meets the corruptions one after another, so that their order matters."""
    return order.startswith(("continual", "gradual"))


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
    rng = np.random.default_rng(seed)
    pooled = np.concatenate(labels)
    if order == "dirichlet":
        assert concentration is not None
        return _dirichlet(pooled, concentration, rng)
    domains = np.split(np.arange(len(pooled)), np.cumsum([len(part) for part in labels])[:-1])
    if order.startswith("mixed"):
        parts = [rng.permutation(len(pooled))]
    elif order.startswith("gradual"):
        parts = [np.random.default_rng(seed).permutation(domain) for domain in domains]
    else:
        parts = [rng.permutation(domain) for domain in domains]
    if order.endswith("sorted"):
        parts = [part[np.argsort(pooled[part], kind="stable")] for part in parts]
    return np.concatenate(parts)


def _dirichlet(labels: Indices, concentration: float, rng: np.random.Generator) -> Indices:
    """Deal each class over as many slots as there are classes, by Dirichlet shares.

    The benchmark draws again until every slot has ten images. Where that will not happen, the last
    draw stands: a short slot only shortens a run of one class.
    """
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    slots = len(classes)
    if len(labels) < SMALLEST_SLOT * slots:
        raise ShiftlabError(
            f"{len(labels)} images of {slots} classes are too few for a Dirichlet stream, which "
            f"needs {SMALLEST_SLOT} a class. Use more images, or the order `sorted`."
        )
    for _ in range(ATTEMPTS):
        held = np.zeros(slots, dtype=np.int64)
        cuts = []
        for members in classes:
            # Drawing over the slots that still have room equals zeroing the rest and rescaling.
            room = held < len(labels) / slots
            shares = np.zeros(slots)
            shares[room] = rng.dirichlet(np.full(room.sum(), concentration))
            cuts.append((np.cumsum(shares) * len(members)).astype(np.int64)[:-1])
            held += np.diff(cuts[-1], prepend=0, append=len(members))
        if not 0 < (held < SMALLEST_SLOT).sum() <= HOPELESS:
            break
    dealt = [np.split(rng.permutation(m), c) for m, c in zip(classes, cuts, strict=True)]
    return np.concatenate(
        [dealt[label][slot] for slot in range(slots) for label in rng.permutation(slots)]
    )
