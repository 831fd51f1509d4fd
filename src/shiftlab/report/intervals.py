"""A 95 % interval for a mean gain over a fixed benchmark, from its images and its seeds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

LEVEL = 0.95


def interval(
    gains: Sequence[NDArray[np.float64]], weights: Sequence[float]
) -> tuple[float, tuple[float, float] | None]:
    """The weighted mean, and its interval. Each data set's gains are seeds × images.

    Images and seeds are crossed random effects. The variance of the mean is that between images,
    plus as much of that between seeds as their interplay with the images does not explain. Its
    degrees of freedom are Satterthwaite's. With one seed, the interval covers the images alone.
    """
    by_seed = sum(weight * each.mean(1) for weight, each in zip(weights, gains, strict=True))
    mean = float(np.mean(by_seed))
    seeds = len(gains[0])
    if any(each.shape[1] < 2 for each in gains):
        return mean, None
    images = 0.0
    interplay = 0.0
    for weight, each in zip(weights, gains, strict=True):
        count = each.shape[1]
        images += weight**2 * each.mean(0).var(ddof=1) / count
        if seeds > 1:
            rest = each - each.mean(0) - each.mean(1, keepdims=True) + each.mean()
            interplay += weight**2 * (rest**2).sum() / ((seeds - 1) * (count - 1)) / each.size
    variance = images
    freedom = float(min(each.shape[1] for each in gains) - 1)
    if seeds > 1 and (between := float(np.var(by_seed, ddof=1)) / seeds) > interplay:
        variance += between - interplay
        freedom = max(variance**2 / (images**2 / freedom + between**2 / (seeds - 1)), seeds - 1)
    half = float(stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(variance))
    return mean, (mean - half, mean + half)
