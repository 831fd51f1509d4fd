"""Marginal entropy minimisation with one test point: Zhang et al., NeurIPS 2022."""

from contextlib import nullcontext
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from shiftlab.methods.core.batchnorm import blended
from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.method import Batch, GradientMethod
from shiftlab.methods.core.settings import Clip, Modulate, Rate, Views, Weight
from shiftlab.methods.core.views import view


class MEMO(GradientMethod):
    r"""MEMO makes one image's views agree, scores that image, and returns to the source.

    $$L = H(\bar p), \qquad \bar p = \frac{1}{n} \sum_{j=1}^{n} p(\tilde x_j)$$

    $\tilde x_j$ are $n$ = `copies` AugMix views. BatchNorm gives the stored statistics the weight
    of `prior` images, and the batch's that of one. No image depends on any other.
    """

    class Settings(GradientMethod.Settings):
        batch_stats: bool = False
        modulate: Modulate = ("all",)
        lr: Rate = 2.5e-4
        momentum: Annotated[float, Field(ge=0, lt=1)] = 0.0
        clip: Clip = None
        steps: PositiveInt = 1  # on each image
        copies: PositiveInt = 64
        prior: Weight | None = 16
        flip: bool = True
        views: Views = "random"

    title = "MEMO"
    updates_first = True

    def loss(self, batch: Batch) -> Tensor:
        return entropy(batch.logits.log_softmax(1).logsumexp(0))

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        prior = self.settings.prior
        with (
            nullcontext() if prior is None else blended(self.model, 1 / (prior + 1), running=False)
        ):
            return torch.cat([self.alone(image) for image in images.split(1)])

    def alone(self, image: Tensor) -> Tensor:
        for _ in range(self.settings.steps):
            self.update(self.loss(self.predict(self.copies(image))))
        with torch.no_grad():
            logits = self.predict(image).logits
        self.restore()
        self.optimizer.state.clear()
        return logits

    def copies(self, image: Tensor) -> Tensor:
        if self.settings.views == "fixed":
            return torch.cat([view(self, image, number=j) for j in range(self.settings.copies)])
        return view(self, image.expand(self.settings.copies, -1, -1, -1), "augmix")
