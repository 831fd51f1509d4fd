"""The order in which a target's images arrive.

A stream draws on one or more *domains*, such as corruptions. Images are numbered through the
domains laid end to end, and an order is a permutation of those numbers.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from shiftlab.data.images import Indices
from shiftlab.errors import ShiftlabError

Order = Literal["shuffled", "continual", "mixed", "dirichlet"]

SMALLEST_SLOT = 10
ATTEMPTS = 2000


def arrange(
    order: Order, labels: Sequence[Indices], seed: int, concentration: float | None = None
) -> Indices:
    """Permute the images of the domains whose `labels` are given.

    `shuffled` and `continual` go through the domains in turn, shuffled within each. `mixed`
    pools them. `dirichlet` pools them and lets classes arrive in runs.
    """
    rng = np.random.default_rng(seed)
    pooled = np.concatenate(labels)
    if order == "mixed":
        return rng.permutation(len(pooled))
    if order == "dirichlet":
        assert concentration is not None
        return _dirichlet(pooled, concentration, rng)
    domains = np.split(np.arange(len(pooled)), np.cumsum([len(part) for part in labels])[:-1])
    return np.concatenate([rng.permutation(domain) for domain in domains])


def _dirichlet(labels: Indices, concentration: float, rng: np.random.Generator) -> Indices:
    """Deal each class over as many slots as there are classes, by Dirichlet shares."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    slots = len(classes)
    for _ in range(ATTEMPTS if len(labels) >= SMALLEST_SLOT * slots else 0):
        held = np.zeros(slots, dtype=np.int64)
        cuts = []
        for members in classes:
            # Drawing over the slots that still have room equals zeroing the rest and rescaling.
            room = held < len(labels) / slots
            shares = np.zeros(slots)
            shares[room] = rng.dirichlet(np.full(room.sum(), concentration))
            cuts.append((np.cumsum(shares) * len(members)).astype(np.int64)[:-1])
            held += np.diff(cuts[-1], prepend=0, append=len(members))
        if held.min() >= SMALLEST_SLOT:
            dealt = [np.split(rng.permutation(m), c) for m, c in zip(classes, cuts, strict=True)]
            return np.concatenate(
                [dealt[label][slot] for slot in range(slots) for label in rng.permutation(slots)]
            )
    raise ShiftlabError(
        f"{len(labels)} images of {slots} classes cannot fill {slots} Dirichlet slots with "
        f"{SMALLEST_SLOT} each at concentration {concentration}. Use more images, or raise it."
    )
