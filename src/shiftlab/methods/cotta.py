"""Continual test-time adaptation: Wang et al., CVPR 2022."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor

from shiftlab.methods.core.maths import cross_entropy, symmetric_cross_entropy
from shiftlab.methods.core.method import GradientMethod
from shiftlab.methods.core.network import Network
from shiftlab.methods.core.parameters import Parameters
from shiftlab.methods.core.settings import (
    Clip,
    Modulate,
    Rate,
    Share,
    ShareKept,
    ShareReplaced,
    Views,
)
from shiftlab.methods.core.views import view


class CoTTA(GradientMethod):
    r"""CoTTA trains a student on a mean teacher, and restores random weights to the source's.

    $$L = \frac{1}{B} \sum_i \mathrm{CE}(t_i, z_i), \qquad
      \phi \leftarrow \mu \phi + (1 - \mu) \theta$$

    $t$, which is scored, are the logits of the teacher $\phi$. If the source's mean confidence is
    below `confidence`, they are averaged over `copies` views. $\mu$ is `teacher_momentum`. After a
    step, each entry of $\theta$ returns to the source with probability `restore_rate`.
    """

    class Settings(GradientMethod.Settings):
        modulate: Modulate = ("all",)
        lr: Rate = 0.01
        clip: Clip = None
        nesterov: bool = True
        teacher_momentum: ShareKept = 0.999
        restore_rate: ShareReplaced = 0.001
        confidence: Share = 0.1
        copies: PositiveInt = 32
        symmetric: bool = True
        flip: bool = True
        views: Views = "random"

    title = "CoTTA"

    def modulated(self) -> Parameters:
        """Only weights and biases: not a ViT's class token or position embedding."""
        chosen = super().modulated().items()
        return {name: v for name, v in chosen if name.rpartition(".")[2] in ("weight", "bias")}

    def parameter_groups(self) -> list[dict[str, Any]]:
        nesterov = self.settings.nesterov and self.settings.momentum > 0
        return [{**group, "nesterov": nesterov} for group in super().parameter_groups()]

    def start(self) -> None:
        self.teacher, self.anchor = self.make_teacher(), self.make_teacher()

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        z, t = self.predict(images).logits, self.targets(images)
        loss = symmetric_cross_entropy if self.settings.symmetric else cross_entropy
        self.update(loss(t, z).mean())
        self.teacher.follow(self.settings.teacher_momentum)
        if self.settings.restore_rate:
            self.restore_some()
        return t

    def predict_only(self, images: Tensor) -> Tensor:
        return self.teacher(images).logits

    def freeze_into(self, twin: Network) -> None:
        twin.model.load_state_dict(self.teacher.model.state_dict())

    def targets(self, images: Tensor) -> Tensor:
        unsure = self.anchor(images).logits.softmax(1).amax(1).mean() < self.settings.confidence
        self.tally("passed_gate", unsure)
        if not unsure:
            return self.teacher(images).logits
        views = (view(self, images, "strong", j) for j in range(self.settings.copies))
        return torch.stack([self.teacher(each).logits for each in views]).mean(0)

    @torch.no_grad()
    def restore_some(self) -> None:
        for name, theta in self.trained.items():
            chosen = torch.rand(theta.shape, generator=self.generator) < self.settings.restore_rate
            theta.copy_(self.source[name].where(chosen.to(self.device), theta))
