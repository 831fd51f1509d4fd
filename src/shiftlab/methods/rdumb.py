"""RDumb: Press et al., NeurIPS 2023."""

from typing import Literal

from shiftlab.methods.core.settings import Period
from shiftlab.methods.eata import EATA


class RDumb(EATA):
    r"""RDumb is EATA without its penalty, returned to the source at fixed intervals.

    $$L = \frac{1}{|S|} \sum_{i \in S} e^{E_0 - \bar H_i} H_i, \qquad
      \theta \leftarrow \theta_0 \text{ after every } T \text{ batches}$$

    $T$ is `reset_every`. On a stream of fewer batches, RDumb is the variant of EATA called ETA.
    """

    class Settings(EATA.Settings):
        fisher_weight: Literal[0] = 0
        reset_every: Period = 1000

    title = "RDumb"
    needs_stats = False

    def start(self) -> None:
        super().start()
        if self.settings.similarity is None and self.classes <= 100:
            self.epsilon = max(self.epsilon, 0.4)  # RDumb's ε on both CIFAR sets
