"""A target's labels in the numbering of a model's classes."""

from dataclasses import dataclass, replace

import numpy as np

from shiftlab.data.images import ImageSet, Indices


@dataclass(frozen=True)
class Numbering:
    """A target's classes as a model numbers them."""

    classes: tuple[str, ...]  # the model's
    numbers: tuple[int, ...] | None = None  # of each of the target's classes, if they differ
    among: tuple[int, ...] | None = None  # the only classes that the model may predict

    def labels(self, own: Indices) -> Indices:
        """The model's numbers for labels in the target's `own` numbering."""
        return own if self.numbers is None else np.array(self.numbers)[own]

    def apply(self, images: ImageSet) -> ImageSet:
        labels = self.labels(images.labels)
        return replace(images, labels=labels, classes=self.classes, among=self.among)
