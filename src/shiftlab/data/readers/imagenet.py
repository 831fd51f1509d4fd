"""ImageNet (ILSVRC-2012), which its user supplies in any of the usual layouts."""

import csv
import io
import os
import re
import tarfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from shiftlab.data.folders.listing import Listing, scan
from shiftlab.data.folders.photo_sets import ImageFolder
from shiftlab.data.folders.trees import content_digest
from shiftlab.data.images import ImageSet
from shiftlab.data.readers.fetched import FetchedProvider, decoding
from shiftlab.data.readers.imagenet_classes import WNIDS
from shiftlab.errors import ShiftlabError

RESIZE = 256  # the short side of a photograph, before the crop
CROP = 224

_TRAIN_ARCHIVE = "ILSVRC2012_img_train.tar"
_VAL_ARCHIVE = "ILSVRC2012_img_val.tar"
_DEVKIT = "ILSVRC2012_devkit_t12.tar.gz"
_DEVKIT_TRUTH = "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt"
_DEVKIT_META = "ILSVRC2012_devkit_t12/data/meta.mat"
_KAGGLE_SOLUTION = "LOC_val_solution.csv"  # Kaggle's edition has this in place of the devkit

_ARCHIVES_BY_SPLIT = {"train": _TRAIN_ARCHIVE, "test": _VAL_ARCHIVE}
_FOLDERS_BY_SPLIT = {
    "train": ("train", "ILSVRC2012_img_train", "ILSVRC/Data/CLS-LOC/train"),
    "test": ("val", "validation", "ILSVRC2012_img_val", "ILSVRC/Data/CLS-LOC/val"),
}
_WNID = re.compile(r"n\d{8}")
_VAL_IMAGE = re.compile(r"ILSVRC2012_val_\d{8}\.jpe?g", re.IGNORECASE)


def has_class_folders(folder: Path) -> bool:
    """Whether the folder has subfolders named by WordNet ids."""
    return any(_WNID.fullmatch(entry.name) and entry.is_dir() for entry in _first_entries(folder))


def _has_validation_images(folder: Path) -> bool:
    return any(_VAL_IMAGE.fullmatch(entry.name) for entry in _first_entries(folder))


def _first_entries(folder: Path) -> list[os.DirEntry]:
    """Enough of a folder's entries to tell its layout."""
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        return list(islice(entries, 2000))


class ImageFiles(NamedTuple):
    """The images of one input."""

    folder: Path
    paths: list[str]  # within the folder
    names: list[str]  # under which they enter the input's digest


class ImageFolders(FetchedProvider):
    """A published set whose inputs are folders of images."""

    def images(self, name: str) -> ImageFiles:
        folder = self.source(name)
        paths = scan(folder, labelled=False).paths
        return ImageFiles(folder, paths, names=paths)

    def digest(self, name: str) -> str:
        files = self.images(name)
        return content_digest(files.folder, files.paths, files.names)

    def watched_files(self, name: str) -> Iterator[str | Path]:
        files = self.images(name)
        return (f"{files.folder}/{path}" for path in files.paths)


