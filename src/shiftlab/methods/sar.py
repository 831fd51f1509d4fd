"""Sharpness-aware and reliable entropy minimisation: Niu et al., ICLR 2023."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import isnan, log

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.parameters import Parameters, below_top
from shiftlab.methods.core.selective import SelectiveMethod
from shiftlab.methods.core.settings import Margin, Weight

# The authors' threshold of 0.2 nats for 1,000 classes, as a share of ln C.
RECOVERY_MARGIN = 0.2 / log(1000)


def mean_where(mask: Tensor, values: Tensor) -> Tensor:
    """NaN if the mask keeps nothing. Indexing by the mask would wait for the device."""
    return values.where(mask, 0).sum() / mask.sum()


class SAR(SelectiveMethod):
    r"""SAR seeks a flat minimum of the entropy of reliable predictions.

    $$\theta' = \theta + \rho \frac{g}{\lVert g \rVert}, \quad
      g = \nabla \operatorname*{mean}_{H_i < E_0} H_i(\theta), \qquad
      L = \operatorname*{mean}_{H_i < E_0,\ H_i(\theta') < E_0} H_i(\theta')$$

    The gradient of $L$ at $\theta'$ is applied at $\theta$. $E_0$ is `margin` $\times \ln C$.
    When a running mean of $L$ falls below `recovery_margin` $\times \ln C$, the model counts as
    collapsed and returns to the source. The top quarter of the network stays frozen.
    """

    class Settings(SelectiveMethod.Settings):
        margin: Margin = 0.4
        rho: Weight = 0.05
        recovery_margin: Margin = RECOVERY_MARGIN
        freeze_top: bool = True

    title = "SAR"

    def modulated(self) -> Parameters:
        chosen = super().modulated()
        return below_top(self.model, chosen) if self.settings.freeze_top else chosen

    def start(self) -> None:
        self.e: float | None = None
        self.count("recoveries", 0)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        logits = self.predict(images).logits
        h, e_0 = entropy(logits), self.nats(self.settings.margin)
        keep = self.passed("entropy", h < e_0)
        if self.trained and keep.any():
            self.backward(mean_where(keep, h))
            with self.uphill():
                h = entropy(self.predict(images).logits)
                keep = keep & (h < e_0)
                loss = mean_where(keep, h)
                self.backward(loss)
            if not isnan(value := loss.item()):
                self.descend()
                self.watch(value)
        self.passed("perturbed", keep)
        return logits

    @contextmanager
    def uphill(self) -> Iterator[None]:
        """Inside, the weights are θ′. Afterwards they are exactly θ again."""
        moving = [(value.data, value.grad) for value in self.trained.values()]
        theta = [value for value, g in moving if g is not None]
        g = [g for _, g in moving if g is not None]
        saved = [value.clone() for value in theta]
        length = self.settings.rho / (get_total_norm(g) + 1e-12)
        torch._foreach_add_(theta, torch._foreach_mul(g, length))
        try:
            yield
        finally:
            torch._foreach_copy_(theta, saved)

    def watch(self, loss: float) -> None:
        """Follow the loss, and start afresh if it is too low to be true."""
        self.e = loss if self.e is None else 0.9 * self.e + 0.1 * loss
        if self.e < self.nats(self.settings.recovery_margin):
            self.restore()
            self.optimizer.state.clear()
            self.e = None
            self.count("recoveries")
