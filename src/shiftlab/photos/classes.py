"""The classes of the command's model, and of the labels in a folder."""

from pathlib import Path

from shiftlab.data.classes import Classes, UnknownClass
from shiftlab.data.folders.labels import read_names
from shiftlab.data.folders.listing import Listing
from shiftlab.data.images import Indices
from shiftlab.errors import ShiftlabError
from shiftlab.models.weights.card import Card


def classes_of(card: Card, file: Path | None) -> Classes:
    """Those in `file`, or else those in the weights file. A single logit tells two apart."""
    count = max(card["classes"], 2)
    if not file:
        return Classes(tuple(card.get("class_names") or Classes.numbered(count).given))
    if len(names := read_names(file)) != count:
        raise ShiftlabError(
            f"{file} names {len(names)} classes, but the model has {count} outputs. "
            "Give one name a line for each output, in order, with no heading."
        )
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ShiftlabError(f"{file} names '{twice}' twice. Give each class its own name.")
    return Classes(tuple(names))


def match(classes: Classes, folder: Path, listing: Listing) -> tuple[str, Indices | None]:
    """The spelling that the labels use, and their class numbers."""
    if (labels := listing.labels) is None:
        return next(classes.spellings())[0], None
    try:
        return classes.match(labels)
    except UnknownClass as unknown:
        raise ShiftlabError(
            f"{folder / listing.paths[labels.index(unknown.label)]} has the unknown class "
            f"'{unknown.label}'. {unknown.cure} --classes names the model's classes, and "
            "`adapt --unlabelled` reads subfolders that are not classes."
        ) from None
