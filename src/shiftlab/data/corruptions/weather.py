"""Snow, frost, fog and daylight."""

import numpy as np

from shiftlab.data.corruptions import ice
from shiftlab.data.corruptions.planes import Floats, Rngs, mean_zoom, streak, truncate
from shiftlab.data.images import Pixels


def snow(
    x: Pixels,
    rngs: Rngs,
    mean: float,
    deviation: float,
    zoom: float,
    threshold: float,
    radius: int,
    sigma: float,
    keep: float,
) -> Floats:
    draws = np.stack([rng.normal(mean, deviation, (*x.shape[1:3], 1)) for rng in rngs])
    field = mean_zoom(draws, (zoom,))
    flakes = truncate(np.where(field >= threshold, 255 * field, 0))
    trails = streak(flakes, np.array([rng.uniform(-135, -45) for rng in rngs]), radius, sigma)
    image = x.astype(np.float32)
    grey = 0.299 * image[..., :1] + 0.587 * image[..., 1:2] + 0.114 * image[..., 2:]
    whitened = keep * image + (1 - keep) * np.maximum(image, 1.5 * grey + 127.5)
    return whitened + (trails + trails[:, ::-1, ::-1])


def frost(x: Pixels, rngs: Rngs, keep: float, amount: float, shrink: int) -> Floats:
    crops = np.stack([ice.crop(rng, x.shape[1], x.shape[2], shrink) for rng in rngs])
    return np.float32(keep) * x + np.float32(amount) * crops


def plasma(noise: Floats, decay: float) -> Floats:
    """Wrap-around diamond-square fractals from 0 to 1. `noise` is N x S x S, uniform in ±1."""
    height = np.zeros_like(noise)
    step, wobble = noise.shape[1], 100.0

    def fill(row: int, column: int, parents: Floats) -> Floats:
        points = np.s_[:, row::step, column::step]
        height[points] = parents / 4 + wobble**2 * noise[points]
        return height[points]

    while half := step // 2:
        corners = height[:, ::step, ::step]
        across, down = corners + np.roll(corners, -1, 2), corners + np.roll(corners, -1, 1)
        centres = fill(half, half, across + np.roll(across, -1, 1))
        fill(0, half, across + centres + np.roll(centres, 1, 1))
        fill(half, 0, down + centres + np.roll(centres, 1, 2))
        step, wobble = half, wobble / decay
    height -= height.min(axis=(1, 2), keepdims=True)
    return height / height.max(axis=(1, 2), keepdims=True)


def fog(x: Pixels, rngs: Rngs, amount: float, decay: float) -> Floats:
    _, height, width, _ = x.shape
    side = 1 << (max(height, width) - 1).bit_length()
    noise = np.stack([rng.uniform(-1, 1, (side, side)) for rng in rngs]).astype(np.float32)
    haze = 255 * amount * plasma(noise, decay)[:, :height, :width, None]
    peak = x.max(axis=(1, 2, 3), keepdims=True).astype(np.float32)
    return (x + haze) * (peak / (peak + 255 * amount))


def brightness(x: Pixels, rngs: Rngs, delta: float) -> Floats:
    """Raising V in HSV scales all three channels alike; black, which has no hue, turns grey."""
    value = np.maximum(np.maximum(x[..., :1], x[..., 1:2]), x[..., 2:]).astype(np.float32)
    raised = np.minimum(value + 255 * delta, 255)
    return (x + (value == 0)) * (raised / np.maximum(value, 1))
