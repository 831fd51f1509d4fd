"""When a method steps: how often on a batch, on which images, and when it starts afresh."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from shiftlab.methods.core.batch import TooFewImages
from shiftlab.methods.core.settings import PACE, MethodSettings

Step = Callable[[Tensor, Tensor | None], Tensor]  # learns from images and labels, and gives logits
Predict = Callable[[Tensor], Tensor]  # gives logits, and learns nothing


@dataclass
class Pace:
    """Carries out the settings `steps`, `reset_every` and `window`."""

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
        pace_settings = {
            name: getattr(settings, name)
            for name, field in type(settings).model_fields.items()
            if PACE in field.metadata
        }
        return cls(needs_context, **pace_settings)

    def run(
        self,
        images: Tensor,
        labels: Tensor | None,
        *,
        step: Step,
        predict: Predict,
        restart: Callable[[], None],
    ) -> Tensor:
        """The logits of `images`: from the last `step`, or from `predict` if no step is due."""
        count = len(images)
        earlier_images = self.images

        if self.window:
            self.waiting += count
            size = max(self.window, self.waiting)  # a large batch stretches the window
            self.images = _latest(size, self.images, images)
            self.labels = None if labels is None else _latest(size, self.labels, labels)
            if self.waiting < self.window:
                context = self.images if self.needs_context else images
                with torch.no_grad():
                    return predict(context)[-count:]
            images = self.images
            labels = self.labels
            self.waiting = 0

        if self.taken == self.reset_every:
            restart()
            self.taken = 0

        try:
            for _ in range(self.steps):
                logits = step(images, labels)
        except TooFewImages:
            # A stream may end on a lone image, which is then predicted beside the batch before.
            if earlier_images is None and self.taken == 0:
                raise
            if earlier_images is not None:
                images = torch.cat([earlier_images, images])
            with torch.no_grad():
                return predict(images)[-count:]

        self.taken += 1
        if self.needs_context and not self.window:
            self.images = images.clone()
        return logits[-count:]


def _latest(count: int, earlier: Tensor | None, new: Tensor) -> Tensor:
    """A copy of the last `count` rows of `earlier` followed by `new`."""
    parts = [new] if earlier is None else [earlier, new]
    return torch.cat(parts)[-count:]
