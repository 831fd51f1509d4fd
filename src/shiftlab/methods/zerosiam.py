"""ZeroSiam: Chen et al., ICLR 2026."""

import torch
from torch import Tensor

from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.method import Batch, GradientMethod
from shiftlab.methods.core.settings import Clip, Modulate, Rate, Weight


class ZeroSiam(GradientMethod):
    r"""ZeroSiam minimises entropy through a projector, whose prediction must match the model's.

    $$L = \frac{1}{B} \sum_i H(q_i)
        + \lambda \left( \mathrm{KL}(\bar p_i \Vert q_i) + \mathrm{KL}(q_i \Vert \bar p_i) \right),
      \qquad q = \mathrm{softmax}(\mathrm{head}(W f))$$

    $W$ starts as the identity, learns at `projector_lr`, and never touches the scored logits.
    $\bar p$ carries no gradient, and $\lambda$ is `alignment_weight`.
    """

    class Settings(GradientMethod.Settings):
        modulate: Modulate = ("norms",)
        lr: Rate = 0.005
        clip: Clip = None
        projector_lr: Rate = 0.005
        alignment_weight: Weight = 1.0

    title = "ZeroSiam"

    def start(self) -> None:
        identity = torch.eye(self.head.weight.shape[1])
        self.projector = self.add_parameter(identity, lr=self.settings.projector_lr)

    def loss(self, batch: Batch) -> Tensor:
        log_p = self.apply_head(batch.features).detach().log_softmax(1)
        log_q = self.apply_head(batch.features @ self.projector.T).log_softmax(1)
        symmetric_kl = ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(1)
        return (entropy(log_q) + self.settings.alignment_weight * symmetric_kl).mean()
