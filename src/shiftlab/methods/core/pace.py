"""When a method steps: how often on a batch, on which images, and when it starts afresh."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from shiftlab.methods.core.network import TooFewImages
from shiftlab.methods.core.settings import PACE, MethodSettings

Step = Callable[[Tensor, Tensor | None], Tensor]


@dataclass
class Pace:
    needs_context: bool  # whether an image's logits depend on the rest of its batch
    steps: int = 1
    reset_every: int | None = None
    window: int | None = None
    taken: int = 0  # batches or windows since the last reset
    waiting: int = 0  # the window's images that no step has seen
    images: Tensor | None = None  # the window, or else the batch before
    labels: Tensor | None = None

    @classmethod
    def of(cls, settings: MethodSettings, needs_context: bool) -> Self:
        names = [name for name, f in type(settings).model_fields.items() if PACE in f.metadata]
        return cls(needs_context, **{name: getattr(settings, name) for name in names})

    def run(
        self,
        images: Tensor,
        labels: Tensor | None,
        step: Step,
        predict: Callable[[Tensor], Tensor],
        restart: Callable[[], None],
    ) -> Tensor:
        """The logits of `images`: from the last `step`, or from `predict`, which does not learn."""
        count, earlier = len(images), self.images
        if self.window:
            self.waiting += count
            kept = max(self.window, self.waiting)
            self.images = _last(kept, earlier, images)
            self.labels = None if labels is None else _last(kept, self.labels, labels)
            if self.waiting < self.window:
                return predict(self.images if self.needs_context else images)[-count:]
            images, labels, self.waiting = self.images, self.labels, 0
        if self.taken == self.reset_every:
            restart()
            self.taken = 0
        try:
            for _ in range(self.steps):
                logits = step(images, labels)
        except TooFewImages:  # as when a stream ends on a lone image
            if earlier is None and not self.taken:
                raise
            return predict(images if earlier is None else torch.cat([earlier, images]))[-count:]
        self.taken += 1
        if self.needs_context and not self.window:
            self.images = images.clone()
        return logits[-count:]


def _last(count: int, earlier: Tensor | None, new: Tensor) -> Tensor:
    return torch.cat([new] if earlier is None else [earlier, new])[-count:]
