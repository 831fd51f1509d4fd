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
    plus as much of that between seeds as their interaction with the images does not explain. Its
    degrees of freedom are Satterthwaite's. With one seed, the interval covers the images alone.
    """
    by_seed = sum(weight * each.mean(1) for weight, each in zip(weights, gains, strict=True))
    mean = float(np.mean(by_seed))
    seeds = len(gains[0])
    freedom = float(min(each.shape[1] for each in gains) - 1)
    if freedom < 1:
        return mean, None
    between_images = 0.0
    interaction = 0.0
    for weight, each in zip(weights, gains, strict=True):
        images = each.shape[1]
        between_images += weight**2 * each.mean(0).var(ddof=1) / images
        if seeds > 1:
            residual = each - each.mean(0) - each.mean(1, keepdims=True) + each.mean()
            residual_freedom = (seeds - 1) * (images - 1)
            interaction += weight**2 * (residual**2).sum() / residual_freedom / each.size
    between_seeds = float(np.var(by_seed, ddof=1)) / seeds if seeds > 1 else 0.0
    variance = between_images
    if between_seeds > interaction:
        variance += between_seeds - interaction
        pooled = variance**2 / (between_images**2 / freedom + between_seeds**2 / (seeds - 1))
        freedom = max(pooled, seeds - 1)
    half_width = float(stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(variance))
    return mean, (mean - half_width, mean + half_width)
