"""A clean set under generated corruptions, applied as its images are read."""

import numpy as np

from shiftlab.data.corruptions import corrupt
from shiftlab.data.images import ImageSet, Indices, Pixels
from shiftlab.data.provider import DerivedProvider
from shiftlab.data.specs import Corrupted
from shiftlab.files import value_digest


class CorruptedProvider(DerivedProvider[Corrupted]):
    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        clean = self.base.open(split, "", 0)
        # Each row has a seed of its own, so its pixels do not depend on what is read with it.
        digest = value_digest([self.spec.seed, split, corruption, severity])
        first_seed = int(digest[:15], 16)  # 60 bits, so that adding a row cannot overflow

        def read(rows: Indices) -> Pixels:
            return corrupt(
                clean.read(rows),
                corruption,
                severity,
                constants=self.spec.constants,
                seeds=first_seed + np.asarray(rows, np.int64),
                jpeg=self.spec.jpeg,
            )

        return ImageSet(clean.labels, clean.classes, read)
