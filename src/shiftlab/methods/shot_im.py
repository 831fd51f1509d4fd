"""SHOT's information maximisation: Liang et al., ICML 2020."""

from torch import Tensor

from shiftlab.methods.core.maths import entropy, marginal_entropy
from shiftlab.methods.core.method import Batch, GradientMethod


class ShotIM(GradientMethod):
    r"""SHOT-IM wants each prediction confident, and the batch's predictions diverse.

    $$L = \frac{1}{B} \sum_i H(p_i) - H(\bar p), \qquad \bar p = \frac{1}{B} \sum_i p_i$$
    """

    title = "SHOT-IM"

    def loss(self, batch: Batch) -> Tensor:
        diversity = marginal_entropy(batch.logits)
        return entropy(batch.logits).mean() - diversity
