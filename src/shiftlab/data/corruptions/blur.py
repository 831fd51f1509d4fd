"""Defocus, frosted glass, motion and zoom."""

import math

import numpy as np
from scipy import fft, ndimage

from shiftlab.data.corruptions.planes import Floats, Rngs, mean_zoom, smooth, streak, truncate
from shiftlab.data.images import Indices, Pixels


def disc(radius: float, softness: float) -> Floats:
    """The defocus kernel, without its empty margin."""
    half, window = (8, 1) if radius <= 8 else (math.ceil(radius), 2)
    rows, columns = np.ogrid[-half : half + 1, -half : half + 1]
    inside = rows**2 + columns**2 <= radius**2
    # Where the disc touches the edge of its grid, mirroring makes the sum exceed one by about 1%.
    kernel = ndimage.gaussian_filter(inside / inside.sum(), softness, mode="mirror", radius=window)
    used = kernel.max(axis=0) > 1e-12
    return kernel[np.ix_(used, used)]


def defocus_blur(x: Pixels, rngs: Rngs, radius: float, softness: float) -> Floats:
    kernel = disc(radius, softness)
    half, (height, width) = len(kernel) // 2, x.shape[1:3]
    planes = np.pad(x.transpose(0, 3, 1, 2), [(0, 0)] * 2 + [(half, half)] * 2, mode="reflect")
    size = [fft.next_fast_len(side, real=True) for side in planes.shape[2:]]
    blurred = fft.irfft2(fft.rfft2(planes, size) * fft.rfft2(kernel, size), size)
    return blurred[:, :, 2 * half :, 2 * half :][:, :, :height, :width].transpose(0, 2, 3, 1)


def glass_sources(offsets: Indices, reach: int) -> Indices:
    """Where each pixel's value comes from after one pass, as flat indices into N x H x W.

    The benchmark visits pixels from the last to the first, and copies a random neighbour onto
    each. A neighbour with a higher index already holds its own copy, so copies chain. Following
    all chains at once, by pointer doubling, gives the same result without a loop over pixels.
    """
    count, _, rows, columns = offsets.shape
    height, width = rows + 2 * reach, columns + 2 * reach
    here = np.arange(count * height * width)
    neighbour = here.copy()
    visited = neighbour.reshape(count, height, width)[:, reach + 1 :, reach + 1 :]
    visited[:, :rows, :columns] += offsets[:, 0] * width + offsets[:, 1]
    link = np.maximum(here, neighbour)
    while not np.array_equal(further := link[link], link):
        link = further
    return neighbour[link]


def glass_blur(x: Pixels, rngs: Rngs, sigma: float, reach: int, passes: int) -> Floats:
    planes = truncate(smooth(x.transpose(3, 0, 1, 2), sigma, "nearest", cut=4))
    shape = (passes, 2, *(max(0, side - 2 * reach) for side in x.shape[1:3]))
    for offsets in np.stack([rng.integers(-reach, reach, shape) for rng in rngs], axis=1):
        if offsets.size:
            planes = planes.reshape(3, -1).take(glass_sources(offsets, reach), axis=1)
    planes = planes.reshape(3, *x.shape[:3])
    return smooth(planes, sigma, "nearest", cut=4).transpose(1, 2, 3, 0)


def motion_blur(x: Pixels, rngs: Rngs, radius: int, sigma: float) -> Floats:
    return streak(x, np.array([rng.uniform(-45, 45) for rng in rngs]), radius, sigma)


def zoom_blur(x: Pixels, rngs: Rngs, step: float, count: int) -> Floats:
    factors = np.arange(1, 1 + step * (count - 0.5), step)
    return mean_zoom(x, (1.0, *factors))  # the original counts too, beside its zoom by 1


def gaussian_blur(x: Pixels, rngs: Rngs, sigma: float) -> Floats:
    return smooth(x.transpose(3, 0, 1, 2), sigma, "nearest", cut=4).transpose(1, 2, 3, 0)
