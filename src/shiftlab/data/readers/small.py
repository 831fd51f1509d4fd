"""Arrays of small images, as image sets."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from shiftlab.data.images import ImageSet, Indices, Pixels

SIDE = 32
DIGITS = tuple("0123456789")


def array_set(
    images: np.ndarray, labels: ArrayLike, classes: Sequence[str], side: int | None = SIDE
) -> ImageSet:
    """Grey or RGB `images`, perhaps memory-mapped, read as RGB squares of `side` if it is given."""

    def read(rows: Indices) -> Pixels:
        batch = np.asarray(images[rows])
        if batch.shape[3:] == (1,):
            batch = batch[..., 0]
        if side is not None and batch.shape[1:3] != (side, side):
            originals, batch = batch, np.empty((len(batch), side, side, *batch.shape[3:]), np.uint8)
            for row, image in enumerate(originals):
                batch[row] = Image.fromarray(image).resize((side, side), Image.Resampling.BILINEAR)
        return np.stack([batch] * 3, axis=-1) if batch.ndim == 3 else np.ascontiguousarray(batch)

    return ImageSet(np.array(labels, dtype=np.int64), tuple(classes), read)
