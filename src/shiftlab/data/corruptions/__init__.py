"""The fifteen common corruptions of Hendrycks and Dietterich (2019), seeded and batched."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from shiftlab.data.corruptions.constants import ALL, CORRUPTIONS, FAMILIES, HELD_OUT, parameters
from shiftlab.data.images import Indices, Pixels
from shiftlab.errors import ShiftlabError

__all__ = ["ALL", "CORRUPTIONS", "FAMILIES", "HELD_OUT", "corrupt", "parameters"]

MIN_SIDE = 8
MAX_SIDE = 512
_PIXELS_AT_ONCE = 2**16  # keeps the working arrays in cache, whatever the size of the batch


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
    # These load SciPy and Pillow, which a program that only lists the corruptions does not need.
    from shiftlab.data.corruptions.digital import jpeg_compression
    from shiftlab.data.corruptions.operations import OPERATIONS
    from shiftlab.data.corruptions.planes import truncate

    arguments = parameters(name, severity, constants)
    _check_batch(pixels, seeds, jpeg)
    operation = OPERATIONS[name]
    count, height, width, _ = pixels.shape
    chunk_size = max(1, _PIXELS_AT_ONCE // (height * width))
    chunks = [slice(start, start + chunk_size) for start in range(0, count, chunk_size)]
    result = np.empty(pixels.shape, np.uint8)

    def corrupt_chunk(rows: slice) -> None:
        rngs = [np.random.default_rng([seed, ALL.index(name), severity]) for seed in seeds[rows]]
        corrupted = truncate(operation(pixels[rows], rngs, *arguments))
        if jpeg is not None:
            corrupted = jpeg_compression(corrupted, rngs, jpeg)
        result[rows] = corrupted

    if chunks:
        corrupt_chunk(chunks[0])  # alone, since it makes the tables that the others share
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # NumPy and Pillow release Python's lock
        list(pool.map(corrupt_chunk, chunks[1:]))  # the list lets a thread's error through
    return result


def _check_batch(pixels: Pixels, seeds: Sequence[int] | Indices, jpeg: int | None) -> None:
    if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[3] != 3:
        raise ShiftlabError(
            f"Corruptions take uint8 images of shape N x H x W x 3, not {pixels.dtype} of shape "
            f"{pixels.shape}. Convert the batch first."
        )
    count, height, width, _ = pixels.shape
    if min(height, width) < MIN_SIDE or max(height, width) > MAX_SIDE:
        raise ShiftlabError(
            f"Corruptions take images of {MIN_SIDE} to {MAX_SIDE} pixels a side, not "
            f"{height} x {width}. Resize them first."
        )
    if len(seeds) != count:
        raise ShiftlabError(f"Got {len(seeds)} seeds for {count} images. Give one for each.")
    if any(seed < 0 for seed in seeds):
        raise ShiftlabError(f"The seed {min(seeds)} is negative. Use seeds from 0 upwards.")
    if jpeg is not None and not 1 <= jpeg <= 100:
        raise ShiftlabError(f"There is no JPEG quality {jpeg}. Choose one from 1 to 100.")
