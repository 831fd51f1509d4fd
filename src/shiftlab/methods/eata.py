"""Efficient anti-forgetting test-time adaptation: Niu et al., ICML 2022."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.maths import entropy, running_mean
from shiftlab.methods.core.method import Batch
from shiftlab.methods.core.selective import SelectiveMethod
from shiftlab.methods.core.settings import Margin, Share, Weight


def default_similarity(classes: int) -> float:
    """ε: the values in use for 10, 100 and 1,000 classes, joined and extended in step with 1/√C.

    No prediction has a cosine below 1/√C with a uniform m, so a fixed ε would stop all learning.
    """
    known_classes = np.array([10, 100, 1000])
    known_epsilons = np.array([0.4, 0.1, 0.05])
    known_multiples = known_epsilons * np.sqrt(known_classes)  # of 1/√C
    multiple = np.interp(np.log(classes), np.log(known_classes), known_multiples)
    return float(multiple / np.sqrt(classes))


def default_fisher_weight(classes: int) -> float:
    """β: the value in use for ImageNet, or for the CIFAR sets."""
    return 2000.0 if classes > 100 else 1.0


class EATA(SelectiveMethod):
    r"""EATA minimises the entropy of reliable, unusual predictions, and stays near the source.

    $$L = \frac{1}{|S|} \sum_{i \in S} e^{E_0 - \bar H_i} H_i
        + \beta \sum_j F_j (\theta_j - \theta_{0,j})^2, \qquad
      S = \{ i : H_i < E_0,\ \cos(p_i, m) < \epsilon \}$$

    $\bar H$ carries no gradient, $m$ is a running mean of the predictions in $S$, and $F$ is the
    Fisher information on source images. $E_0$ is `margin` $\times \ln C$, $\epsilon$ is
    `similarity` and $\beta$ is `fisher_weight`.
    """

    class Settings(SelectiveMethod.Settings):
        margin: Margin = 0.4
        similarity: Share | None = None
        fisher_weight: Weight | None = None

    title = "EATA"
    needs_stats = True

    def start(self) -> None:
        self.epsilon = self.settings.similarity
        if self.epsilon is None:
            self.epsilon = default_similarity(self.classes)
        self.beta = self.settings.fisher_weight
        if self.beta is None:
            self.beta = default_fisher_weight(self.classes)
        self.m: Tensor | None = None
        self.anchored = self.beta > 0 and len(self.trained) > 0  # whether the penalty applies
        if self.anchored:
            self.fisher = self.fisher_of_trained()
            self.theta_0 = parameters_to_vector(self.source[name] for name in self.trained)

    def loss(self, batch: Batch) -> Tensor | None:
        e_0 = self.nats(self.settings.margin)
        h = entropy(batch.logits)
        p = batch.logits.detach().softmax(1)

        keep = h < e_0
        self.tally_filter("entropy", keep)
        if self.m is not None:
            unusual = F.cosine_similarity(p, self.m[None]) < self.epsilon
            keep = keep & unusual
        selected = self.passing_rows("diversity", keep)
        if len(selected) == 0:
            return None
        self.m = running_mean(self.m, p[selected].mean(0))

        h = h[selected]
        loss = (torch.exp(e_0 - h.detach()) * h).mean()
        if self.anchored:
            theta = parameters_to_vector(self.trained.values())
            loss = loss + self.beta * (self.fisher * (theta - self.theta_0).square()).sum()
        return loss

    def fisher_of_trained(self) -> Tensor:
        """F, as one vector over the trained parameters."""
        for name in self.trained:
            if name not in self.stats.fisher:
                raise ShiftlabError(
                    f"The source statistics hold no Fisher information for '{name}'. They "
                    "cover normalisation layers, when computed with fisher_images above 0. "
                    "Compute them so and modulate 'norms', or set fisher_weight to 0."
                )
        return self.constant(parameters_to_vector(self.stats.fisher[name] for name in self.trained))
