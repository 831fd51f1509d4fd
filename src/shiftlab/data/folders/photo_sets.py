"""The one reader of image folders: for ImageNet, for a study's own sets and for the commands."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from shiftlab.data.folders.labels import Columns
from shiftlab.data.folders.listing import Listing, number, scan
from shiftlab.data.folders.photos import check_photo, is_dark, read_photo
from shiftlab.data.folders.trees import content_digest
from shiftlab.data.images import ImageSet, Indices, Pixels
from shiftlab.data.provider import LocalProvider
from shiftlab.data.specs import Folder
from shiftlab.errors import ShiftlabError
from shiftlab.progress import progress

T = TypeVar("T")
_THREADS = min(16, os.cpu_count() or 1)
_AT_ONCE = 1024


@dataclass(frozen=True)
class ImageFolder:
    """Image files, decoded as they are read. The last five fields are `read_photo`'s."""

    path: Path
    listing: Listing
    resize: int | None
    crop: int
    upright: bool = False
    as_is: bool = False
    squash: bool = False

    def __len__(self) -> int:
        return len(self.listing.paths)

    def read(self, rows: Indices) -> Pixels:
        geometry = self.resize, self.crop, self.upright, self.as_is, self.squash
        photos = self.each(lambda path: read_photo(path, *geometry), rows)
        return np.array(photos, np.uint8).reshape(-1, self.crop, self.crop, 3)

    def each(self, job: Callable[[Path], T], rows: Iterable[int]) -> list[T]:
        with ThreadPoolExecutor(_THREADS) as pool:  # Pillow decodes without Python's lock
            return list(pool.map(job, [self.path / self.listing.paths[row] for row in rows]))

    def numbered(self, classes: Sequence[str] | None) -> ImageSet:
        return ImageSet(*number(self.listing.labels or [], classes), self.read)

    def check(self) -> list[str]:
        """Refuse a damaged image now, and not hours into a run. Returns any warnings."""
        rows, notes = range(len(self)), []
        for start in progress(rows[::_AT_ONCE], "checking", quiet_for=3):
            some = rows[start : start + _AT_ONCE]
            self.each(lambda path: check_photo(path, self.resize, self.crop), some)
        if np.mean(self.each(is_dark, rows[:: max(1, len(rows) // 64)])) > 0.5:
            notes.append(
                f"The 16-bit images in {self.path} use a quarter of their range or less, as 12-bit "
                "cameras write them, so they reach the model dark. Scale them as its training "
                "images were."
            )
        if skipped := self.listing.skipped:
            files = "1 file" if len(skipped) == 1 else f"{len(skipped):,} files"
            notes.append(f"{self.path}: left out {files} of other formats, such as {skipped[0]}.")
        return notes


def scan_labelled(
    folder: Path,
    labels_csv: Path | None = None,
    classes: Sequence[str] | None = None,
    columns: Columns | None = None,
) -> Listing:
    listing = scan(folder, labels_csv, classes, columns=columns)
    if listing.labels is None:
        raise ShiftlabError(
            f"The images in {folder} need labels. Put them in one folder for each class, or name "
            "a file of labels: `shiftlab stats --labels`, or in a study `train_labels` or "
            "`test_labels`."
        )
    return listing


class FolderProvider(LocalProvider[Folder]):
    def fetch(self) -> None:
        for split in self.splits:
            for note in self._images(split).check():
                print(f"Warning: {note}", file=sys.stderr)

    def digest(self, entry: str) -> str:
        if entry not in self.splits:  # a CSV file
            return super().digest(entry)
        return content_digest(self.source(entry), self.listing(entry).paths)

    def watched(self, entry: str) -> Iterable[str | Path]:
        place = self.source(entry)
        if entry not in self.splits:  # a CSV file
            return [place]
        return (f"{place}/{path}" for path in self.listing(entry).paths)

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        classes = self.spec.classes
        if classes is None and split == "test" and self.spec.train:
            classes = number(self.listing("train").labels or [])[1]
        return self._images(split, classes).numbered(classes)

    def listing(self, split: str, classes: Sequence[str] | None = None) -> Listing:
        spec, key = self.spec, f"{split}_labels"
        labels = self.source(key) if key in self.entries() else None
        columns = Columns(spec.path_column, spec.label_column, spec.only_listed, spec.classes or ())
        return scan_labelled(self.source(split), labels, classes, columns)

    def _images(self, split: str, classes: Sequence[str] | None = None) -> ImageFolder:
        spec, listing = self.spec, self.listing(split, classes)
        geometry = spec.resize, spec.crop, True, not spec.always_resize, spec.squash
        return ImageFolder(self.source(split), listing, *geometry)
