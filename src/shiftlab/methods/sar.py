"""Sharpness-aware and reliable entropy minimisation: Niu et al., ICLR 2023."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import isnan, log

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from shiftlab.methods.core.maths import entropy, running_mean
from shiftlab.methods.core.parameters import Parameters, below_top
from shiftlab.methods.core.selective import SelectiveMethod
from shiftlab.methods.core.settings import Margin, Weight

# The authors' threshold of 0.2 nats for 1,000 classes, as a share of ln C.
RECOVERY_MARGIN = 0.2 / log(1000)


def mean_where(mask: Tensor, values: Tensor) -> Tensor:
    """The mean of the values that the mask keeps, or NaN if it keeps none."""
    # Indexing by the mask would wait for the device.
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
        parameters = super().modulated()
        return below_top(self.model, parameters) if self.settings.freeze_top else parameters

    def start(self) -> None:
        self.e: float | None = None  # the running mean of L
        self.count("recoveries", 0)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        e_0 = self.nats(self.settings.margin)
        logits = self.predict(images).logits
        h = entropy(logits)
        reliable = h < e_0
        self.tally_filter("entropy", reliable)
        if self.trained and reliable.any():
            self.backward(mean_where(reliable, h))
            with self.uphill():
                h = entropy(self.predict(images).logits)
                reliable = reliable & (h < e_0)
                loss = mean_where(reliable, h)
                self.backward(loss)
            loss_value = loss.item()
            if not isnan(loss_value):
                self.descend()
                self.recover_if_collapsed(loss_value)
        self.tally_filter("perturbed", reliable)
        return logits

    @contextmanager
    def uphill(self) -> Iterator[None]:
        """Inside, the weights are θ′. Afterwards they are exactly θ again."""
        theta = []
        g = []
        for parameter in self.trained.values():
            if parameter.grad is not None:
                theta.append(parameter.data)
                g.append(parameter.grad)
        original_theta = [value.clone() for value in theta]
        scale = self.settings.rho / (get_total_norm(g) + 1e-12)
        torch._foreach_add_(theta, torch._foreach_mul(g, scale))
        try:
            yield
        finally:
            torch._foreach_copy_(theta, original_theta)

    def recover_if_collapsed(self, loss: float) -> None:
        """Move the running mean of the loss, and start afresh if that is too low to be true."""
        self.e = running_mean(self.e, loss)
        if self.e < self.nats(self.settings.recovery_margin):
            self.restore()
            self.optimizer.state.clear()
            self.e = None
            self.count("recoveries")
