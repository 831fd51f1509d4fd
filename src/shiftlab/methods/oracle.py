"""The supervised yardstick of the NHL paper's Figure S2."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from shiftlab.methods.core.hebbian import stem
from shiftlab.methods.core.method import Batch, GradientMethod
from shiftlab.methods.core.settings import Clip, Modulate, Optimizer, Rate


class Oracle(GradientMethod):
    r"""The oracle adapts NHL's layers with the **target's true labels**.

    $$L = -\frac{1}{B} \sum_i \ln p_i[y_i]$$

    The first convolution follows this gradient at `stem_lr`, in place of the Hebbian rule. As in
    NHL, a batch is predicted after its update, so the error is a training error. The oracle
    shows what good first-layer filters look like, and is no competitor of the other methods.
    """

    class Settings(GradientMethod.Settings):
        modulate: Modulate = ("stage1",)
        optimizer: Optimizer = "adam"
        lr: Rate = 5e-4
        clip: Clip = None
        stem_lr: Rate = 1e-3

    title = "Oracle"
    needs_labels = True

    def parameter_groups(self) -> list[dict[str, Any]]:
        filters = stem(self.model).weight
        return [
            {"params": [filters], "lr": self.settings.stem_lr},
            {"params": [value for value in self.modulated().values() if value is not filters]},
        ]

    def loss(self, batch: Batch) -> Tensor:
        assert batch.labels is not None
        return F.cross_entropy(batch.logits, batch.labels)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        super().step(images, labels)
        with torch.no_grad():
            return self.predict(images).logits
