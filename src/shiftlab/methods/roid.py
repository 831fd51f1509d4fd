"""Weight ensembling, diversity weighting and prior correction: Marsden et al., WACV 2024."""

from contextlib import suppress
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.batch import TooFewImages
from shiftlab.methods.core.gradient import ParameterGroup
from shiftlab.methods.core.maths import entropy, running_mean, symmetric_cross_entropy
from shiftlab.methods.core.method import Batch
from shiftlab.methods.core.selective import SelectiveMethod
from shiftlab.methods.core.settings import ShareReplaced, Views, Window
from shiftlab.methods.core.views import view
from shiftlab.schema import unrecorded


def rescaled(values: Tensor) -> Tensor:
    """The values moved to span 0 to 1. If they are all equal, they all become 1."""
    low, high = values.aminmax()
    return torch.where(high > low, (values - low) / (high - low), 1.0)


def soft_likelihood_ratio(logits: Tensor) -> Tensor:
    """ℓ = −Σ p ln(p / (1 − p)) of each row, with p capped at 0.99."""
    p = logits.softmax(1).clamp(max=0.99)
    return -(p * torch.log(p / (1 - p) + 1e-5)).sum(1)


def smoothed_prior(logits: Tensor) -> Tensor:
    """π: the batch's mean prediction, nearer to uniform the smaller the batch is."""
    batch_size, classes = logits.shape
    p = logits.softmax(1).mean(0)
    gamma = 1 / min(batch_size, classes) / p.max()
    return (p + gamma) / (1 + gamma * classes)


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

    def parameter_groups(self) -> list[ParameterGroup]:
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
            self.ensemble_weights()
        if self.settings.prior_correction:
            return logits * smoothed_prior(logits)
        return logits

    def ensemble_weights(self) -> None:
        """θ ← (1 − α) θ + α θ₀."""
        for name, theta in self.trained.items():
            theta.lerp_(self.source[name], self.settings.source_weight)

    def loss(self, batch: Batch) -> Tensor:
        selected, weights = self.select_and_weigh(batch.logits.detach())
        logits = batch.logits[selected]
        losses = soft_likelihood_ratio(logits)
        if self.settings.consistency and len(selected) > 0:
            views = view(self, batch.images[selected], of=batch.images)
            with suppress(TooFewImages):  # BatchNorm cannot run a lone image, so it gets no view
                view_logits = self.predict(views).logits
                losses = losses + symmetric_cross_entropy(logits, view_logits)
        return (weights * losses).sum() / self.batch_size

    def select_and_weigh(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows to learn from and their weights, and move the running mean m."""
        p = logits.softmax(1)
        diversity = rescaled(1 - F.cosine_similarity(p, self.m[None]))
        certainty = rescaled(-entropy(logits))
        selected = self.passing_rows("diversity", diversity >= diversity.mean())
        self.m = running_mean(self.m, p.mean(0))
        weights = torch.exp(diversity * certainty / self.settings.temperature)
        return selected, weights[selected]
