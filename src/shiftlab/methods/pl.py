"""Pseudo-labelling: Lee, 2013."""

from torch import Tensor
from torch.nn import functional as F

from shiftlab.methods.core.method import Batch, GradientMethod


class PL(GradientMethod):
    r"""Pseudo-labelling trains on the model's own predictions, however unsure they are.

    $$L = -\frac{1}{B} \sum_i \ln p_{i, \hat y_i}, \qquad \hat y_i = \arg\max_c p_{i,c}$$
    """

    title = "PL"

    def loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(batch.logits, batch.logits.argmax(1))
