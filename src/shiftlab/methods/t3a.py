"""T3A: Iwasawa and Matsuo, NeurIPS 2021."""

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.freezing import replace_classifier
from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.network import Network

MAX_VALUES = 2**32


class T3A(Method):
    r"""T3A leaves the network alone, and replaces its classifier by prototypes of the stream.

    $$z_c = f \cdot \frac{t_c}{\lVert t_c \rVert}, \qquad
      t_c = \sum_{v \in S_c} \frac{v}{\lVert v \rVert}$$

    $S_c$ holds the `filter_size` features of lowest entropy that the source classifier assigned
    to class $c$. The classifier's own rows are the first supports, and a batch joins before it
    is scored.
    """

    class Settings(Method.Settings):
        filter_size: PositiveInt = 100

    title = "T3A"

    def start(self) -> None:
        self.classifier = self.network.classifier(self.title)
        rows = self.classifier[0]
        slots = self.settings.filter_size + 1  # the last takes what is turned away
        if rows.numel() * slots > MAX_VALUES:
            raise ShiftlabError(
                f"T3A's supports for {len(rows)} classes would take over 16 GiB. "
                f"Lower filter_size to {MAX_VALUES // rows.numel() - 1} or less."
            )
        # An empty slot holds a zero vector of infinite entropy.
        self.supports = rows.new_zeros(len(rows), slots, rows.shape[1])
        self.entropies = rows.new_full((len(rows), slots), torch.inf)
        self.sums = torch.zeros_like(rows, dtype=torch.float64)  # t_c
        self.prototypes = torch.zeros_like(rows)
        self.absorb(rows)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        features = self.predict(images).features
        self.absorb(features)
        self.mark_stepped()
        return features @ self.prototypes.T

    def predict_only(self, images: Tensor) -> Tensor:
        return self.predict(images).features @ self.prototypes.T

    def freeze_into(self, twin: Network) -> None:
        replace_classifier(twin, self.prototypes)

    def absorb(self, features: Tensor) -> None:
        """Add supports, and update only the prototypes that they touch.

        Within a class, the best newcomer challenges the worst support, the second best the
        second worst, and so on. The winners are exactly the `filter_size` of lowest entropy.
        """
        logits = F.linear(features, *self.classifier)
        h, order = entropy(logits).sort(stable=True)
        label, vector = logits.argmax(1)[order], F.normalize(features[order], dim=1)
        size = self.settings.filter_size

        rank = (label[:, None] == label).tril(-1).sum(1)
        worst, slots = self.entropies[label, :size].sort(dim=1, descending=True, stable=True)
        rival = rank.clamp(max=size - 1)[:, None]
        wins = (rank < size) & (h < worst.gather(1, rival)[:, 0])
        slot = slots.gather(1, rival)[:, 0].where(wins, size)

        change = (vector.double() - self.supports[label, slot]).where(wins[:, None], 0)
        self.sums.index_put_((label,), change, accumulate=True)
        self.supports[label, slot], self.entropies[label, slot] = vector, h
        self.prototypes[label] = F.normalize(self.sums[label].float(), dim=1)
