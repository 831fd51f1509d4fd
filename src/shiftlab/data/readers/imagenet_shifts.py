"""ImageNet-C, RobustBench's subset of it, and the natural shifts of ImageNet's classes."""

from dataclasses import dataclass
from pathlib import Path

from shiftlab.data.classes import Classes, UnknownClass
from shiftlab.data.corruptions import FAMILIES, HELD_OUT
from shiftlab.data.folders.listing import Listing, scan
from shiftlab.data.folders.photo_sets import ImageFolder, scan_labelled
from shiftlab.data.images import ImageSet
from shiftlab.data.provider import DerivedProvider
from shiftlab.data.readers.imagenet import ImageFolders, has_classes
from shiftlab.data.readers.imagenet_classes import WNIDS, robustbench_files
from shiftlab.data.specs import RobustBench
from shiftlab.errors import ShiftlabError

_ARCHIVES = FAMILIES | {"extra": HELD_OUT}
_TOPS = ("ImageNet-C", "imagenet-c")


class ImageNetC(ImageFolders):
    """Its images were cropped before they were corrupted, so every pixel is kept."""

    FOLDERS = (*_ARCHIVES, *(f"{top}/{each}" for top in _TOPS for each in ("", *_ARCHIVES)))

    def needs(self) -> dict[str, list[str]]:
        return {
            f"{family}.tar": [
                f"{corruption}/{severity}"
                for corruption in corruptions
                for severity in self.spec.severities
                if corruption in self.spec.corruptions
            ]
            for family, corruptions in _ARCHIVES.items()
            if f"{family}.tar" in self.files
        }

    def reads(self, split: str, corruption: str, severity: int) -> list[str]:
        return [f"{corruption}/{severity}"]

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        return _by_wnid(self.get(f"{corruption}/{severity}"), resize=None)


@dataclass(frozen=True)
class RobustBenchSubset(DerivedProvider[RobustBench]):
    """The images of RobustBench's list, in its order. A smaller count takes the first ones."""

    base: ImageNetC

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        folder = self.base.get(f"{corruption}/{severity}")
        paths = list(robustbench_files()[: self.spec.counts.get("test")])
        if absent := next((path for path in paths if not (folder / path).is_file()), None):
            raise ShiftlabError(f"{folder / absent} is missing. Complete the copy of ImageNet-C.")
        listing = Listing(paths, [path.partition("/")[0] for path in paths])
        return ImageFolder(folder, listing, self.spec.resize, crop=224).numbered(WNIDS)


class Sketch(ImageFolders):
    FOLDERS = ("ImageNet-Sketch", "imagenet-sketch")

    def needs(self) -> dict[str, list[str]]:
        return {file: ["sketch"] for file in self.files}

    def find(self, path: str) -> Path | None:
        """The class folders are in `sketch/`, or directly in the user's folder."""
        if path != "sketch":
            return super().find(path)
        folders = (top / name for top in self.folders() for name in ("", "sketch", "images"))
        return next(filter(has_classes, folders), None)

    def entries(self) -> list[str]:
        return ["test"]

    def source(self, entry: str) -> Path:
        return self.get("sketch")

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        return _by_wnid(self.get("sketch"), resize=224)


class NaturalShift(ImageFolders):
    """ImageNet-R, -A or -V2: the user's folder, with a subfolder for each WordNet id or number."""

    FOLDERS = ("imagenet-r", "imagenet-a", "imagenetv2-matched-frequency-format-val")

    @property
    def usual_folders(self) -> tuple[str, ...]:
        start = self.name.replace("_v", "v").replace("_", "-")
        return tuple(folder for folder in self.FOLDERS if folder.startswith(start))

    def needs(self) -> dict[str, list[str]]:
        return {"images": ["."]}

    def find(self, path: str) -> Path | None:
        """The archive's own folder comes before the one that it was unpacked in."""
        places = [*(self.home / name for name in self.usual_folders), *self.folders()]
        return next((place for place in places if place.is_dir() and any(place.iterdir())), None)

    def problems(self) -> list[str]:
        if self.find("."):
            return []
        return [
            f"'{self.name}' is not downloaded. Unpack {self.spec.label} in {self.home}, or name "
            f"its folder under datasets.{self.name}.path."
        ]

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        listing = scan_labelled(folder := self.get("."))
        try:
            numbers = Classes(WNIDS).match(listing.labels or [])[1]
        except UnknownClass as unknown:
            raise ShiftlabError(
                f"{folder / unknown.label} is no class of ImageNet. Name the folder that holds the "
                f"class folders under datasets.{self.name}.path."
            ) from None
        listing = Listing(listing.paths, [WNIDS[number] for number in numbers])
        return ImageFolder(folder, listing, resize=256, crop=224).numbered(WNIDS)


def _by_wnid(folder: Path, resize: int | None) -> ImageSet:
    if not has_classes(folder):
        raise ShiftlabError(f"{folder} has no class folders, such as n01440764. Complete the copy.")
    return ImageFolder(folder, scan(folder, classes=WNIDS), resize, crop=224).numbered(WNIDS)
