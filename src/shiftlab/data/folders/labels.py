"""A file of labels, matched to its images, and a file of class names."""

from collections.abc import Sequence
from pathlib import Path

from shiftlab.data.folders.columns import Columns, label_rows
from shiftlab.data.folders.index import ImageIndex
from shiftlab.data.folders.tables import read_text
from shiftlab.data.names import clean
from shiftlab.errors import ShiftlabError


def read_names(file: Path) -> list[str]:
    """Read a file that has one name on each line. Blank lines are passed over."""
    lines = [clean(line) for line in read_text(file).splitlines()]
    return [line for line in lines if line]


def read_labels(file: Path, images: Sequence[str], columns: Columns) -> dict[str, str]:
    """The label of each of `images`, in their order. Every row needs an image."""
    index = ImageIndex(images)
    labels: dict[str, str] = {}
    for place, name, label in label_rows(file, index, columns):
        where = f"{file}, {place}"
        matches = index.find(name)
        if not matches:
            raise ShiftlabError(f"{where}: there is no image '{name}'. Correct or remove the row.")
        if len(matches) > 1:
            raise ShiftlabError(
                f"{where}: '{name}' could be {matches[0]} or {matches[1]}. Give its whole path."
            )
        if not label:
            raise ShiftlabError(f"{where}: '{name}' has no label. Fill it in.")
        (image,) = matches
        if image in labels and labels[image] != label:
            raise ShiftlabError(
                f"{where}: '{name}' is labelled both '{labels[image]}' and '{label}'. "
                "Remove one row."
            )
        labels[image] = label

    missing = [image for image in images if image not in labels]
    may_leave_out = columns.only_listed and len(labels) > 0
    if missing and not may_leave_out:
        raise ShiftlabError(
            f"{file} has no row for {missing[0]} ({len(missing)} of {len(images)} images have "
            "none). Add a row for each, or leave them out with --only-listed (in a study, "
            "`only_listed: true`)."
        )
    return {image: labels[image] for image in images if image in labels}
