"""Running sums from which the moments, class means and covariance of a stream follow."""

from math import comb

import torch
from torch import Tensor

from shiftlab.methods.core.moments import ORDERS, LayerStats


class PowerSums:
    """Sums of the powers of d = x − origin, for vectors x in float64.

    The origin is the first batch's mean, so that no digits cancel in a central moment.
    """

    def __init__(self, with_covariance: bool = False) -> None:
        self.n = 0
        self.with_covariance = with_covariance

    def add(self, x: Tensor, labels: Tensor, classes: int) -> None:
        if self.n == 0:
            self._start(x, labels, classes)
        self.n += len(x)
        self.counts.index_add_(0, labels, torch.ones_like(labels))
        self.class_sums.index_put_((labels,), x, accumulate=True)  # deterministic on a GPU too
        d = x - self.origin
        powers_of_d = d.expand(ORDERS, -1, -1).cumprod(0)
        self.powers += powers_of_d.sum(1)
        if self.with_covariance:
            self.products.addmm_(d.T, d)

    def _start(self, x: Tensor, labels: Tensor, classes: int) -> None:
        width = x.shape[1]
        self.origin = x.mean(0)
        self.powers = x.new_zeros(ORDERS, width)  # Σ d, Σ d², …
        self.class_sums = x.new_zeros(classes, width)
        self.counts = labels.new_zeros(classes)
        if self.with_covariance:
            self.products = x.new_zeros(width, width)  # Σ d dᵀ

    def moments(self) -> Tensor:
        """The mean, and then the central moments from the second on.

        With m_j = E[d^j], the binomial theorem gives moment k as Σ_j C(k, j) m_j (−m_1)^(k − j).
        """
        m_0 = torch.ones_like(self.origin)
        m = [m_0, *(self.powers / self.n)]
        moments = [self.origin + m[1]]
        for k in range(2, ORDERS + 1):
            terms = [comb(k, j) * m[j] * (-m[1]) ** (k - j) for j in range(k + 1)]
            moments.append(torch.stack(terms).sum(0))
        return torch.stack(moments).cpu()

    def mean_and_std(self) -> LayerStats:
        mean, variance = self.moments()[:2]
        unbiased_variance = variance.clamp(min=0) * self.n / max(self.n - 1, 1)
        return LayerStats(mean, unbiased_variance.sqrt())

    def class_means(self) -> Tensor:
        return (self.class_sums / self.counts.clamp(min=1)[:, None]).cpu()

    def covariance(self) -> Tensor:
        sum_of_d = self.powers[0]
        centred_products = self.products - sum_of_d.outer(sum_of_d) / self.n
        return (centred_products / max(self.n - 1, 1)).cpu()
