"""Noise, drawn independently for every channel of every pixel."""

import numpy as np

from shiftlab.data.corruptions.planes import Floats, Rngs
from shiftlab.data.images import Pixels


def gaussian_noise(x: Pixels, rngs: Rngs, sigma: float) -> Floats:
    noise = np.stack([rng.standard_normal(x.shape[1:], np.float32) for rng in rngs])
    return x + 255 * sigma * noise


def shot_noise(x: Pixels, rngs: Rngs, photons: float) -> Floats:
    means = x * (photons / 255)
    counts = np.stack([rng.poisson(mean) for rng, mean in zip(rngs, means, strict=True)])
    return counts * (255 / photons)


def impulse_noise(x: Pixels, rngs: Rngs, share: float) -> Pixels:
    draw = np.stack([rng.random(x.shape[1:], np.float32) for rng in rngs])
    return np.where(draw < share, np.where(draw < share / 2, np.uint8(255), np.uint8(0)), x)


def speckle_noise(x: Pixels, rngs: Rngs, sigma: float) -> Floats:
    noise = np.stack([rng.standard_normal(x.shape[1:], np.float32) for rng in rngs])
    return (1 + sigma * noise) * x
