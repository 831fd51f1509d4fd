"""Test-batch normalisation: Schneider et al., NeurIPS 2020, in the form that Tent's code uses."""

from torch import Tensor

from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.method import Method


class Norm(Method):
    r"""NORM normalises with the statistics of the current batch, and learns nothing.

    $$\hat x = \gamma \, \frac{x - \mu_B}{\sqrt{\sigma_B^2 + \epsilon}} + \beta$$

    Every BatchNorm layer ignores its stored statistics. No state passes from batch to batch.
    """

    class Settings(Method.Settings):
        batch_stats: bool = True

    title = "NORM"

    def start(self) -> None:
        batch_norms(self.model, needed_by=self.title)  # refuses a model that has none

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        if self.settings.batch_stats:
            self.mark_stepped()
        return self.predict(images).logits
