"""ImageNet-C, RobustBench's subset of it, and the natural shifts of ImageNet's classes."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

from shiftlab.data.classes import Classes, UnknownClass
from shiftlab.data.corruptions.constants import FAMILIES, HELD_OUT
from shiftlab.data.folders.listing import Listing, scan
from shiftlab.data.folders.photo_sets import ImageFolder, scan_labelled
from shiftlab.data.images import ImageSet
from shiftlab.data.provider import DerivedProvider
from shiftlab.data.readers.imagenet import CROP, RESIZE, ImageFolders, has_class_folders
from shiftlab.data.readers.imagenet_classes import WNIDS, robustbench_files
from shiftlab.data.specs import RobustBench
from shiftlab.errors import ShiftlabError

_CORRUPTIONS_BY_ARCHIVE = FAMILIES | {"extra": HELD_OUT}  # each has a tar file of its name
_NATURAL_SHIFT_FOLDERS = {  # the top folder in each set's archive
    "imagenet_r": "imagenet-r",
    "imagenet_a": "imagenet-a",
    "imagenet_v2": "imagenetv2-matched-frequency-format-val",
}


class ImageNetC(ImageFolders):
    """ImageNet-C, whose inputs are the folders `<corruption>/<severity>`.

    Its images were cropped before they were corrupted, so every pixel is kept.
    """

    @property
    def usual_folders(self) -> tuple[str, ...]:
        """Each archive may have been unpacked into a folder of its name, and all into another."""
        folders = list(_CORRUPTIONS_BY_ARCHIVE)
        for top in ("ImageNet-C", "imagenet-c"):
            folders.append(top)
            folders += [f"{top}/{archive}" for archive in _CORRUPTIONS_BY_ARCHIVE]
        return tuple(folders)

    def needs(self) -> dict[str, list[str]]:
        needs = {}
        for archive, corruptions in _CORRUPTIONS_BY_ARCHIVE.items():
            file = f"{archive}.tar"
            if file in self.files:
                wanted = [each for each in corruptions if each in self.spec.corruptions]
                conditions = product(wanted, self.spec.severities)
                needs[file] = [f"{corruption}/{severity}" for corruption, severity in conditions]
        return needs

    def inputs_of(self, split: str, corruption: str, severity: int) -> list[str]:
        return [f"{corruption}/{severity}"]

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        return _open_class_folders(self.get(f"{corruption}/{severity}"), resize=None)


@dataclass(frozen=True)
class RobustBenchSubset(DerivedProvider[RobustBench]):
    """The images of RobustBench's list, in its order. A smaller count takes the first ones."""

    base: ImageNetC

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        folder = self.base.get(f"{corruption}/{severity}")
        count = self.spec.counts.get("test")
        paths = list(robustbench_files()[:count])
        wnids = []
        for path in paths:
            if not (folder / path).is_file():
                raise ShiftlabError(f"{folder / path} is missing. Complete the copy of ImageNet-C.")
            wnid, _, _ = path.partition("/")
            wnids.append(wnid)
        return ImageFolder(folder, Listing(paths, wnids), self.spec.resize, CROP).numbered(WNIDS)


class Sketch(ImageFolders):
    """ImageNet-Sketch, whose one input is its test split."""

    FOLDERS = ("ImageNet-Sketch", "imagenet-sketch")

    def needs(self) -> dict[str, list[str]]:
        return {file: ["sketch"] for file in self.files}

    def find(self, path: str) -> Path | None:
        """The class folders are in `sketch/` or `images/`, or directly in the user's folder."""
        if path != "sketch":
            return super().find(path)
        for top in self.search_folders():
            for folder in (top, top / "sketch", top / "images"):
                if has_class_folders(folder):
                    return folder
        return None

    def inputs(self) -> list[str]:
        return ["test"]

    def source(self, name: str) -> Path:
        return self.get("sketch")

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        return _open_class_folders(self.get("sketch"), resize=CROP)


class NaturalShift(ImageFolders):
    """ImageNet-R, -A or -V2: the user's folder, with a subfolder for each WordNet id or number.

    shiftlab downloads no file of these. The one input, ".", is that folder itself.
    """

    @property
    def usual_folders(self) -> tuple[str, ...]:
        return (_NATURAL_SHIFT_FOLDERS[self.name],)

    def needs(self) -> dict[str, list[str]]:
        return {"images": ["."]}

    def find(self, path: str) -> Path | None:
        """The archive's own folder comes before the one that it was unpacked in."""
        archives_own = self.home / _NATURAL_SHIFT_FOLDERS[self.name]
        for folder in (archives_own, *self.search_folders()):
            if folder.is_dir() and any(folder.iterdir()):
                return folder
        return None

    def problems(self) -> list[str]:
        if self.find("."):
            return []
        return [
            f"'{self.name}' is not downloaded. Unpack {self.spec.label} in {self.home}, or name "
            f"its folder under datasets.{self.name}.path."
        ]

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        folder = self.get(".")
        listing = scan_labelled(folder)
        try:
            numbers = Classes(WNIDS).match(listing.labels or []).numbers
        except UnknownClass as unknown:
            raise ShiftlabError(
                f"{folder / unknown.label} is no class of ImageNet. Name the folder that holds the "
                f"class folders under datasets.{self.name}.path."
            ) from None
        by_wnid = Listing(listing.paths, [WNIDS[number] for number in numbers])
        return ImageFolder(folder, by_wnid, RESIZE, CROP).numbered(WNIDS)


def _open_class_folders(folder: Path, resize: int | None) -> ImageSet:
    if not has_class_folders(folder):
        raise ShiftlabError(f"{folder} has no class folders, such as n01440764. Complete the copy.")
    return ImageFolder(folder, scan(folder, classes=WNIDS), resize, CROP).numbered(WNIDS)
