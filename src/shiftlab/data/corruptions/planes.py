"""Batched filters and resampling, shared by several corruptions.

They give the same bytes on every CPU. So no result may depend on the order in which a library adds,
or on whether it fuses a multiplication with an addition.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage, sparse

from shiftlab.data.images import Pixels

Rngs = Sequence[np.random.Generator]  # one for each image
Floats = NDArray[np.floating]
Border = Literal["nearest", "reflect", "mirror"]  # SciPy's names; `mirror` skips the edge pixel


def truncate(values: NDArray) -> Pixels:
    """Clip and round down, as the benchmark does, without letting float error turn 200 into 199."""
    if values.dtype == np.uint8:
        return values
    return np.clip(values + 1e-3, 0, 255).astype(np.uint8)


def _rounded(values: NDArray, bits: int) -> Floats:
    """In float64, with `bits` binary places."""
    return np.rint(values * np.float64(2**bits)) / 2**bits


@lru_cache(maxsize=16)
def _gaussian_matrix(size: int, sigma: float, border: Border, cut: float) -> Floats:
    blurred = ndimage.gaussian_filter(np.eye(size), (sigma, 0), mode=border, truncate=cut)
    return _rounded(blurred, 24)


def smooth(planes: NDArray, sigma: float, border: Border, cut: float) -> Floats:
    """Gaussian blur over the last two axes, cut at `cut` deviations. Its cost ignores `sigma`.

    Values below 256 with 20 binary places, times weights with 24, fit the 53 bits of a float64.
    Both matrix products are therefore exact.
    """
    rows, columns = (_gaussian_matrix(size, sigma, border, cut) for size in planes.shape[-2:])
    half_done = rows @ _rounded(np.ascontiguousarray(planes), 20)
    return (_rounded(half_done, 20) @ columns.T).astype(np.float32)


def _zoom_axis(size: int, factor: float) -> sparse.csr_array:
    kept = math.ceil(size / factor)
    centre = np.eye(size)[(size - kept) // 2 :][:kept]
    enlarged = ndimage.zoom(centre, (factor, 1), order=1, mode="nearest")
    return sparse.csr_array(enlarged[(len(enlarged) - size) // 2 :][:size])


@lru_cache(maxsize=4)
def _zoom_terms(height: int, width: int, factors: tuple[float, ...]) -> tuple[NDArray, Floats]:
    """For each term of the sum and each pixel: the pixel that it reads, and its weight."""
    zooms = (sparse.kron(_zoom_axis(height, z), _zoom_axis(width, z), "csr") for z in factors)
    mean = sparse.csr_array(sum(zooms) / len(factors), dtype=np.float32)
    lengths = np.diff(mean.indptr)
    terms = np.arange(lengths.max())[:, None]
    at = mean.indptr[:-1] + np.minimum(terms, lengths - 1)
    return mean.indices[at], np.where(terms < lengths, mean.data[at], 0)[..., None]


def mean_zoom(images: NDArray, factors: tuple[float, ...]) -> Floats:
    """The mean of N x H x W x C images' centres, enlarged by each factor: one linear map."""
    count, height, width, channels = images.shape
    pixels = np.ascontiguousarray(images.transpose(1, 2, 0, 3), np.float32)
    pixels = pixels.reshape(height * width, -1)
    total = np.zeros_like(pixels)
    for sources, weights in zip(*_zoom_terms(height, width, factors), strict=True):
        total += weights * pixels.take(sources, axis=0)
    return total.reshape(height, width, count, channels).transpose(2, 0, 1, 3)


def streak(images: Pixels, degrees: Floats, radius: int, sigma: float) -> Floats:
    """ImageMagick's motion blur: a one-sided Gaussian trail, at each image's own angle."""
    steps = np.arange(2 * radius + 1)
    weights = np.exp(-(steps**2) / (2 * sigma**2))
    weights = (weights / weights.sum()).astype(np.float32)
    reach = int(steps[weights > 1e-7][-1])  # the rest together is less than 0.001 grey levels
    padded = np.pad(images, ((0, 0), (reach, reach), (reach, reach), (0, 0)), mode="edge")
    moved = sliding_window_view(padded, images.shape[1:], axis=(1, 2, 3))[:, :, :, 0]
    angles = np.deg2rad(degrees)
    total = np.zeros(images.shape, np.float32)
    for step in range(reach + 1):
        down, right = np.ceil(step * np.array([np.sin(angles), np.cos(angles)]) - 0.5).astype(int)
        total += weights[step] * moved[np.arange(len(images)), reach + down, reach + right]
    return np.rint(total)


def _fold(at: Floats, size: int, border: Border) -> tuple[NDArray[np.int32], Floats]:
    """Reflect coordinates into the image; give the pixel before each, and the way past it."""
    margin = 0.5 if border == "reflect" else 0.0
    period = 2 * (size - 1 + 2 * margin)
    at = at + margin
    at = np.clip(np.abs(at - period * np.rint(at / period)) - margin, 0, size - 1)
    before = np.minimum(np.floor(at), size - 2)
    return before.astype(np.int32), at - before


def resample(planes: Floats, rows: Floats, columns: Floats, border: Border) -> Floats:
    """Read C x N x H x W planes bilinearly at N x H x W coordinates."""
    channels, count, height, width = planes.shape
    top, down = _fold(rows, height, border)
    left, right = _fold(columns, width, border)
    corner = (np.arange(count)[:, None, None] * height + top) * width + left
    flat = planes.reshape(channels, -1)
    a, b, c, d = (flat.take(corner + offset, axis=1) for offset in (0, 1, width, width + 1))
    upper, lower = a + right * (b - a), c + right * (d - c)
    return upper + down * (lower - upper)