class ImageNet(ImageFolders):
    """ImageNet itself. Its inputs are its splits."""

    FOLDERS = ("ImageNet", "ILSVRC2012")

    def needs(self) -> dict[str, list[str]]:
        """Only the devkit is read as it is, and only some layouts have one. See also `lacking`."""
        return {_DEVKIT: [_DEVKIT]} if self.find(_DEVKIT) else {}

    def lacking(self) -> list[str]:
        absent_splits = [split for split in self.splits if not self._split_folder(split)]
        lacking = [_ARCHIVES_BY_SPLIT[split] for split in absent_splits]
        if "test" in self.splits and not self._has_validation_labels():
            lacking.append(_DEVKIT)
        return lacking

    def instructions(self, absent: list[str]) -> str:
        alternatives = {
            _TRAIN_ARCHIVE: "train/<wnid>/*.JPEG",
            _VAL_ARCHIVE: "val/<wnid>/*.JPEG, or val/*.JPEG",
            _DEVKIT: "nothing, if val/ has one folder for each class",
        }
        lines = [
            "ImageNet needs a login, so shiftlab cannot download it. Register at "
            "https://image-net.org, and get these from the ILSVRC 2012 download page:",
            *(f"  {self.home / file}  (or {alternatives[file]})" for file in absent),
            f"If your copy is elsewhere, name its folder under datasets.{self.name}.path.",
        ]
        return "\n".join(lines)

    def inputs(self) -> list[str]:
        return self.splits

    def inputs_of(self, split: str, corruption: str, severity: int) -> list[str]:
        return [split]

    def source(self, name: str) -> Path:
        folder = self._split_folder(name)
        if folder is None:
            raise ShiftlabError(self.instructions([_ARCHIVES_BY_SPLIT[name]]))
        return folder

    def images(self, name: str) -> ImageFiles:
        """Images are named `<wnid>/<file name>`, so that every layout has the same manifest."""
        folder = self.source(name)
        listing = self._listing(folder)
        names = []
        for wnid, path in zip(listing.labels or [], listing.paths, strict=True):
            _, _, file_name = path.rpartition("/")
            names.append(f"{wnid}/{file_name}")
        return ImageFiles(folder, listing.paths, names)

    def watched_files(self, name: str) -> Iterator[str | Path]:
        yield from super().watched_files(name)
        for file_of_labels in (_DEVKIT, _DEVKIT_META, _DEVKIT_TRUTH, _KAGGLE_SOLUTION):
            if path := self.find(file_of_labels):
                yield path

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        folder = self.source(split)
        return ImageFolder(folder, self._listing(folder), RESIZE, CROP).numbered(WNIDS)

    def _split_folder(self, split: str) -> Path | None:
        """The folder of a split's images, which for validation images may be flat."""
        for folder in self._possible_split_folders(split):
            if has_class_folders(folder) or (split == "test" and _has_validation_images(folder)):
                return folder
        return None

    def _possible_split_folders(self, split: str) -> Iterator[Path]:
        for top in self.search_folders():
            for name in _FOLDERS_BY_SPLIT[split]:
                yield top / name
        if self.splits == [split]:  # the user's path may then name the split's own folder
            yield self.home
        yield self.unpacked(_ARCHIVES_BY_SPLIT[split])

    def _has_validation_labels(self) -> bool:
        if any(self.find(file) for file in (_DEVKIT, _DEVKIT_META, _KAGGLE_SOLUTION)):
            return True
        folder = self._split_folder("test")
        return folder is not None and has_class_folders(folder)

    def _listing(self, folder: Path) -> Listing:
        """A split's images and their WordNet ids, in the order that class folders would give."""
        if has_class_folders(folder):
            return scan(folder, classes=WNIDS)
        wnids_by_stem = self._validation_wnids()
        wnids_by_path = {}
        for path in scan(folder, labelled=False).paths:
            stem = Path(path).stem
            if stem not in wnids_by_stem:
                raise ShiftlabError(f"{folder / path} is not a validation image. Move it away.")
            wnids_by_path[path] = wnids_by_stem[stem]
        paths = sorted(wnids_by_path, key=lambda path: (wnids_by_path[path], path))
        return Listing(paths, [wnids_by_path[path] for path in paths])

    def _validation_wnids(self) -> dict[str, str]:
        """The class of each validation image, by its file's stem."""
        if solution := self.find(_KAGGLE_SOLUTION):
            with decoding(solution):
                return _read_kaggle_solution(solution)
        if meta := self.find(_DEVKIT_META):
            with decoding(meta.parent):
                return _read_devkit(meta.read_bytes(), self.get(_DEVKIT_TRUTH).read_bytes())
        devkit = self.get(_DEVKIT)
        with decoding(devkit), tarfile.open(devkit) as archive:
            return _read_devkit(_member(archive, _DEVKIT_META), _member(archive, _DEVKIT_TRUTH))


def _read_kaggle_solution(path: Path) -> dict[str, str]:
    """A prediction string is a WordNet id, followed by the corners of a box."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["ImageId"]: row["PredictionString"].split()[0] for row in csv.DictReader(file)}


def _read_devkit(meta: bytes, truth: bytes) -> dict[str, str]:
    """Line k of the truth holds image k's ILSVRC id, which is not its class number."""
    from scipy.io import loadmat

    synsets = loadmat(io.BytesIO(meta), squeeze_me=True)["synsets"]
    wnids_by_id = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
    return {
        f"ILSVRC2012_val_{k:08d}": wnids_by_id[int(line)]
        for k, line in enumerate(truth.split(), start=1)
    }


def _member(archive: tarfile.TarFile, name: str) -> bytes:
    file = archive.extractfile(name)
    if file is None:
        raise ValueError(f"{name} is not a file")
    return file.read()
