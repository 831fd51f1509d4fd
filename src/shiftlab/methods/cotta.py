"""Continual test-time adaptation: Wang et al., CVPR 2022."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from shiftlab.methods.core.gradient import ParameterGroup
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


def is_weight_or_bias(parameter_name: str) -> bool:
    return parameter_name.split(".")[-1] in ("weight", "bias")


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
        """Only weights and biases adapt, and not a ViT's class token or position embedding."""
        parameters = super().modulated()
        return {name: value for name, value in parameters.items() if is_weight_or_bias(name)}

    def parameter_groups(self) -> list[ParameterGroup]:
        nesterov = self.settings.nesterov and self.settings.momentum > 0
        return [{**group, "nesterov": nesterov} for group in super().parameter_groups()]

    def start(self) -> None:
        self.teacher = self.make_teacher()
        self.anchor = self.make_teacher()  # stays the source

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        z = self.predict(images).logits
        t = self.targets(images)
        loss = symmetric_cross_entropy if self.settings.symmetric else cross_entropy
        self.update(loss(t, z).mean())
        self.teacher.follow(self.settings.teacher_momentum)
        if self.settings.restore_rate > 0:
            self.restore_stochastically()
        return t

    def predict_only(self, images: Tensor) -> Tensor:
        return self.teacher(images).logits

    def freeze_into(self, twin: Network) -> None:
        twin.model.load_state_dict(self.teacher.model.state_dict())

    def targets(self, images: Tensor) -> Tensor:
        """t: the teacher's logits, averaged over views if the source is unsure of the batch."""
        source_confidence = self.anchor(images).logits.softmax(1).amax(1)
        unsure = source_confidence.mean() < self.settings.confidence
        self.tally("passed_gate", unsure)
        if not unsure:
            return self.teacher(images).logits
        logits = []
        for number in range(self.settings.copies):
            augmented = view(self, images, "strong", number)
            logits.append(self.teacher(augmented).logits)
        return torch.stack(logits).mean(0)

    @torch.no_grad()
    def restore_stochastically(self) -> None:
        for name, theta in self.trained.items():
            draws = torch.rand(theta.shape, generator=self.generator)
            restored = (draws < self.settings.restore_rate).to(self.device)
            theta.copy_(torch.where(restored, self.source[name], theta))
