"""What every data set looks like once opened."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shiftlab.errors import ShiftlabError

Pixels = NDArray[np.uint8]  # N x H x W x 3, RGB
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class ImageSet:
    """Labelled images of one size, read on demand so that memory does not grow with the set."""

    labels: Indices
    classes: tuple[str, ...]  # the name of every class number, present or not
    read: Callable[[Indices], Pixels]
    among: tuple[int, ...] | None = None  # the only classes that a model may predict for them

    def __len__(self) -> int:
        return len(self.labels)

    def sample(self, count: int) -> "ImageSet":
        """A fixed subset, which is the same for every set of this length."""
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self))[:count]))

    def long_tailed(self, imbalance: float) -> "ImageSet":
        """The largest fixed subset whose classes shrink geometrically, in a fixed random order,
        until the commonest is `imbalance` times the rarest."""
        rng = np.random.default_rng(0)
        classes = rng.permutation(np.unique(self.labels))
        members = [rng.permutation(np.flatnonzero(self.labels == label)) for label in classes]
        shares = np.geomspace(1, 1 / imbalance, len(classes))
        commonest = min(len(rows) / share for rows, share in zip(members, shares, strict=True))
        sizes = np.rint(commonest * shares).astype(int)
        if not sizes[-1]:
            raise ShiftlabError(
                f"An imbalance of {imbalance:g} would leave the rarest class no image, since the "
                f"commonest has {sizes[0]:,}. Lower it."
            )
        kept = [rows[:size] for rows, size in zip(members, sizes, strict=True)]
        return self.take(np.sort(np.concatenate(kept)))

    def take(self, chosen: Indices) -> "ImageSet":
        return replace(self, labels=self.labels[chosen], read=lambda rows: self.read(chosen[rows]))


def concatenate(parts: Sequence[ImageSet]) -> ImageSet:
    """Sets of the same classes and image size, laid end to end."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *map(len, parts)])

    def read(rows: Indices) -> Pixels:
        owners = np.searchsorted(starts, rows, side="right") - 1
        pieces = [parts[k].read(rows[owners == k] - starts[k]) for k in np.unique(owners)]
        return np.concatenate(pieces)[np.argsort(np.argsort(owners, kind="stable"))]

    return replace(parts[0], labels=np.concatenate([part.labels for part in parts]), read=read)
