"""Robust test-time adaptation: Yuan et al., CVPR 2023."""

from math import exp, log

import torch
from pydantic import PositiveInt
from torch import Tensor

from shiftlab.methods.core.batchnorm import blended
from shiftlab.methods.core.maths import cross_entropy
from shiftlab.methods.core.method import GradientMethod
from shiftlab.methods.core.network import Network
from shiftlab.methods.core.settings import (
    Clip,
    Modulate,
    Optimizer,
    ShareKept,
    ShareReplaced,
    Views,
)
from shiftlab.methods.core.views import view

Memory = tuple[Tensor, float, int]  # an image, its uncertainty u / ln C, and when it was offered


class RoTTA(GradientMethod):
    r"""RoTTA learns from a memory that is balanced over classes, and scores a mean teacher.

    $$L = \operatorname*{mean}_{i \in \text{memory}} \sigma(-a_i / N) \,
      \mathrm{CE}(t(x_i), z(\tilde x_i)), \qquad b_i = \sigma(a_i / N) + u_i / \ln C$$

    The memory holds $N$ = `memory` images of age $a$ and entropy $u$, and a newcomer replaces a
    rival of higher $b$. A step follows every `update_every` images, on strong views $\tilde x$.
    BatchNorm's statistics move only then, by `stats_momentum`.
    """

    class Settings(GradientMethod.Settings):
        batch_stats: bool = False
        modulate: Modulate = ("norms",)
        optimizer: Optimizer = "adam"
        clip: Clip = None
        memory: PositiveInt = 64
        update_every: PositiveInt = 64
        teacher_momentum: ShareKept = 0.999
        stats_momentum: ShareReplaced = 0.05
        flip: bool = True
        views: Views = "random"

    title = "RoTTA"

    def start(self) -> None:
        self.teacher = self.make_teacher()
        self.held: dict[int, list[Memory]] = {}  # by class, in the order of arrival
        self.offers = 0
        self.count("updates", 0)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        logits = self.teacher(images).logits
        p = logits.softmax(1)
        u = -(p * torch.log(p + 1e-6)).sum(1) / log(p.shape[1])
        said = torch.stack([p.argmax(1), u], 1).tolist()  # one wait for the device
        for image, (y, uncertainty) in zip(images, said, strict=True):
            if self.make_room(int(y), 0.5 + uncertainty):
                self.held.setdefault(int(y), []).append((image.clone(), uncertainty, self.offers))
            self.offers += 1
            if self.offers % self.settings.update_every == 0:
                self.learn()
        return logits

    def predict_only(self, images: Tensor) -> Tensor:
        return self.teacher(images).logits

    def freeze_into(self, twin: Network) -> None:
        twin.model.load_state_dict(self.teacher.model.state_dict())

    def make_room(self, y: int, badness: float) -> bool:
        """Whether a newcomer of class y gets a place, perhaps that of the worst of its rivals."""
        n, sizes = self.settings.memory, {label: len(m) for label, m in self.held.items()}
        short = sizes.get(y, 0) < n / self.network.classes
        if short and sum(sizes.values()) < n:
            return True
        most = max(sizes.values())
        worst, label, place = max(
            (1 / (1 + exp((born - self.offers) / n)) + u, label, place)
            for label in ([c for c, size in sizes.items() if size == most] if short else [y])
            for place, (_, u, born) in enumerate(self.held[label])
        )
        if worst > badness:
            del self.held[label][place]
        return worst > badness

    def learn(self) -> None:
        images, _, born = zip(*(m for y in sorted(self.held) for m in self.held[y]), strict=True)
        x, ages = torch.stack(images), self.constant([self.offers - each for each in born])
        with blended(self.teacher.model, self.settings.stats_momentum, running=True):
            t = self.teacher(x).logits
        with blended(self.model, self.settings.stats_momentum, running=True):
            z = self.predict(view(self, x, "strong")).logits
            self.update((torch.sigmoid(-ages / self.settings.memory) * cross_entropy(t, z)).mean())
        self.teacher.follow(self.settings.teacher_momentum)
        self.count("updates")
