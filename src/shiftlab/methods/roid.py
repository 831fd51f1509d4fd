"""Weight ensembling, diversity weighting and prior correction: Marsden et al., WACV 2024."""

from contextlib import suppress
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.maths import entropy, symmetric_cross_entropy
from shiftlab.methods.core.method import Batch
from shiftlab.methods.core.network import TooFewImages
from shiftlab.methods.core.selective import SelectiveMethod
from shiftlab.methods.core.settings import ShareReplaced, Views, Window
from shiftlab.methods.core.views import view
from shiftlab.schema import unrecorded


def rescaled(values: Tensor) -> Tensor:
    """From 0 at the smallest to 1 at the largest; all ones if they are equal."""
    low, high = values.aminmax()
    return torch.where(high > low, (values - low) / (high - low), 1.0)


def soft_likelihood_ratio(logits: Tensor) -> Tensor:
    r = logits.softmax(1).clamp(max=0.99)
    return -(r * torch.log(r / (1 - r) + 1e-5)).sum(1)


def smoothed_prior(logits: Tensor) -> Tensor:
    """π: the batch's mean prediction, nearer to uniform the smaller the batch is."""
    p = logits.softmax(1).mean(0)
    gamma = 1 / min(logits.shape) / p.max()
    return (p + gamma) / (1 + gamma * len(p))


class ROID(SelectiveMethod):
    r"""ROID learns from certain, diverse predictions, and keeps drifting back to the source.

    $$L = \frac{1}{B} \sum_{d_i \ge \bar d} e^{d_i c_i / T} (\ell_i + s_i), \qquad
      \theta \leftarrow (1 - \alpha)\, \theta + \alpha\, \theta_0$$

    Diversity $d$ is $1 - \cos(p, m)$, with $m$ a running mean of predictions, and certainty $c$
    is $-H$; both are rescaled to $[0, 1]$ within the batch. $\ell$ is the soft likelihood ratio,
    $s$ the symmetric cross-entropy with an augmented view, and $\alpha$ is `source_weight`.
    The scored logits are multiplied by a smoothed estimate of the batch's class prior.
    """

    class Settings(SelectiveMethod.Settings):
        temperature: Annotated[float, Field(ge=0.02)] = 1 / 3
        source_weight: ShareReplaced = 0.01
        consistency: bool = True
        prior_correction: bool = True
        flip: bool = True
        views: Views = unrecorded("random")
        window: Window = None

    title = "ROID"

    def parameter_groups(self) -> list[dict[str, Any]]:
        nesterov = self.settings.optimizer == "sgd" and self.settings.momentum > 0
        return [{**group, "nesterov": nesterov} for group in super().parameter_groups()]

    def start(self) -> None:
        self.m = self.constant([1 / self.classes] * self.classes)
        self.batch_size = 0  # the largest so far, so that a short last batch counts for less

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        self.batch_size = max(self.batch_size, len(images))
        if self.batch_size == 1:
            raise ShiftlabError(
                "ROID compares the images of a batch, so it cannot learn from one at a time. "
                "Use larger batches, or set window to a number of images, such as 64."
            )
        logits = super().step(images, None).detach()
        with torch.no_grad():
            self.pull()
        return logits * smoothed_prior(logits) if self.settings.prior_correction else logits

    def pull(self) -> None:
        for name, theta in self.trained.items():
            theta.lerp_(self.source[name], self.settings.source_weight)

    def loss(self, batch: Batch) -> Tensor:
        keep, weight = self.weigh(batch.logits.detach())
        logits = batch.logits[keep]
        losses = soft_likelihood_ratio(logits)
        if self.settings.consistency and len(logits):
            views = view(self, batch.images[keep], of=batch.images)
            with suppress(TooFewImages):  # BatchNorm cannot run a lone image: it gets no view
                others = self.predict(views).logits
                losses = losses + symmetric_cross_entropy(logits, others)
        return (weight * losses).sum() / self.batch_size

    def weigh(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The rows to keep, and their weights. Also moves m."""
        p = logits.softmax(1)
        diversity = rescaled(1 - F.cosine_similarity(p, self.m[None]))
        certainty = rescaled(-entropy(logits))
        keep = self.chosen("diversity", diversity >= diversity.mean())
        self.m = 0.9 * self.m + 0.1 * p.mean(0)
        return keep, torch.exp(diversity * certainty / self.settings.temperature)[keep]
