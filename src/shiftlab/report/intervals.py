"""A 95 % interval for a mean gain over a fixed benchmark, from its images and its seeds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

LEVEL = 0.95
STRETCHES = 4


def interval(
    gains: Sequence[NDArray[np.float64]],
    weights: Sequence[float],
    along: Sequence[Sequence[NDArray[np.float64]]] = (),
) -> tuple[float, tuple[float, float] | None]:
    """The weighted mean, and its interval. Each data set's gains are seeds × images.

    Images and seeds are crossed random effects. The variance of the mean is that between images,
    plus as much of that between seeds as their interplay with the images does not explain. Its
    degrees of freedom are Satterthwaite's.

    One seed cannot show what another order would do, so the variance between the quarters of each
    stream stands in (the method of batch means). For each order that a side met, `along` has each
    stream's gains in that order, times the stream's weight.
    """
    by_seed = sum(w * each.mean(1) for w, each in zip(weights, gains, strict=True))
    mean, seeds = float(np.mean(by_seed)), len(gains[0])
    if any(each.shape[1] < 2 for each in gains):
        return mean, None
    images = interplay = 0.0
    for weight, each in zip(weights, gains, strict=True):
        count = each.shape[1]
        images += weight**2 * each.mean(0).var(ddof=1) / count
        if seeds > 1:
            rest = each - each.mean(0) - each.mean(1, keepdims=True) + each.mean()
            interplay += weight**2 * (rest**2).sum() / ((seeds - 1) * (count - 1)) / each.size
    variance, freedom = images, float(min(each.shape[1] for each in gains) - 1)
    if seeds > 1 and (between := float(np.var(by_seed, ddof=1)) / seeds) > interplay:
        variance += between - interplay
        freedom = max(variance**2 / (images**2 / freedom + between**2 / (seeds - 1)), seeds - 1)
    elif seeds == 1 and (drifts := [found for each in along if (found := _drift(each))[0] > 0]):
        excess, doubt = np.sum(drifts, axis=0)
        variance += excess
        freedom = max(variance**2 / (images**2 / freedom + doubt), STRETCHES - 1)
    half = float(stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(variance))
    return mean, (mean - half, mean + half)


def _drift(streams: Sequence[NDArray[np.float64]]) -> tuple[float, float]:
    """The variance between stretches beyond that between images, and its Satterthwaite term."""
    excess = doubt = 0.0
    for gains in (each for each in streams if len(each) >= STRETCHES):
        means = [stretch.mean() for stretch in np.array_split(gains, STRETCHES)]
        between = float(np.var(means, ddof=1)) / STRETCHES
        excess += between - float(gains.var(ddof=1)) / len(gains)
        doubt += between**2 / (STRETCHES - 1)
    return excess, doubt
