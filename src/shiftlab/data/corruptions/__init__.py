"""The fifteen common corruptions of Hendrycks and Dietterich (2019), seeded and batched."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from shiftlab.data.corruptions.constants import ALL, CORRUPTIONS, FAMILIES, HELD_OUT, parameters
from shiftlab.data.images import Indices, Pixels
from shiftlab.errors import ShiftlabError

__all__ = ["ALL", "CORRUPTIONS", "FAMILIES", "HELD_OUT", "corrupt", "parameters"]

MIN_SIDE, MAX_SIDE = 8, 512
_PIXELS_AT_ONCE = 1 << 16  # keeps the working arrays in cache, whatever the size of the batch


def corrupt(
    pixels: Pixels,
    name: str,
    severity: int,
    *,
    constants: str | int,
    seeds: Sequence[int] | Indices,
    jpeg: int | None = None,
) -> Pixels:
    """Corrupt a batch of uint8 images, N x H x W x 3.

    `constants` is "32" (CIFAR-C's), "224" (ImageNet-C's) or "hybrid". `seeds` has one entry for
    each image, so an image's result does not depend on its batch. `jpeg` is the quality of a final
    round trip through JPEG; ImageNet-C was saved at 85.
    """
    from shiftlab.data.corruptions.digital import jpeg_compression
    from shiftlab.data.corruptions.operations import OPERATIONS
    from shiftlab.data.corruptions.planes import truncate

    values = parameters(name, severity, constants)
    _check(pixels, seeds, jpeg)
    step = max(1, _PIXELS_AT_ONCE // (pixels.shape[1] * pixels.shape[2]))
    result = np.empty(pixels.shape, np.uint8)

    def work(start: int) -> None:
        rows = slice(start, start + step)
        rngs = [np.random.default_rng([s, ALL.index(name), severity]) for s in seeds[rows]]
        chunk = truncate(OPERATIONS[name](pixels[rows], rngs, *values))
        result[rows] = chunk if jpeg is None else jpeg_compression(chunk, rngs, jpeg)

    starts = range(0, len(pixels), step)
    list(map(work, starts[:1]))  # alone, since it makes the tables that the others share
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # NumPy and Pillow release Python's lock
        list(pool.map(work, starts[1:]))
    return result


def _check(pixels: Pixels, seeds: Sequence[int] | Indices, jpeg: int | None) -> None:
    if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[3] != 3:
        raise ShiftlabError(
            f"Corruptions take uint8 images of shape N x H x W x 3, not {pixels.dtype} of shape "
            f"{pixels.shape}. Convert the batch first."
        )
    if not all(MIN_SIDE <= side <= MAX_SIDE for side in pixels.shape[1:3]):
        raise ShiftlabError(
            f"Corruptions take images of {MIN_SIDE} to {MAX_SIDE} pixels a side, not "
            f"{pixels.shape[1]} x {pixels.shape[2]}. Resize them first."
        )
    if len(seeds) != len(pixels):
        raise ShiftlabError(f"Got {len(seeds)} seeds for {len(pixels)} images. Give one for each.")
    if any(seed < 0 for seed in seeds):
        raise ShiftlabError(f"The seed {min(seeds)} is negative. Use seeds from 0 upwards.")
    if jpeg is not None and not 1 <= jpeg <= 100:
        raise ShiftlabError(f"There is no JPEG quality {jpeg}. Choose one from 1 to 100.")
