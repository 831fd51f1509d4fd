"""Class-conditional feature alignment, and its two halves: Kojima et al., IJCAI 2022."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.linalg import vector_norm  # its gradient at zero is 0, where a square root's is NaN

from shiftlab.methods.core.maths import bounded
from shiftlab.methods.core.method import Batch, GradientMethod
from shiftlab.methods.core.moments import ORDERS
from shiftlab.methods.core.settings import Weight

Orders = Annotated[int, Field(ge=1, le=ORDERS)]


def moment_loss(h: Tensor, source: Tensor) -> Tensor:
    """L_F, over as many moments as `source` has rows."""
    mean = h.mean(0)
    centred = h - mean
    power = centred
    loss = vector_norm(source[0] - mean) / 2
    for k in range(2, len(source) + 1):
        power = power * centred
        loss = loss + vector_norm(source[k - 1] - power.mean(0)) / 2**k
    return loss


def class_loss(h: Tensor, predicted: Tensor, source: Tensor, known: Tensor) -> Tensor:
    """L_C, over the predicted classes that the source data had (`known`).

    Every image stands for its class with weight 1 / (the class's size). So all shapes are fixed:
    nothing grows with the number of classes, and nothing waits for the device.
    """
    same = (predicted[:, None] == predicted).float()
    size = same.sum(1)
    distance = vector_norm(source[predicted] - same @ h / size[:, None], dim=1)
    weight = known[predicted] / size
    return (weight * distance).sum() / weight.sum().clamp(min=1) / 2


class _Alignment(GradientMethod):
    """What the three methods share: the features h, and the source's statistics of h."""

    class Settings(GradientMethod.Settings):
        no_tanh: bool = False

    needs_stats = True

    def start(self) -> None:
        stats = self.stats
        raw = self.settings.no_tanh
        self.moments = self.constant(stats.raw_moments if raw else stats.moments)
        self.class_means = self.constant(stats.raw_class_means if raw else stats.class_means)
        self.known = self.constant(torch.sign(stats.counts))

    def h(self, batch: Batch) -> Tensor:
        return batch.features if self.settings.no_tanh else bounded(batch.features)


class CFAF(_Alignment):
    r"""CFA-F matches the first $K$ central moments of the batch's features to the source's.

    $$L_F = \sum_{k=1}^{K} 2^{-k} \lVert M_k^s - M_k^t \rVert$$

    The moments are those of $h = \tanh(\mathrm{standardise}(f))$, and $K$ is `moments`.
    """

    class Settings(_Alignment.Settings):
        moments: Orders = 3

    title = "CFA-F"

    def loss(self, batch: Batch) -> Tensor:
        return moment_loss(self.h(batch), self.moments[: self.settings.moments])


class CFAC(_Alignment):
    r"""CFA-C pulls the mean feature of each predicted class towards its mean in the source.

    $$L_C = \frac{1}{2 |C'|} \sum_{c \in C'} \lVert \mu_c^s - \mu_c^t \rVert$$

    The means are those of $h = \tanh(\mathrm{standardise}(f))$, and $C'$ holds the classes
    predicted in the batch.
    """

    title = "CFA-C"

    def loss(self, batch: Batch) -> Tensor:
        return class_loss(self.h(batch), batch.logits.argmax(1), self.class_means, self.known)


class CFA(_Alignment):
    r"""CFA aligns the batch's features with the source's, both overall and class by class.

    $$L = \sum_{k=1}^{K} 2^{-k} \lVert M_k^s - M_k^t \rVert
        + \frac{\lambda}{2 |C'|} \sum_{c \in C'} \lVert \mu_c^s - \mu_c^t \rVert$$

    $M_k$ are the central moments of $h = \tanh(\mathrm{standardise}(f))$, and $\mu_c$ its means
    over the classes $C'$ predicted in the batch. $K$ is `moments`, and $\lambda$ `class_weight`.
    """

    class Settings(CFAF.Settings):
        class_weight: Weight = 1.0

    title = "CFA"

    def loss(self, batch: Batch) -> Tensor:
        h = self.h(batch)
        overall = moment_loss(h, self.moments[: self.settings.moments])
        by_class = class_loss(h, batch.logits.argmax(1), self.class_means, self.known)
        return overall + self.settings.class_weight * by_class
