"""The command's model, and a user's folder as that model takes it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from shiftlab.data.classes import Classes, UnknownClass
from shiftlab.data.folders.labels import read_names
from shiftlab.data.folders.listing import Listing
from shiftlab.data.folders.photo_sets import ImageFolder
from shiftlab.data.images import ImageSet, Indices
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights.card import Card
from shiftlab.models.weights.pretrained import open_model
from shiftlab.photos.request import ModelOptions
from shiftlab.workers.devices import choose


@dataclass(frozen=True)
class Photos:
    """A checked folder, with its labels as numbers of the model's classes."""

    folder: ImageFolder
    classifier: Classifier
    classes: Classes
    spelling: str  # how the labels name the classes
    labels: Indices | None
    warnings: list[str]

    @property
    def images(self) -> ImageSet:
        labels = np.full(len(self.folder), -1) if self.labels is None else self.labels
        return ImageSet(labels, self.classes.given, self.folder.read)

    @property
    def assumed(self) -> str:
        """How images and labels reach the model, in one line."""
        card, folder = self.classifier.card, self.folder
        mean, std = (",".join(f"{v:.4g}" for v in card[key]) for key in ("mean", "std"))
        sides = "both sides" if folder.squash else "the short side"
        crop = f" and a centre crop of {folder.crop}" if folder.crop != folder.resize else ""
        extra = self.classes.imagenet and len(self.classes.given) > 1000
        return (
            f"Assumed: {'grey' if self.classifier.grey else 'RGB'} input of {folder.crop} px, from "
            f"{sides} at {folder.resize}{crop}; mean {mean} and std {std}; classes given as "
            f"{self.spelling}{', after a background class' if extra else ''}."
        )

    @cached_property
    def checksums(self) -> np.ndarray:
        digests = self.folder.each(file_digest, range(len(self.folder)))
        return np.sort([int(digest[:15], 16) for digest in digests])


def open_classifier(options: ModelOptions) -> Classifier:
    classifier = open_model(options.model, options.architecture, options.size, options.entry)
    given = {"mean": options.mean, "std": options.std}
    card: Card = classifier.card | {
        key: _channels(key, text) for key, text in given.items() if text
    }
    if file := options.classes:
        count = max(card["classes"], 2)  # a single logit tells two classes apart
        if len(names := read_names(file)) != count:
            raise ShiftlabError(
                f"{file} names {len(names)} classes, but the model has {count} outputs. "
                "Give one name a line for each output, in order, with no heading."
            )
        card["class_names"] = names
    if card.get("class_names"):
        card["class_names"] = list(Classes.of(card["class_names"], card["classes"]).given)
    size, resize = card["size"], options.resize
    if resize and resize < size:
        raise ShiftlabError(f"--resize {resize} is below the model's {size} pixels. Raise it.")
    usual = card.get("crop_pct") or (224 / 256 if size == 224 else 1)
    card["crop_pct"] = size / resize if resize else min(usual, 1)
    return Classifier(classifier.module.to(choose("auto")), card)


def open_photos(path: Path, listing: Listing, classifier: Classifier, resize: int | None) -> Photos:
    """An unknown class or a damaged image is refused here, before the model has run."""
    card, size = classifier.card, classifier.card["size"]
    classes = Classes.of(card.get("class_names"), card["classes"])
    spelling, labels = next(classes.spellings())[0], None
    if listing.labels is not None:
        try:
            spelling, labels = classes.match(listing.labels)
        except UnknownClass as unknown:
            raise ShiftlabError(
                f"{path / listing.paths[listing.labels.index(unknown.label)]} has the unknown "
                f"class '{unknown.label}'. {unknown.cure} --classes names the model's classes, and "
                "`adapt --unlabelled` reads subfolders that are not classes."
            ) from None
    side, squash = int(size / card["crop_pct"] + 1e-6), card.get("crop_mode") == "squash"
    folder = ImageFolder(path, listing, side, size, upright=True, as_is=not resize, squash=squash)
    return Photos(folder, classifier, classes, spelling, labels, folder.check())


def _channels(option: str, text: str) -> list[float]:
    with suppress(ValueError):
        values = [float(part) for part in text.split(",")]
        if len(values) in (1, 3) and all(0 < v <= 1 or (v, option) == (0, "mean") for v in values):
            return values * (3 // len(values))
    raise ShiftlabError(f"--{option} is '{text}'. Give one value up to 1, or three with commas.")
