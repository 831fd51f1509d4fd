"""A clean set under generated corruptions, applied as its images are read."""

import numpy as np

from shiftlab.data.corruptions import corrupt
from shiftlab.data.images import ImageSet, Indices, Pixels
from shiftlab.data.provider import DerivedProvider
from shiftlab.data.specs import Corrupted
from shiftlab.files import value_digest


class CorruptedProvider(DerivedProvider[Corrupted]):
    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        clean, spec = self.base.open(split, "", 0), self.spec
        # Each row has a seed of its own, so its pixels do not depend on what is read with it.
        first = int(value_digest([spec.seed, split, corruption, severity])[:15], 16)

        def read(rows: Indices) -> Pixels:
            seeds = first + np.asarray(rows, np.int64)
            pixels = clean.read(rows)
            return corrupt(
                pixels, corruption, severity, constants=spec.constants, seeds=seeds, jpeg=spec.jpeg
            )

        return ImageSet(clean.labels, clean.classes, read)
