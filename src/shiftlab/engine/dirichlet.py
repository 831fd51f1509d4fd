"""The Dirichlet order, in which classes arrive in runs.

Each class is dealt over as many slots as there are classes, by Dirichlet shares. The slots then
come one after another, each with its classes in a random order.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shiftlab.data.images import Indices
from shiftlab.errors import ShiftlabError

SMALLEST_SLOT = 10  # images
ATTEMPTS = 2000
HOPELESS = 25  # short slots in one draw, beyond which no attempt would fill them all


class _Deal(NamedTuple):
    cuts: list[Indices]  # for each class, where its images are cut into slots
    slot_sizes: Indices


def dirichlet_order(labels: Indices, concentration: float, seed: int) -> Indices:
    """Permute the images that have these `labels`. A lower `concentration` gives longer runs.

    A draw can take a second, and many runs share a stream, so the latest orders are remembered.
    """
    return _remembered_order(labels.astype(np.int64).tobytes(), concentration, seed).copy()


@lru_cache(maxsize=32)
def _remembered_order(labels: bytes, concentration: float, seed: int) -> Indices:
    return _draw_order(np.frombuffer(labels, np.int64), concentration, np.random.default_rng(seed))


def _draw_order(labels: Indices, concentration: float, rng: Generator) -> Indices:
    """Deal again until every slot has ten images, as the benchmark does.

    Where that will not happen, the last deal stands: a short slot only shortens a run of one class.
    """
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    slots = len(classes)
    if len(labels) < SMALLEST_SLOT * slots:
        raise ShiftlabError(
            f"{len(labels)} images of {slots} classes are too few for a Dirichlet stream, which "
            f"needs {SMALLEST_SLOT} a class. Use more images, or the order `sorted`."
        )
    for _ in range(ATTEMPTS):
        deal = _deal([len(members) for members in classes], concentration, rng)
        short_slots = (deal.slot_sizes < SMALLEST_SLOT).sum()
        if short_slots == 0 or short_slots > HOPELESS:
            break
    pieces = [
        np.split(rng.permutation(members), cuts)
        for members, cuts in zip(classes, deal.cuts, strict=True)
    ]
    order = []
    for slot in range(slots):
        order += [pieces[label][slot] for label in rng.permutation(len(classes))]
    return np.concatenate(order)


def _deal(class_sizes: list[int], concentration: float, rng: Generator) -> _Deal:
    """Deal one class after another, over the slots that have less than an even share so far."""
    slots = len(class_sizes)
    even_share = sum(class_sizes) / slots
    slot_sizes = np.zeros(slots, dtype=np.int64)
    cuts = []
    for size in class_sizes:
        # Drawing over the slots that still have room equals zeroing the rest and rescaling.
        has_room = slot_sizes < even_share
        shares = np.zeros(slots)
        shares[has_room] = rng.dirichlet(np.full(has_room.sum(), concentration))
        ends = (np.cumsum(shares) * size).astype(np.int64)
        cuts.append(ends[:-1])
        slot_sizes += np.diff(ends[:-1], prepend=0, append=size)
    return _Deal(cuts, slot_sizes)
