"""Destroy your object: Lee et al., ICLR 2024."""

from contextlib import suppress
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from shiftlab.methods.core.augment import shuffled_tiles
from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.method import Batch
from shiftlab.methods.core.network import TooFewImages
from shiftlab.methods.core.parameters import Parameters, below_top
from shiftlab.methods.core.selective import SelectiveMethod
from shiftlab.methods.core.settings import Margin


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
        grid: Annotated[int, Field(ge=2)] = 4  # one tile cannot be shuffled
        freeze_top: bool = True

    title = "DeYO"

    def modulated(self) -> Parameters:
        chosen = super().modulated()
        return below_top(self.model, chosen) if self.settings.freeze_top else chosen

    def loss(self, batch: Batch) -> Tensor | None:
        h = entropy(batch.logits)
        s = self.chosen("entropy", h < self.nats(self.settings.margin))
        drop = torch.full_like(h, -torch.inf)
        if len(s):
            with suppress(TooFewImages):  # BatchNorm cannot run a lone image: it is not kept
                drop[s] = self.confidence_drop(batch.images[s], batch.logits[s])
        if not len(s := self.chosen("shape", drop > self.settings.min_drop)):
            return None
        h, drop = h[s], drop[s]
        weight = torch.exp(self.nats(self.settings.weight_margin) - h.detach()) + drop.exp()
        return (weight * h).mean()

    @torch.no_grad()
    def confidence_drop(self, images: Tensor, logits: Tensor) -> Tensor:
        """D, which the paper calls PLPD."""
        scrambled = self.predict(shuffled_tiles(images, self.settings.grid, self.generator))
        confidence, predicted = logits.softmax(1).max(1, keepdim=True)
        return (confidence - scrambled.logits.softmax(1).gather(1, predicted))[:, 0]
