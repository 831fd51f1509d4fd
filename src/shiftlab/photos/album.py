"""A folder of photographs, checked once and then read a batch at a time."""

import sys
from functools import cached_property
from pathlib import Path

import numpy as np

from shiftlab.data.classes import Classes
from shiftlab.data.folders.listing import Listing
from shiftlab.data.folders.photo_sets import darkness, each
from shiftlab.data.folders.photos import check_photo, read_photo
from shiftlab.data.images import ImageSet, Pixels
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest
from shiftlab.models.checkpoint import Classifier
from shiftlab.photos.classes import match
from shiftlab.progress import progress

_CHECKED_AT_ONCE = 256


class Album:
    """Making one refuses an unknown class or a damaged image, before the model has run."""

    def __init__(
        self,
        folder: Path,
        listing: Listing,
        classifier: Classifier,
        classes: Classes,
        resize: int | None,
    ) -> None:
        self.folder, self.paths, self.skipped = folder, listing.paths, listing.skipped
        self.classifier, self.crop = classifier, classifier.card["size"]
        self.classes = classes
        self.spelling, self.labels = match(classes, folder, listing)
        self.resize = resize or (256 if self.crop == 224 else self.crop)
        if self.resize < self.crop:
            raise ShiftlabError(
                f"--resize {resize} is below the model's {self.crop} pixels. Give at least that."
            )
        # Resizing an image that is already cropped would magnify it and smooth its noise.
        self.as_is = self._check() & (resize is None)
        self.dark = darkness(folder, self.paths)
        if self.skipped:
            print(f"{folder}: {self.left_out()}", file=sys.stderr)

    def __len__(self) -> int:
        return len(self.paths)

    def left_out(self) -> str:
        count = len(self.skipped)
        files = "1 file" if count == 1 else f"{count:,} files"
        return f"left out {files} of other formats, such as {self.skipped[0]}"

    @cached_property
    def marks(self) -> np.ndarray:
        """A checksum of each file, in ascending order."""
        digests = each(file_digest, [self.folder / path for path in self.paths])
        return np.sort([int(digest[:15], 16) for digest in digests])

    @property
    def images(self) -> ImageSet:
        """Without labels, every image has the label -1."""

        def photo(row: int) -> Pixels:
            resize = None if self.as_is[row] else self.resize
            return read_photo(self.folder / self.paths[row], resize, self.crop)

        labels = np.full(len(self), -1) if self.labels is None else self.labels
        return ImageSet(labels, self.classes.given, lambda rows: np.stack(each(photo, rows)))

    def _check(self) -> np.ndarray:
        """Decode every image. True for each that has the model's size."""

        def fits(path: str) -> bool:
            return check_photo(self.folder / path, self.resize, self.crop) == (self.crop, self.crop)

        fitting: list[bool] = []
        for start in progress(range(0, len(self), _CHECKED_AT_ONCE), "checking", quiet_for=3):
            fitting += each(fits, self.paths[start : start + _CHECKED_AT_ONCE])
        return np.array(fitting)
