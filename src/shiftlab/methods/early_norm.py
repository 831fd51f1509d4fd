"""Batch statistics in the early layers alone: after Vianna et al., 2024."""

from shiftlab.methods.core.batchnorm import batch_norms, use_batch_stats
from shiftlab.methods.core.settings import Share
from shiftlab.methods.norm import Norm


class EarlyNorm(Norm):
    r"""Early NORM takes the batch's statistics in the first BatchNorm layers only.

    $$(\mu_l, \sigma_l) = (\mu_B, \sigma_B) \quad \text{for } l \le sL$$

    $L$ is the number of BatchNorm layers, and $s$ is `depth`. Early layers carry a shift and late
    ones the classes, so Early NORM does far less harm than NORM to a batch in which one class
    prevails.
    """

    class Settings(Norm.Settings):
        depth: Share = 0.5

    title = "Early NORM"

    def start(self) -> None:
        layers = batch_norms(self.model, needed_by=self.title)
        early = int(self.settings.depth * len(layers))
        for layer in layers[early:]:
            use_batch_stats(layer, False)
