"""Efficient anti-forgetting test-time adaptation: Niu et al., ICML 2022."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector as flat

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.method import Batch
from shiftlab.methods.core.selective import SelectiveMethod
from shiftlab.methods.core.settings import Margin, Share, Weight


def default_similarity(classes: int) -> float:
    """ε: the values in use for 10, 100 and 1,000 classes, joined and extended in step with 1/√C.

    No prediction has a cosine below 1/√C with a uniform m, so a fixed ε would stop all learning.
    """
    known = np.array([10, 100, 1000])
    multiple = np.interp(np.log(classes), np.log(known), [0.4, 0.1, 0.05] * np.sqrt(known))
    return float(multiple / np.sqrt(classes))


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
        epsilon, beta = self.settings.similarity, self.settings.fisher_weight
        self.epsilon = default_similarity(self.classes) if epsilon is None else epsilon
        self.beta = (2000.0 if self.classes > 100 else 1.0) if beta is None else beta
        self.m: Tensor | None = None
        self.anchored = bool(self.beta and self.trained)
        if self.anchored:
            if missing := [name for name in self.trained if name not in self.stats.fisher]:
                raise ShiftlabError(
                    f"The source statistics hold no Fisher information for '{missing[0]}'. They "
                    "cover normalisation layers, when computed with fisher_images above 0. "
                    "Compute them so and modulate 'norms', or set fisher_weight to 0."
                )
            self.fisher = self.constant(flat(self.stats.fisher[name] for name in self.trained))
            self.theta_0 = flat(self.source[name] for name in self.trained)

    def loss(self, batch: Batch) -> Tensor | None:
        h, p = entropy(batch.logits), batch.logits.detach().softmax(1)
        e_0 = self.nats(self.settings.margin)
        keep = self.passed("entropy", h < e_0)
        if self.m is not None:
            keep = keep & (F.cosine_similarity(p, self.m[None]) < self.epsilon)
        if not len(s := self.chosen("diversity", keep)):
            return None
        q, h = p[s].mean(0), h[s]
        self.m = q if self.m is None else 0.9 * self.m + 0.1 * q
        loss = (torch.exp(e_0 - h.detach()) * h).mean()
        if self.anchored:
            drift = flat(self.trained.values()) - self.theta_0
            loss = loss + self.beta * (self.fisher * drift.square()).sum()
        return loss
