"""Destroy your object: Lee et al., ICLR 2024."""

from contextlib import suppress
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from shiftlab.methods.core.augment import shuffled_tiles
from shiftlab.methods.core.batch import TooFewImages
from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.method import Batch
from shiftlab.methods.core.parameters import Parameters, below_top
from shiftlab.methods.core.selective import SelectiveMethod
from shiftlab.methods.core.settings import Margin, TwoOrMore


class DeYO(SelectiveMethod):
    r"""DeYO learns from confident predictions that depend on the object's shape.

    $$L = \frac{1}{|S|} \sum_{i \in S} \left( e^{E_0 - \bar H_i} + e^{D_i} \right) H_i, \qquad
      D_i = p_i[\hat y_i] - \tilde p_i[\hat y_i], \qquad S = \{ i : H_i < E_1,\ D_i > \tau \}$$

    $\tilde p$ is the prediction for the image with its tiles shuffled; $\bar H$ and $D$ carry no
    gradient. $E_1$ and $E_0$ are `margin` and `weight_margin` times $\ln C$, and $\tau$ is
    `min_drop`. The top quarter of the network stays frozen.
    """

    class Settings(SelectiveMethod.Settings):
        margin: Margin = 0.5
        weight_margin: Margin = 0.4
        min_drop: Annotated[float, Field(ge=-1, le=1)] = 0.2
        grid: TwoOrMore = 4  # one tile cannot be shuffled
        freeze_top: bool = True

    title = "DeYO"

    def modulated(self) -> Parameters:
        parameters = super().modulated()
        return below_top(self.model, parameters) if self.settings.freeze_top else parameters

    def loss(self, batch: Batch) -> Tensor | None:
        e_1 = self.nats(self.settings.margin)
        e_0 = self.nats(self.settings.weight_margin)
        h = entropy(batch.logits)
        confident = self.passing_rows("entropy", h < e_1)

        d = torch.full_like(h, -torch.inf)
        if len(confident) > 0:
            with suppress(TooFewImages):  # BatchNorm cannot run a lone image, so it is left out
                d[confident] = self.plpd(batch.images[confident], batch.logits[confident])
        selected = self.passing_rows("shape", d > self.settings.min_drop)
        if len(selected) == 0:
            return None

        h = h[selected]
        d = d[selected]
        weight = torch.exp(e_0 - h.detach()) + torch.exp(d)
        return (weight * h).mean()

    @torch.no_grad()
    def plpd(self, images: Tensor, logits: Tensor) -> Tensor:
        """D, the pseudo-label probability difference: the confidence that shuffling destroys."""
        shuffled = shuffled_tiles(images, self.settings.grid, self.generator)
        p_shuffled = self.predict(shuffled).logits.softmax(1)
        confidence, predicted = logits.softmax(1).max(1, keepdim=True)
        return (confidence - p_shuffled.gather(1, predicted))[:, 0]
