"""A user's folder as the command's model takes it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shiftlab.data.classes import Classes, UnknownClass
from shiftlab.data.folders.listing import Listing
from shiftlab.data.folders.photo_sets import ImageFolder
from shiftlab.data.images import ImageSet, Indices
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest
from shiftlab.models.checkpoint import Classifier

NO_LABEL = -1


@dataclass(frozen=True)
class Photos:
    """A checked folder, with its labels as numbers of the model's classes."""

    folder: ImageFolder
    classifier: Classifier
    classes: Classes
    spelling: str  # how the labels name the classes
    labels: Indices | None
    warnings: list[str]

    @cached_property
    def images(self) -> ImageSet:
        labels = np.full(len(self.folder), NO_LABEL) if self.labels is None else self.labels
        return ImageSet(labels, self.classes.given, self.folder.read)

    @property
    def assumptions(self) -> str:
        """How images and labels reach the model, in one line."""
        folder = self.folder
        colour = "grey" if self.classifier.grey else "RGB"
        sides = "both sides" if folder.squash else "the short side"
        geometry = f"{sides} at {folder.resize}"
        if folder.crop != folder.resize:
            geometry += f" and a centre crop of {folder.crop}"
        mean = _with_commas(self.classifier.card["mean"])
        std = _with_commas(self.classifier.card["std"])
        spelling = self.spelling
        if self.classes.imagenet and len(self.classes.given) > 1000:
            spelling += ", after a background class"
        return (
            f"Assumed: {colour} input of {folder.crop} px, from {geometry}; "
            f"mean {mean} and std {std}; classes given as {spelling}."
        )

    @cached_property
    def checksums(self) -> NDArray[np.int64]:
        """The first 60 bits of each file's SHA-256, sorted."""
        digests = self.folder.each(file_digest, range(len(self.folder)))
        return np.sort([int(digest[:15], 16) for digest in digests])


def open_photos(path: Path, listing: Listing, classifier: Classifier, resize: int | None) -> Photos:
    """An unknown class or a damaged image is refused here, before the model has run."""
    card = classifier.card
    classes = Classes.of(card.get("class_names"), card["classes"])
    if listing.labels is None:
        spelling, _ = next(classes.spellings())
        labels = None
    else:
        try:
            spelling, labels = classes.match(listing.labels)
        except UnknownClass as unknown:
            image = path / listing.paths[listing.labels.index(unknown.label)]
            raise ShiftlabError(
                f"{image} has the unknown class '{unknown.label}'. {unknown.cure} --classes names "
                "the model's classes, and `adapt --unlabelled` reads subfolders that are not "
                "classes."
            ) from None
    assert card["crop_pct"] is not None
    # Rounded down as timm does, with room for a quotient that falls just short of a whole number.
    short_side = int(card["size"] / card["crop_pct"] + 1e-6)
    folder = ImageFolder(
        path,
        listing,
        short_side,
        card["size"],
        upright=True,
        as_is=resize is None,
        squash=card.get("crop_mode") == "squash",
    )
    return Photos(folder, classifier, classes, spelling, labels, warnings=folder.check())


def _with_commas(values: list[float]) -> str:
    return ",".join(f"{value:.4g}" for value in values)
