"""An example with a teacher and an inner layer. Copy it to `methods/` in a study."""

from pydantic import Field
from torch import Tensor

from shiftlab import Batch, GradientMethod
from shiftlab.methods.core.layers import pooled
from shiftlab.methods.core.maths import cross_entropy


class Anchored(GradientMethod):
    r"""Learns a teacher's sharpened predictions, and keeps an inner layer's mean at the source's.

    $$L = \mathrm{CE}(t / \tau, z) + \lVert \mu^s - \mu^t \rVert$$
    """

    class Settings(GradientMethod.Settings):
        tau: float = Field(0.5, gt=0)

    needs_stats = True
    inner_layers = ("layer2",)

    def start(self) -> None:
        self.teacher = self.make_teacher()
        self.source_mean = self.constant(self.stats.layers["layer2"].mean)

    def loss(self, batch: Batch) -> Tensor:
        self.teacher.follow(0.9)
        targets = self.teacher(batch.images).logits / self.settings.tau
        mean = pooled(self.model, batch.layers["layer2"]).mean(0)
        drift = (mean - self.source_mean).norm()
        return cross_entropy(targets, batch.logits).mean() + drift
