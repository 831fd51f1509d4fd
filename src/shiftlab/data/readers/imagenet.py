"""ImageNet (ILSVRC-2012), which its user supplies in any of the usual layouts."""

import csv
import io
import os
import re
import tarfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from shiftlab.data.folders.listing import Listing, scan
from shiftlab.data.folders.photo_sets import ImageFolder
from shiftlab.data.folders.trees import content_digest
from shiftlab.data.images import ImageSet
from shiftlab.data.readers.fetched import FetchedProvider, decoding
from shiftlab.data.readers.imagenet_classes import WNIDS
from shiftlab.errors import ShiftlabError

TRAIN, VAL = "ILSVRC2012_img_train.tar", "ILSVRC2012_img_val.tar"
DEVKIT = "ILSVRC2012_devkit_t12.tar.gz"
_TRUTH = "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt"
_META = "ILSVRC2012_devkit_t12/data/meta.mat"
_SOLUTION = "LOC_val_solution.csv"  # Kaggle's edition has this in place of the devkit
_SPLIT_FOLDERS = {
    "train": ("train", "ILSVRC2012_img_train", "ILSVRC/Data/CLS-LOC/train"),
    "test": ("val", "validation", "ILSVRC2012_img_val", "ILSVRC/Data/CLS-LOC/val"),
}
_VAL_IMAGE = re.compile(r"ILSVRC2012_val_\d{8}\.jpe?g", re.IGNORECASE)


def has_classes(folder: Path) -> bool:
    return any(re.fullmatch(r"n\d{8}", entry.name) and entry.is_dir() for entry in _head(folder))


def _is_flat(folder: Path) -> bool:
    return any(_VAL_IMAGE.fullmatch(entry.name) for entry in _head(folder))


def _head(folder: Path) -> list[os.DirEntry]:
    """Enough of a folder's entries to tell its layout."""
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        return list(islice(entries, 2000))


class ImageFolders(FetchedProvider):
    """A set whose entries are folders of images."""

    def images(self, entry: str) -> tuple[Path, list[str], list[str]]:
        """The entry's folder, the images' paths in it, and their names in its digest."""
        paths = scan(self.source(entry), labelled=False).paths
        return self.source(entry), paths, paths

    def digest(self, entry: str) -> str:
        return content_digest(*self.images(entry))

    def watched(self, entry: str) -> Iterator[str | Path]:
        folder, paths, _ = self.images(entry)
        return (f"{folder}/{path}" for path in paths)


class ImageNet(ImageFolders):
    FOLDERS = ("ImageNet", "ILSVRC2012")

    def needs(self) -> dict[str, list[str]]:
        return {DEVKIT: [DEVKIT]} if self.find(DEVKIT) else {}

    def lacking(self) -> list[str]:
        lacking = [TRAIN] if "train" in self.splits and not self._folder("train") else []
        if "test" in self.splits:
            val = self._folder("test")
            if not val:
                lacking.append(VAL)
            labels = any(map(self.find, (DEVKIT, _META, _SOLUTION)))
            if not labels and not (val and has_classes(val)):
                lacking.append(DEVKIT)
        return lacking

    def request(self, absent: list[str]) -> str:
        instead = {
            TRAIN: "train/<wnid>/*.JPEG",
            VAL: "val/<wnid>/*.JPEG, or val/*.JPEG",
            DEVKIT: "nothing, if val/ has one folder for each class",
        }
        return "\n".join(
            [
                "ImageNet needs a login, so shiftlab cannot download it. Register at "
                "https://image-net.org, and get these from the ILSVRC 2012 download page:",
                *(f"  {self.home / file}  (or {instead[file]})" for file in absent),
                f"If your copy is elsewhere, name its folder under datasets.{self.name}.path.",
            ]
        )

    def entries(self) -> list[str]:
        return self.splits

    def source(self, entry: str) -> Path:
        if (folder := self._folder(entry)) is None:
            raise ShiftlabError(self.request([TRAIN if entry == "train" else VAL]))
        return folder

    def images(self, entry: str) -> tuple[Path, list[str], list[str]]:
        """Files go by `<wnid>/<name>`, so every layout has the same manifest."""
        folder, listing = self._listing(entry)
        pairs = zip(listing.labels or [], listing.paths, strict=True)
        return folder, listing.paths, [f"{wnid}/{path.rpartition('/')[2]}" for wnid, path in pairs]

    def watched(self, entry: str) -> Iterator[str | Path]:
        yield from super().watched(entry)
        yield from filter(None, map(self.find, (DEVKIT, _META, _TRUTH, _SOLUTION)))

    def reads(self, split: str, corruption: str, severity: int) -> list[str]:
        return [split]

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        return ImageFolder(*self._listing(split), resize=256, crop=224).numbered(WNIDS)

    def _folder(self, split: str) -> Path | None:
        named = [top / name for top in self.folders() for name in _SPLIT_FOLDERS[split]]
        itself = [self.home] if self.splits == [split] else []
        own = self.unpacked(TRAIN if split == "train" else VAL)
        places, flat = [*named, *itself, own], split == "test"
        return next((f for f in places if has_classes(f) or (flat and _is_flat(f))), None)

    def _listing(self, split: str) -> tuple[Path, Listing]:
        if has_classes(folder := self.source(split)):
            return folder, scan(folder, classes=WNIDS)
        wnids, rows = self._validation_wnids(), []
        for path in scan(folder, labelled=False).paths:
            if (stem := Path(path).stem) not in wnids:
                raise ShiftlabError(f"{folder / path} is not a validation image. Move it away.")
            rows.append((wnids[stem], path))
        rows.sort()  # into the order of class folders
        return folder, Listing([path for _, path in rows], [wnid for wnid, _ in rows])

    def _validation_wnids(self) -> dict[str, str]:
        """The class of each validation image, by its file's stem."""
        if solution := self.find(_SOLUTION):
            with decoding(solution), solution.open(encoding="utf-8-sig", newline="") as file:
                rows = csv.DictReader(file)
                return {row["ImageId"]: row["PredictionString"].split()[0] for row in rows}
        if meta := self.find(_META):
            with decoding(meta.parent):
                return _read_devkit(meta.read_bytes(), self.get(_TRUTH).read_bytes())
        with decoding(devkit := self.get(DEVKIT)), tarfile.open(devkit) as archive:
            members = (archive.extractfile(name) for name in (_META, _TRUTH))
            return _read_devkit(*(member.read() for member in members if member))


def _read_devkit(meta: bytes, truth: bytes) -> dict[str, str]:
    """Line k of the truth holds image k's ILSVRC id, which is not its class number."""
    from scipy.io import loadmat

    synsets = loadmat(io.BytesIO(meta), squeeze_me=True)["synsets"]
    wnids = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
    return {f"ILSVRC2012_val_{k:08d}": wnids[int(id_)] for k, id_ in enumerate(truth.split(), 1)}
