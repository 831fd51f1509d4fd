"""Blur: defocus, frosted glass, motion, zoom and Gaussian."""

import math

import numpy as np
from scipy import fft, ndimage

from shiftlab.data.corruptions.planes import (
    Floats,
    Rngs,
    mean_zoom,
    smooth,
    streak,
    to_images,
    to_planes,
    truncate,
)
from shiftlab.data.images import Indices, Pixels


def defocus_blur(images: Pixels, rngs: Rngs, radius: float, softness: float) -> Floats:
    """Convolve with a disc, by way of the Fourier transform."""
    _, height, width, _ = images.shape
    kernel = _disc(radius, softness)
    half = len(kernel) // 2
    channels_first = images.transpose(0, 3, 1, 2)
    padded = np.pad(channels_first, ((0, 0), (0, 0), (half, half), (half, half)), mode="reflect")
    size = [fft.next_fast_len(side, real=True) for side in padded.shape[2:]]
    blurred = fft.irfft2(fft.rfft2(padded, size) * fft.rfft2(kernel, size), size)
    start = 2 * half  # the padding moves the image by `half`, and so does the kernel's centre
    cropped = blurred[:, :, start : start + height, start : start + width]
    return cropped.transpose(0, 2, 3, 1)


def _disc(radius: float, softness: float) -> Floats:
    """The defocus kernel, without its empty margin."""
    half = max(8, math.ceil(radius))
    softening_radius = 1 if radius <= 8 else 2
    rows, columns = np.ogrid[-half : half + 1, -half : half + 1]
    inside = rows**2 + columns**2 <= radius**2
    sharp = inside / inside.sum()
    # Where the disc touches the edge of its grid, mirroring makes the sum exceed one by about 1%.
    kernel = ndimage.gaussian_filter(sharp, softness, mode="mirror", radius=softening_radius)
    used = kernel.max(axis=0) > 1e-12
    return kernel[np.ix_(used, used)]


def glass_blur(images: Pixels, rngs: Rngs, sigma: float, reach: int, passes: int) -> Floats:
    """Blur, replace each pixel by a neighbour within `reach` in several passes, and blur again."""
    count, height, width, channels = images.shape
    planes = truncate(smooth(to_planes(images), sigma, "nearest", cut=4))
    inner_height = height - 2 * reach
    inner_width = width - 2 * reach
    if inner_height > 0 and inner_width > 0:
        shape = (passes, 2, inner_height, inner_width)
        offsets_by_pass = np.stack([rng.integers(-reach, reach, shape) for rng in rngs], axis=1)
        flat = planes.reshape(channels, -1)
        for offsets in offsets_by_pass:
            flat = flat.take(_glass_sources(offsets, reach), axis=1)
        planes = flat.reshape(channels, count, height, width)
    return to_images(smooth(planes, sigma, "nearest", cut=4))


def _glass_sources(offsets: Indices, reach: int) -> Indices:
    """Where each pixel's value comes from after one pass, as flat indices into N x H x W.

    The benchmark visits pixels from the last to the first, and copies a random neighbour onto
    each. A neighbour with a higher index already holds its own copy, so copies chain. Following
    all chains at once, by pointer doubling, gives the same result without a loop over pixels.
    """
    count, _, inner_height, inner_width = offsets.shape
    height = inner_height + 2 * reach
    width = inner_width + 2 * reach
    down = offsets[:, 0]
    right = offsets[:, 1]

    pixel = np.arange(count * height * width)
    neighbour = pixel.reshape(count, height, width).copy()
    start = reach + 1
    neighbour[:, start : start + inner_height, start : start + inner_width] += down * width + right
    flat_neighbour = neighbour.ravel()

    chain_end = np.maximum(pixel, flat_neighbour)
    while True:
        further = chain_end[chain_end]
        if np.array_equal(further, chain_end):
            return flat_neighbour[chain_end]
        chain_end = further


def motion_blur(images: Pixels, rngs: Rngs, radius: int, sigma: float) -> Floats:
    """Smear each image at a random angle within 45° of the horizontal."""
    degrees = np.array([rng.uniform(-45, 45) for rng in rngs])
    return streak(images, degrees, radius, sigma)


def zoom_blur(images: Pixels, rngs: Rngs, step: float, count: int) -> Floats:
    """Average each image with `count` enlargements, by factors that rise from 1 by `step`."""
    stop = 1 + step * (count - 0.5)  # half a step past the last, so that rounding adds no factor
    factors = np.arange(1, stop, step)
    return mean_zoom(images, (1.0, *factors))  # the original counts too, beside its zoom by 1


def gaussian_blur(images: Pixels, rngs: Rngs, sigma: float) -> Floats:
    return to_images(smooth(to_planes(images), sigma, "nearest", cut=4))
