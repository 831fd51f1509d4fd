"""Image files as image sets, decoded as they are read."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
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
from shiftlab.files import file_digest

P = TypeVar("P")
T = TypeVar("T")
_THREADS = min(16, os.cpu_count() or 1)


def photo_set(
    folder: Path,
    listing: Listing,
    classes: Sequence[str] | None,
    resize: int | None,
    crop: int,
    upright: bool = False,
    as_is: bool = False,
) -> ImageSet:
    labels, classes = number(listing.labels or [], classes)
    paths = listing.paths

    def read(rows: Indices) -> Pixels:
        photos = each(
            lambda path: read_photo(path, resize, crop, upright, as_is),
            [folder / paths[r] for r in rows],
        )
        return np.array(photos, np.uint8).reshape(-1, crop, crop, 3)

    return ImageSet(labels, classes, read)


def scan_labelled(
    folder: Path,
    labels_csv: Path | None = None,
    classes: Sequence[str] | None = None,
    columns: Columns | None = None,
) -> Listing:
    listing = scan(folder, labels_csv, classes, columns=columns)
    if listing.labels is None:
        raise ShiftlabError(
            f"The images in {folder} have no labels. Put them in one folder for each class, "
            "or name a CSV file under 'train_labels' or 'test_labels'."
        )
    return listing


def each(job: Callable[[P], T], paths: Iterable[P]) -> list[T]:
    with ThreadPoolExecutor(_THREADS) as pool:  # Pillow decodes without Python's lock
        return list(pool.map(job, paths))


def darkness(folder: Path, paths: Sequence[str]) -> str:
    """A note, if most of a sample of the images are 16-bit ones that use few of their bits."""
    dark = each(is_dark, [folder / path for path in paths[:: max(1, len(paths) // 64)]])
    if 2 * sum(dark) <= len(dark):
        return ""
    return (
        f"The 16-bit images in {folder} use a quarter of their range or less, as 12-bit cameras "
        "write them, so they reach the model dark. Scale them as its training images were."
    )


class FolderProvider(LocalProvider[Folder]):
    def problems(self) -> list[str]:
        problems = []
        for split in self.splits:
            problems += self.missing(split, "folder")
            if self._csv(split):
                problems += self.missing(f"{split}_labels", "file")
        return problems

    def fetch(self) -> None:
        """Meet a damaged image now, and not hours into a run."""
        for split in self.splits:
            folder, paths = self.path(split), self.listing(split).paths
            for start in range(0, len(paths), 1024):
                some = [folder / path for path in paths[start : start + 1024]]
                each(lambda path: check_photo(path, self.spec.resize, self.spec.crop), some)
            if note := darkness(folder, paths):
                print(f"Warning: {note}", file=sys.stderr)

    def contents(self) -> dict[str, str]:
        digests = {}
        for split in self.splits:
            digests[split] = content_digest(self.path(split), self.listing(split).paths)
            if csv := self._csv(split):
                digests[f"{split}_labels"] = file_digest(csv)
        return digests

    def watched(self, entry: str) -> Iterable[str | Path]:
        place = self.path(entry)
        if entry not in self.splits:  # a CSV file
            return [place]
        return (f"{place}/{path}" for path in self.listing(entry).paths)

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        classes = self.spec.classes
        if classes is None and split == "test" and self.spec.train:
            classes = number(self.listing("train").labels or [])[1]
        listing = self.listing(split, classes)
        geometry = self.spec.resize, self.spec.crop
        return photo_set(
            self.path(split), listing, classes, *geometry, True, not self.spec.always_resize
        )

    def _csv(self, split: str) -> Path | None:
        return self.path(key) if getattr(self.spec, key := f"{split}_labels") else None

    def listing(self, split: str, classes: Sequence[str] | None = None) -> Listing:
        columns = Columns(self.spec.path_column, self.spec.label_column, self.spec.only_listed)
        return scan_labelled(self.path(split), self._csv(split), classes, columns)
