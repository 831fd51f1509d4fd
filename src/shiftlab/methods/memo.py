"""Marginal entropy minimisation with one test point: Zhang et al., NeurIPS 2022."""

from contextlib import AbstractContextManager, nullcontext

import torch
from pydantic import PositiveInt
from torch import Tensor

from shiftlab.methods.core.batchnorm import blended
from shiftlab.methods.core.maths import marginal_entropy
from shiftlab.methods.core.method import Batch, GradientMethod
from shiftlab.methods.core.settings import Clip, Modulate, Momentum, Rate, Views, Weight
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
        momentum: Momentum = 0.0
        clip: Clip = None
        steps: PositiveInt = 1  # on each image
        copies: PositiveInt = 64
        prior: Weight | None = 16
        flip: bool = True
        views: Views = "random"

    title = "MEMO"
    updates_first = True

    def loss(self, batch: Batch) -> Tensor:
        return marginal_entropy(batch.logits)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        with self.batch_norm_prior():
            return torch.cat([self.adapt_to(image) for image in images.split(1)])

    def batch_norm_prior(self) -> AbstractContextManager[None]:
        """Inside, BatchNorm weighs its stored statistics as `prior` images against one."""
        prior = self.settings.prior
        if prior is None:
            return nullcontext()
        return blended(self.model, share=1 / (prior + 1), running=False)

    def adapt_to(self, image: Tensor) -> Tensor:
        """Learn from one image's views, score the image, and return to the source."""
        for _ in range(self.settings.steps):
            batch = self.predict(self.views(image))
            self.update(self.loss(batch))
        with torch.no_grad():
            logits = self.predict(image).logits
        self.restore()
        self.optimizer.state.clear()
        return logits

    def views(self, image: Tensor) -> Tensor:
        n = self.settings.copies
        if self.settings.views == "fixed":
            return torch.cat([view(self, image, number=j) for j in range(n)])
        return view(self, image.expand(n, -1, -1, -1), "augmix")
