"""The feature alignment of TTT++ (Liu et al., NeurIPS 2021), as the CFA paper runs it."""

from torch import Tensor

from shiftlab.methods.core.method import Batch, GradientMethod
from shiftlab.methods.core.settings import Weight


class TFA(GradientMethod):
    r"""TFA(-) matches the mean and covariance of the batch's raw features to the source's.

    $$L = \beta_1 \lVert m^s - m^t \rVert^2 + \beta_2 \lVert \Sigma^s - \Sigma^t \rVert_F^2$$

    $\beta_1$ is `mean_weight`, and $\beta_2$ is `covariance_weight`.
    """

    class Settings(GradientMethod.Settings):
        mean_weight: Weight = 1.0
        covariance_weight: Weight = 1.0

    title = "TFA(-)"
    needs_stats = True

    def start(self) -> None:
        self.source_mean = self.constant(self.stats.raw_moments[0])
        self.source_covariance = self.constant(self.stats.covariance)

    def loss(self, batch: Batch) -> Tensor:
        mean = batch.features.mean(0)
        centred = batch.features - mean
        covariance = centred.T @ centred / max(len(centred) - 1, 1)
        mean_gap = (self.source_mean - mean).square().sum()
        covariance_gap = (self.source_covariance - covariance).square().sum()
        settings = self.settings
        return settings.mean_weight * mean_gap + settings.covariance_weight * covariance_gap
