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

MAX_VALUES = 2**32  # in all the supports together: 16 GiB of float32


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
        weight, _ = self.classifier
        classes, width = weight.shape
        slots = self.settings.filter_size + 1  # a spare slot takes the features that lose
        if classes * slots * width > MAX_VALUES:
            raise ShiftlabError(
                f"T3A's supports for {classes} classes would take over 16 GiB. "
                f"Lower filter_size to {MAX_VALUES // (classes * width) - 1} or less."
            )
        # An empty slot holds a zero vector of infinite entropy.
        self.supports = weight.new_zeros(classes, slots, width)
        self.entropies = weight.new_full((classes, slots), torch.inf)
        self.sums = torch.zeros_like(weight, dtype=torch.float64)  # t_c
        self.prototypes = torch.zeros_like(weight)  # t_c / ‖t_c‖
        self.add_supports(weight)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        features = self.predict(images).features
        self.add_supports(features)
        self.mark_stepped()
        return features @ self.prototypes.T

    def predict_only(self, images: Tensor) -> Tensor:
        return self.predict(images).features @ self.prototypes.T

    def freeze_into(self, twin: Network) -> None:
        replace_classifier(twin, self.prototypes)

    def add_supports(self, features: Tensor) -> None:
        """Offer features as supports, and update only the prototypes that they touch."""
        weight, bias = self.classifier
        logits = F.linear(features, weight, bias)
        h, order = entropy(logits).sort(stable=True)
        label = logits.argmax(1)[order]
        v = F.normalize(features[order], dim=1)
        wins, slot = self.compete(label, h)

        change = v.double() - self.supports[label, slot]
        self.sums.index_put_((label,), change.where(wins[:, None], 0), accumulate=True)
        self.supports[label, slot] = v
        self.entropies[label, slot] = h
        self.prototypes[label] = F.normalize(self.sums[label].float(), dim=1)

    def compete(self, label: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        """Whether each newcomer wins a place, and its slot. They come in order of rising entropy.

        Within a class, the best newcomer challenges the worst support, the second best the
        second worst, and so on. The winners are exactly the `filter_size` of lowest entropy.
        """
        size = self.settings.filter_size
        spare_slot = size
        same_class = label[:, None] == label
        rank = same_class.tril(-1).sum(1)  # how many better newcomers the class has

        worst_first = self.entropies[label, :size].sort(dim=1, descending=True, stable=True)
        rival = rank.clamp(max=size - 1)[:, None]
        rival_h = worst_first.values.gather(1, rival)[:, 0]
        rival_slot = worst_first.indices.gather(1, rival)[:, 0]
        wins = (rank < size) & (h < rival_h)
        return wins, torch.where(wins, rival_slot, spare_slot)
