"""Continual momentum filtering: Lee and Chang, ICLR 2024."""

from shiftlab.methods.core.settings import ShareReplaced, Weight
from shiftlab.methods.roid import ROID

VIT_B_ENTRIES = 38_400  # the scales and shifts of ViT-B's norms, for which q is `process_noise`


def limited(beta: float) -> float:
    """β within its limits: it is never below 0.89, and from 0.9999 on it counts as 1."""
    if beta >= 0.9999:
        return 1.0
    return max(beta, 0.89)


class CMF(ROID):
    r"""CMF is ROID with a Kalman filter over the weights, in place of the pull to the source.

    $$h \leftarrow \alpha h + (1 - \alpha) \theta_0, \quad v \leftarrow \alpha^2 v + q, \quad
      \beta = \frac{1 - q}{v + 1 - q}, \quad h \leftarrow \beta h + (1 - \beta) \theta, \quad
      \theta \leftarrow \gamma \theta + (1 - \gamma) h$$

    $h$ are hidden weights with variance $v$. $1 - \alpha$ is `source_weight`, $1 - \gamma$ is
    `hidden_weight`, and $q$ is `process_noise`, in proportion to the number of adapted entries.
    """

    class Settings(ROID.Settings):
        hidden_weight: ShareReplaced = 0.01
        process_noise: Weight = 0.005

    title = "CMF"

    def start(self) -> None:
        super().start()
        self.h = {name: self.source[name].clone() for name in self.trained}
        self.v = 0.0
        entries = sum(value.numel() for value in self.trained.values())
        self.q = self.settings.process_noise * entries / VIT_B_ENTRIES

    def ensemble_weights(self) -> None:
        alpha = 1 - self.settings.source_weight
        self.v = alpha**2 * self.v + self.q
        beta = limited((1 - self.q) / (self.v + 1 - self.q))
        self.v *= beta
        for name, theta in self.trained.items():
            h = self.h[name]
            h.lerp_(self.source[name], 1 - alpha)
            h.lerp_(theta, 1 - beta)
            theta.lerp_(h, self.settings.hidden_weight)
