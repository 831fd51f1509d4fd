"""The one reader of image folders: for ImageNet, for a study's own sets and for the commands."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from shiftlab.data.folders.columns import Columns
from shiftlab.data.folders.listing import Listing, scan
from shiftlab.data.folders.photos import check_photo, is_dark, read_photo
from shiftlab.data.folders.trees import content_digest
from shiftlab.data.images import ImageSet, Indices, Pixels
from shiftlab.data.names import infer_classes, require_class_numbers
from shiftlab.data.provider import LocalProvider
from shiftlab.data.specs import Folder
from shiftlab.errors import ShiftlabError
from shiftlab.progress import progress

T = TypeVar("T")

KEPT_BYTES = 400_000_000  # of decoded pixels for one folder: some 2,600 images of 224 px
_THREADS = min(16, os.cpu_count() or 1)
_CHECKED_AT_ONCE = 1024
_SAMPLED_FOR_DARKNESS = 64


@dataclass(frozen=True)
class ImageFolder:
    """Image files, decoded as they are read. `resize` to `squash` are as in `read_photo`."""

    path: Path
    listing: Listing
    resize: int | None
    crop: int
    upright: bool = False
    as_is: bool = False
    squash: bool = False
    # The pixels that `check` has decoded, by row.
    _kept: dict[int, Pixels] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.listing.paths)

    def read(self, rows: Indices) -> Pixels:
        wanted = [int(row) for row in rows]
        decoded = self._decode([row for row in wanted if row not in self._kept])
        photos = [decoded[row] if row in decoded else self._kept[row] for row in wanted]
        return np.array(photos, np.uint8).reshape(-1, self.crop, self.crop, 3)

    def each(self, job: Callable[[Path], T], rows: Iterable[int]) -> list[T]:
        """Run `job` on the file of each row, several at a time."""
        files = [self.path / self.listing.paths[row] for row in rows]
        with ThreadPoolExecutor(_THREADS) as pool:  # Pillow decodes without Python's lock
            return list(pool.map(job, files))

    def numbered(self, classes: Sequence[str] | None) -> ImageSet:
        """The images, with their labels as places among `classes`, or among the folder's own."""
        labels = self.listing.labels or []
        if classes is None:
            classes = infer_classes(labels)
        return ImageSet(require_class_numbers(labels, classes), tuple(classes), self.read)

    def check(self, keep_bytes: int = KEPT_BYTES) -> list[str]:
        """Refuse a damaged image now, and not hours into a run. Returns any warnings.

        Only decoding an image shows that it is whole. So the first `keep_bytes` of pixels are kept
        for `read`, and those files are never decoded again.
        """
        rows_to_keep = keep_bytes // (self.crop * self.crop * 3)
        for start in progress(range(0, len(self), _CHECKED_AT_ONCE), "checking", quiet_for=3):
            rows = range(start, min(start + _CHECKED_AT_ONCE, len(self)))
            self._kept.update(self._decode([row for row in rows if row < rows_to_keep]))
            self.each(self._check_file, [row for row in rows if row >= rows_to_keep])
        return self._warnings()

    def _decode(self, rows: list[int]) -> dict[int, Pixels]:
        return dict(zip(rows, self.each(self._read_file, rows), strict=True))

    def _read_file(self, file: Path) -> Pixels:
        return read_photo(file, self.resize, self.crop, self.upright, self.as_is, self.squash)

    def _check_file(self, file: Path) -> None:
        check_photo(file, self.resize, self.crop)

    def _warnings(self) -> list[str]:
        warnings = []
        stride = max(1, len(self) // _SAMPLED_FOR_DARKNESS)
        share_dark = np.mean(self.each(is_dark, range(0, len(self), stride)))
        if share_dark > 0.5:
            warnings.append(
                f"The 16-bit images in {self.path} use a quarter of their range or less, as 12-bit "
                "cameras write them, so they reach the model dark. Scale them as its training "
                "images were."
            )
        if skipped := self.listing.skipped:
            files = "1 file" if len(skipped) == 1 else f"{len(skipped):,} files"
            warnings.append(
                f"{self.path}: left out {files} of other formats, such as {skipped[0]}."
            )
        return warnings


def scan_labelled(
    folder: Path,
    labels_csv: Path | None = None,
    classes: Sequence[str] | None = None,
    columns: Columns | None = None,
) -> Listing:
    """List a folder's images as `scan` does, and refuse them if they have no labels."""
    listing = scan(folder, labels_csv, classes, columns=columns)
    if listing.labels is None:
        raise ShiftlabError(
            f"The images in {folder} need labels. Put them in one folder for each class, or name "
            "a file of labels: `shiftlab stats --labels`, or in a study `train_labels` or "
            "`test_labels`."
        )
    return listing


class FolderProvider(LocalProvider[Folder]):
    """A user's folders. Its inputs are the folder of each split, and any file of labels."""

    def inputs(self) -> list[str]:
        names = []
        for split in self.splits:
            names.append(split)
            if self._labels_file(split):
                names.append(f"{split}_labels")
        return names

    def is_folder(self, name: str) -> bool:
        return name in self.splits

    def fetch(self) -> None:
        for split in self.splits:
            # A study's runs read from the pixel cache, so nothing is kept for them here.
            for warning in self._image_folder(split).check(keep_bytes=0):
                print(f"Warning: {warning}", file=sys.stderr)

    def digest(self, name: str) -> str:
        if self.is_folder(name):
            return content_digest(self.source(name), self.listing(name).paths)
        return super().digest(name)

    def watched_files(self, name: str) -> Iterable[str | Path]:
        source = self.source(name)
        if self.is_folder(name):
            return (f"{source}/{path}" for path in self.listing(name).paths)
        return [source]

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        classes = self.spec.classes
        if classes is None and split == "test" and self.spec.train:
            # Some classes may have no test image, and the others must keep their numbers.
            classes = self._image_folder("train").numbered(None).classes
        return self._image_folder(split, classes).numbered(classes)

    def listing(self, split: str, classes: Sequence[str] | None = None) -> Listing:
        columns = Columns(
            path=self.spec.path_column,
            label=self.spec.label_column,
            only_listed=self.spec.only_listed,
            classes=self.spec.classes or (),
        )
        return scan_labelled(self.source(split), self._labels_file(split), classes, columns)

    def _labels_file(self, split: str) -> Path | None:
        given = self.spec.train_labels if split == "train" else self.spec.test_labels
        return self.places.resolve(given) if given else None

    def _image_folder(self, split: str, classes: Sequence[str] | None = None) -> ImageFolder:
        return ImageFolder(
            self.source(split),
            self.listing(split, classes),
            resize=self.spec.resize,
            crop=self.spec.crop,
            upright=True,
            as_is=not self.spec.always_resize,
            squash=self.spec.squash,
        )
