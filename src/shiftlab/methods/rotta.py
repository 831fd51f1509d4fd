"""Robust test-time adaptation: Yuan et al., CVPR 2023."""

from math import exp, log
from typing import NamedTuple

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

# An image, its uncertainty u / ln C, and its place in the stream. Saved state holds bare tuples.
Memory = tuple[Tensor, float, int]


class Rival(NamedTuple):
    """An image in the memory that a newcomer may replace. Of several, the greatest is the worst."""

    badness: float
    label: int
    place: int  # among the images of its class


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
        self.held: dict[int, list[Memory]] = {}  # the memory by class, in the order of arrival
        self.offers = 0  # the images so far, by which ages are counted
        self.count("updates", 0)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        logits = self.teacher(images).logits
        p = logits.softmax(1)
        classes = p.shape[1]
        uncertainties = -(p * torch.log(p + 1e-6)).sum(1) / log(classes)
        rows = torch.stack([p.argmax(1), uncertainties], 1).tolist()  # one wait for the device
        for image, (label, uncertainty) in zip(images, rows, strict=True):
            self.offer(image, int(label), uncertainty)
            if self.offers % self.settings.update_every == 0:
                self.learn_from_memory()
        return logits

    def predict_only(self, images: Tensor) -> Tensor:
        return self.teacher(images).logits

    def freeze_into(self, twin: Network) -> None:
        twin.model.load_state_dict(self.teacher.model.state_dict())

    def offer(self, image: Tensor, label: int, uncertainty: float) -> None:
        """Put an image into the memory, if there is room for it or a rival is worse."""
        if self.make_room(label, self.badness(uncertainty, age=0)):
            memory = (image.clone(), uncertainty, self.offers)
            self.held.setdefault(label, []).append(memory)
        self.offers += 1

    def badness(self, uncertainty: float, age: int) -> float:
        """b = σ(a / N) + u / ln C."""
        return 1 / (1 + exp(-age / self.settings.memory)) + uncertainty

    def make_room(self, label: int, badness: float) -> bool:
        """Whether a newcomer gets a place. Its worst rival is dropped if that is what it takes.

        A class with less than its share of the memory takes a free place, or one from the largest
        classes. Any other class can only replace an image of its own.
        """
        capacity = self.settings.memory
        sizes = {c: len(memories) for c, memories in self.held.items()}
        below_its_share = sizes.get(label, 0) < capacity / self.network.classes
        if below_its_share and sum(sizes.values()) < capacity:
            return True
        if below_its_share:
            largest = max(sizes.values())
            worst = self.worst_rival([c for c, size in sizes.items() if size == largest])
        else:
            worst = self.worst_rival([label])
        if worst.badness > badness:
            del self.held[worst.label][worst.place]
            return True
        return False

    def worst_rival(self, labels: list[int]) -> Rival:
        rivals = []
        for label in labels:
            for place, (_, uncertainty, arrival) in enumerate(self.held[label]):
                badness = self.badness(uncertainty, age=self.offers - arrival)
                rivals.append(Rival(badness, label, place))
        return max(rivals)

    def learn_from_memory(self) -> None:
        images = []
        ages = []
        for label in sorted(self.held):
            for image, _, arrival in self.held[label]:
                images.append(image)
                ages.append(self.offers - arrival)
        x = torch.stack(images)
        timeliness = torch.sigmoid(-self.constant(ages) / self.settings.memory)

        with blended(self.teacher.model, self.settings.stats_momentum, running=True):
            t = self.teacher(x).logits
        with blended(self.model, self.settings.stats_momentum, running=True):
            z = self.predict(view(self, x, "strong")).logits
            self.update((timeliness * cross_entropy(t, z)).mean())
        self.teacher.follow(self.settings.teacher_momentum)
        self.count("updates")
