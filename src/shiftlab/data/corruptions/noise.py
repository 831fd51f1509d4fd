"""Noise, drawn independently for every channel of every pixel."""

import numpy as np

from shiftlab.data.corruptions.planes import Floats, Rngs
from shiftlab.data.images import Pixels


def gaussian_noise(images: Pixels, rngs: Rngs, sigma: float) -> Floats:
    """Add normal noise. `sigma` is for values from 0 to 1."""
    return images + 255 * sigma * _standard_normal(images, rngs)


def shot_noise(images: Pixels, rngs: Rngs, photons: float) -> Floats:
    """Replace each value by a Poisson count, whose mean for white is `photons`."""
    means = images * (photons / 255)
    counts = np.stack([rng.poisson(mean) for rng, mean in zip(rngs, means, strict=True)])
    return counts * (255 / photons)


def impulse_noise(images: Pixels, rngs: Rngs, share: float) -> Pixels:
    """Turn a `share` of the values into 255 or 0, each as often as the other."""
    draws = np.stack([rng.random(images.shape[1:], np.float32) for rng in rngs])
    salt_or_pepper = np.where(draws < share / 2, np.uint8(255), np.uint8(0))
    return np.where(draws < share, salt_or_pepper, images)


def speckle_noise(images: Pixels, rngs: Rngs, sigma: float) -> Floats:
    """Add normal noise in proportion to each value."""
    return (1 + sigma * _standard_normal(images, rngs)) * images


def _standard_normal(images: Pixels, rngs: Rngs) -> Floats:
    return np.stack([rng.standard_normal(images.shape[1:], np.float32) for rng in rngs])
