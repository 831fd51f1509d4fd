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
        has_one_channel = batch.shape[3:] == (1,)
        if has_one_channel:
            batch = batch[..., 0]
        if side is not None and batch.shape[1:3] != (side, side):
            batch = _resized(batch, side)
        is_grey = batch.ndim == 3
        if is_grey:
            return np.stack([batch, batch, batch], axis=-1)
        return np.ascontiguousarray(batch)

    return ImageSet(np.array(labels, dtype=np.int64), tuple(classes), read)


def _resized(batch: np.ndarray, side: int) -> np.ndarray:
    channels = batch.shape[3:]  # empty for grey images
    resized = np.empty((len(batch), side, side, *channels), np.uint8)
    for row, image in enumerate(batch):
        square = Image.fromarray(image).resize((side, side), Image.Resampling.BILINEAR)
        resized[row] = np.asarray(square)
    return resized
