"""Conservatively minimising entropy: Zhang et al., ICLR 2025."""

from math import log

from torch import Tensor
from torch.nn import functional as F

from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.method import Batch, GradientMethod
from shiftlab.methods.core.settings import Clip, Modulate, Rate


class COME(GradientMethod):
    r"""COME is Tent with one more outcome, "unsure", and no gain from scaling the logits up.

    $$L = \frac{1}{B} \sum_i H(\mathrm{softmax}([u_i, \ln C])), \qquad
      u = z \, \frac{\overline{\lVert z \rVert}}{\lVert z \rVert}$$

    The barred norm carries no gradient. So $u$ has the value of $z$, but can only turn.
    """

    class Settings(GradientMethod.Settings):
        modulate: Modulate = ("norms",)
        lr: Rate = 2.5e-4
        clip: Clip = None

    title = "COME"

    def loss(self, batch: Batch) -> Tensor:
        z = batch.logits
        u = F.normalize(z, dim=1) * z.detach().norm(dim=1, keepdim=True)
        classes = z.shape[1]
        with_unsure = F.pad(u, (0, 1), value=log(classes))
        return entropy(with_unsure).mean()
