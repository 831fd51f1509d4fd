"""Batched filters and resampling, shared by several corruptions.

They give the same bytes on every CPU. So no result may depend on the order in which a library adds,
or on whether it fuses a multiplication with an addition.

Images are N x H x W x C, and *planes* have the channels first, as C x N x H x W.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage, sparse

from shiftlab.data.images import Pixels

Rngs = Sequence[np.random.Generator]  # one for each image
Floats = NDArray[np.floating]
Border = Literal["nearest", "reflect", "mirror"]  # SciPy's names; `mirror` skips the edge pixel

# Values below 256 with 20 binary places, times weights with 24, fit the 53 bits of a float64.
_VALUE_PLACES = 20
_WEIGHT_PLACES = 24


def to_planes(images: NDArray) -> NDArray:
    return images.transpose(3, 0, 1, 2)


def to_images(planes: NDArray) -> NDArray:
    return planes.transpose(1, 2, 3, 0)


def truncate(values: NDArray) -> Pixels:
    """Clip and round down, as the benchmark does, without letting float error turn 200 into 199."""
    if values.dtype == np.uint8:
        return values
    return np.clip(values + 1e-3, 0, 255).astype(np.uint8)


# Gaussian blur


def smooth(planes: NDArray, sigma: float, border: Border, cut: float) -> Floats:
    """Gaussian blur over the last two axes, cut at `cut` deviations.

    It is two matrix products, so its cost ignores `sigma`. Their operands are rounded so that both
    are exact.
    """
    height, width = planes.shape[-2:]
    vertical = _gaussian_matrix(height, sigma, border, cut)
    horizontal = _gaussian_matrix(width, sigma, border, cut)
    blurred = vertical @ _rounded(np.ascontiguousarray(planes), _VALUE_PLACES)
    blurred = _rounded(blurred, _VALUE_PLACES) @ horizontal.T
    return blurred.astype(np.float32)


@lru_cache(maxsize=16)
def _gaussian_matrix(size: int, sigma: float, border: Border, cut: float) -> Floats:
    """The matrix that blurs a column of `size` values."""
    matrix = ndimage.gaussian_filter(np.eye(size), (sigma, 0), mode=border, truncate=cut)
    return _rounded(matrix, _WEIGHT_PLACES)


def _rounded(values: NDArray, places: int) -> Floats:
    """Round to this many binary places, in float64."""
    return np.rint(values * np.float64(2**places)) / 2**places


# Zoom


class _Term(NamedTuple):
    """One term of a weighted sum, for every output pixel."""

    sources: NDArray[np.integer]  # the pixel that it reads
    weights: Floats


def mean_zoom(images: NDArray, factors: tuple[float, ...]) -> Floats:
    """The mean of the images' centres, enlarged by each factor. It is one linear map."""
    count, height, width, channels = images.shape
    pixels = np.ascontiguousarray(images.transpose(1, 2, 0, 3), np.float32)
    pixels = pixels.reshape(height * width, count * channels)
    total = np.zeros_like(pixels)
    for term in _zoom_terms(height, width, factors):
        total += term.weights * pixels.take(term.sources, axis=0)
    return total.reshape(height, width, count, channels).transpose(2, 0, 1, 3)


@lru_cache(maxsize=4)
def _zoom_terms(height: int, width: int, factors: tuple[float, ...]) -> list[_Term]:
    """The map of `mean_zoom`, as terms that are added in a fixed order.

    Term k holds the k-th entry of each row of the sparse matrix, or a weight of 0 past a row's end.
    """
    zooms = (
        sparse.kron(_zoom_matrix(height, factor), _zoom_matrix(width, factor), "csr")
        for factor in factors
    )
    mean = sparse.csr_array(sum(zooms) / len(factors), dtype=np.float32)
    row_starts = mean.indptr[:-1]
    row_lengths = np.diff(mean.indptr)
    terms = []
    for k in range(row_lengths.max()):
        entries = row_starts + np.minimum(k, row_lengths - 1)
        weights = np.where(k < row_lengths, mean.data[entries], 0)
        terms.append(_Term(mean.indices[entries], weights[:, None]))
    return terms


def _zoom_matrix(size: int, factor: float) -> sparse.csr_array:
    """The matrix that enlarges the middle of a column of `size` values, to fill the column."""
    middle = _middle_rows(np.eye(size), math.ceil(size / factor))
    enlarged = ndimage.zoom(middle, (factor, 1), order=1, mode="nearest")
    return sparse.csr_array(_middle_rows(enlarged, size))


def _middle_rows(matrix: Floats, count: int) -> Floats:
    start = (len(matrix) - count) // 2
    return matrix[start : start + count]


# Motion


def streak(images: Pixels, degrees: Floats, radius: int, sigma: float) -> Floats:
    """ImageMagick's motion blur: a one-sided Gaussian trail, at each image's own angle."""
    steps = np.arange(2 * radius + 1)
    weights = np.exp(-(steps**2) / (2 * sigma**2))
    weights = (weights / weights.sum()).astype(np.float32)
    reach = int(steps[weights > 1e-7][-1])  # the rest together is less than 0.001 grey levels

    padded = np.pad(images, ((0, 0), (reach, reach), (reach, reach), (0, 0)), mode="edge")
    # windows[n, top, left] is what image n shows from that corner of its padded copy.
    windows = sliding_window_view(padded, images.shape[1:], axis=(1, 2, 3))[:, :, :, 0]
    every_image = np.arange(len(images))
    angles = np.deg2rad(degrees)
    total = np.zeros(images.shape, np.float32)
    for step in range(reach + 1):
        down = _round_half_down(step * np.sin(angles))
        right = _round_half_down(step * np.cos(angles))
        total += weights[step] * windows[every_image, reach + down, reach + right]
    return np.rint(total)


def _round_half_down(values: Floats) -> NDArray[np.integer]:
    return np.ceil(values - 0.5).astype(int)


# Resampling


class _Between(NamedTuple):
    """Coordinates along one axis, each between two pixels."""

    before: NDArray[np.int32]  # the first of the two
    fraction: Floats  # of the way to the second


def resample(planes: Floats, rows: Floats, columns: Floats, border: Border) -> Floats:
    """Read C x N x H x W planes bilinearly at N x H x W coordinates."""
    channels, count, height, width = planes.shape
    top, down = _reflect_inside(rows, height, border)
    left, right = _reflect_inside(columns, width, border)
    image = np.arange(count)[:, None, None]
    corner = (image * height + top) * width + left

    flat = planes.reshape(channels, -1)
    top_left = flat.take(corner, axis=1)
    top_right = flat.take(corner + 1, axis=1)
    bottom_left = flat.take(corner + width, axis=1)
    bottom_right = flat.take(corner + width + 1, axis=1)
    upper = top_left + right * (top_right - top_left)
    lower = bottom_left + right * (bottom_right - bottom_left)
    return upper + down * (lower - upper)


def _reflect_inside(coordinates: Floats, size: int, border: Border) -> _Between:
    """Reflect coordinates at the borders until they lie within an axis of `size` pixels."""
    margin = 0.5 if border == "reflect" else 0.0  # from the edge pixel's centre to the mirror
    period = 2 * (size - 1 + 2 * margin)
    from_mirror = coordinates + margin
    from_mirror = np.abs(from_mirror - period * np.rint(from_mirror / period))
    inside = np.clip(from_mirror - margin, 0, size - 1)
    before = np.minimum(np.floor(inside), size - 2)
    return _Between(before.astype(np.int32), inside - before)
