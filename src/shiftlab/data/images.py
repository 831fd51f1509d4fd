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
    read: Callable[[Indices], Pixels]  # from rows to their images
    among: tuple[int, ...] | None = None  # the only classes that a model may predict for them

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, chosen: Indices) -> "ImageSet":
        """The images in the `chosen` rows, in that order."""

        def read(rows: Indices) -> Pixels:
            return self.read(chosen[rows])

        return replace(self, labels=self.labels[chosen], read=read)

    def sample(self, count: int) -> "ImageSet":
        """A fixed subset, which is the same for every set of this length."""
        shuffled = np.random.default_rng(0).permutation(len(self))
        return self.take(np.sort(shuffled[:count]))

    def long_tailed(self, imbalance: float) -> "ImageSet":
        """The largest fixed subset whose commonest class is `imbalance` times its rarest.

        The classes shrink geometrically, in a fixed random order.
        """
        rng = np.random.default_rng(0)
        classes = rng.permutation(np.unique(self.labels))
        rows_by_class = [rng.permutation(np.flatnonzero(self.labels == label)) for label in classes]
        available = np.array([len(rows) for rows in rows_by_class])
        shares = np.geomspace(1, 1 / imbalance, len(classes))  # of the commonest class's size
        commonest = (available / shares).min()
        sizes = np.rint(commonest * shares).astype(int)
        if sizes[-1] == 0:
            raise ShiftlabError(
                f"An imbalance of {imbalance:g} would leave the rarest class no image, since the "
                f"commonest has {sizes[0]:,}. Lower it."
            )
        kept = [rows[:size] for rows, size in zip(rows_by_class, sizes, strict=True)]
        return self.take(np.sort(np.concatenate(kept)))


def concatenate(parts: Sequence[ImageSet]) -> ImageSet:
    """Lay sets of the same classes and image size end to end."""
    if len(parts) == 1:
        return parts[0]
    lengths = [len(part) for part in parts]
    starts = np.cumsum([0, *lengths])

    def read(rows: Indices) -> Pixels:
        part_of_row = np.searchsorted(starts, rows, side="right") - 1
        pieces = []
        for part in np.unique(part_of_row):
            rows_in_part = rows[part_of_row == part] - starts[part]
            pieces.append(parts[part].read(rows_in_part))
        # The images were read part by part. The inverse of that order is the one asked for.
        order_read = np.argsort(part_of_row, kind="stable")
        return np.concatenate(pieces)[np.argsort(order_read)]

    labels = np.concatenate([part.labels for part in parts])
    return replace(parts[0], labels=labels, read=read)
