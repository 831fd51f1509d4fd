"""An example of a method of your own. Copy it to `methods/` in a study and change the loss."""

from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from shiftlab import Batch, GradientMethod


class Confident(GradientMethod):
    r"""Pseudo-labels, but only for the images $S$ whose top probability exceeds a threshold.

    $$L = -\frac{1}{|S|} \sum_{i \in S} \ln p_i[\hat{y}_i]$$
    """

    class Settings(GradientMethod.Settings):
        threshold: float = Field(0.9, ge=0, lt=1)

    def loss(self, batch: Batch) -> Tensor | None:
        confidence, predicted = batch.logits.softmax(1).max(1)
        confident = confidence > self.settings.threshold
        self.tally("confident", confident)
        if not confident.any():
            return None
        return F.cross_entropy(batch.logits[confident], predicted[confident])
