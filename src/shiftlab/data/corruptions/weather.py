"""Snow, frost, fog and daylight."""

import numpy as np

from shiftlab.data.corruptions import ice
from shiftlab.data.corruptions.planes import Floats, Rngs, mean_zoom, streak, truncate
from shiftlab.data.images import Pixels


def snow(
    images: Pixels,
    rngs: Rngs,
    mean: float,
    deviation: float,
    zoom: float,
    threshold: float,
    radius: int,
    sigma: float,
    keep: float,
) -> Floats:
    """Whiten all but a share `keep` of each image, and add two layers of falling flakes.

    Flakes are where enlarged normal noise passes `threshold`. `radius` and `sigma` are those of
    their motion blur.
    """
    _, height, width, _ = images.shape
    noise = np.stack([rng.normal(mean, deviation, (height, width, 1)) for rng in rngs])
    enlarged = mean_zoom(noise, (zoom,))
    flakes = truncate(np.where(enlarged >= threshold, 255 * enlarged, 0))
    degrees = np.array([rng.uniform(-135, -45) for rng in rngs])
    trails = streak(flakes, degrees, radius, sigma)
    turned_trails = trails[:, ::-1, ::-1]

    values = images.astype(np.float32)
    red, green, blue = np.split(values, 3, axis=3)
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    whitened = keep * values + (1 - keep) * np.maximum(values, 1.5 * grey + 127.5)
    return whitened + (trails + turned_trails)


def frost(images: Pixels, rngs: Rngs, keep: float, amount: float, shrink: int) -> Floats:
    """Blend each image with a random part of a frosted pane, made `shrink` times smaller."""
    _, height, width, _ = images.shape
    crops = np.stack([ice.crop(rng, height, width, shrink) for rng in rngs])
    return np.float32(keep) * images + np.float32(amount) * crops


def fog(images: Pixels, rngs: Rngs, amount: float, decay: float) -> Floats:
    """Add a fractal haze, and scale the sum so that it stays below the image's brightest value."""
    _, height, width, _ = images.shape
    side = 2 ** (max(height, width) - 1).bit_length()  # the next power of two
    noise = np.stack([rng.uniform(-1, 1, (side, side)) for rng in rngs])
    fractals = _plasma(noise.astype(np.float32), decay)
    haze = 255 * amount * fractals[:, :height, :width, None]
    peak = images.max(axis=(1, 2, 3), keepdims=True).astype(np.float32)
    return (images + haze) * (peak / (peak + 255 * amount))


def _plasma(noise: Floats, decay: float) -> Floats:
    """Wrap-around diamond-square fractals from 0 to 1. `noise` is N x S x S, uniform in ±1."""
    heights = np.zeros_like(noise)
    step = noise.shape[1]
    wobble = 100.0

    def fill(row: int, column: int, sum_of_four: Floats) -> Floats:
        """Set every `step`-th point from this one to the mean of its four parents, plus noise."""
        points = np.s_[:, row::step, column::step]
        heights[points] = sum_of_four / 4 + wobble**2 * noise[points]
        return heights[points]

    while step > 1:
        half = step // 2
        corners = heights[:, ::step, ::step]
        top_pairs = corners + np.roll(corners, -1, axis=2)
        left_pairs = corners + np.roll(corners, -1, axis=1)
        bottom_pairs = np.roll(top_pairs, -1, axis=1)
        centres = fill(half, half, top_pairs + bottom_pairs)
        centres_above = np.roll(centres, 1, axis=1)
        centres_to_the_left = np.roll(centres, 1, axis=2)
        fill(0, half, top_pairs + centres + centres_above)
        fill(half, 0, left_pairs + centres + centres_to_the_left)
        step = half
        wobble /= decay
    heights -= heights.min(axis=(1, 2), keepdims=True)
    return heights / heights.max(axis=(1, 2), keepdims=True)


def brightness(images: Pixels, rngs: Rngs, delta: float) -> Floats:
    """Raise V in HSV by `delta`, which scales all three channels alike."""
    red, green, blue = np.split(images, 3, axis=3)
    value = np.maximum(np.maximum(red, green), blue).astype(np.float32)
    raised = np.minimum(value + 255 * delta, 255)
    # Black has no hue to keep, so it is scaled as the darkest grey would be.
    without_black = np.where(value == 0, np.uint8(1), images)
    return without_black * (raised / np.maximum(value, 1))
