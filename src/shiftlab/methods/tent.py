"""Tent: Wang et al., ICLR 2021."""

from torch import Tensor

from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.method import Batch, GradientMethod


class Tent(GradientMethod):
    r"""Tent makes predictions more confident, by minimising their entropy.

    $$L = \frac{1}{B} \sum_i H(p_i), \qquad H(p) = -\sum_c p_c \ln p_c$$
    """

    title = "Tent"

    def loss(self, batch: Batch) -> Tensor:
        return entropy(batch.logits).mean()
