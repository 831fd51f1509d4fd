"""Which column of a file of labels holds the images, and which their labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from shiftlab.data.folders.index import ImageIndex
from shiftlab.data.folders.tables import Row, Table, possible_tables
from shiftlab.errors import ShiftlabError

Role = Literal["path", "label"]

# Headings are compared without case, spaces or punctuation. The earlier name is preferred.
_USUAL_HEADINGS: dict[Role, tuple[str, ...]] = {
    "path": (
        "path",
        "filepath",
        "imagepath",
        "filename",
        "file",
        "image",
        "imagename",
        "imageid",
        "id",
    ),
    "label": ("label", "class", "wnid", "classname", "category", "labels", "target"),
}
_LIKE_A_PATH = re.compile(r"\d|\.\w+$")  # a heading has neither a digit nor a suffix
_WNID = re.compile(r"n\d{8}")
_ONE_HOT_ON = ("1", "1.0", "true")
_ONE_HOT_OFF = ("0", "0.0", "false", "")
_ROWS_SEARCHED = 10  # for the first that names an image
_ROWS_SAMPLED = 200  # to tell the column of images from one that only seems so


@dataclass(frozen=True)
class Columns:
    """How to read a file of labels. A column is given by its heading, or its number from 1."""

    path: str | None = None
    label: str | None = None
    only_listed: bool = False  # leave out the images that have no row
    classes: Sequence[str] = ()  # the model's, which tell the labels' column from the others


class LabelRow(NamedTuple):
    place: str  # in the file, for messages
    image: str  # as the file writes it
    label: str


def label_rows(file: Path, index: ImageIndex, columns: Columns) -> list[LabelRow]:
    """Read a file of labels with whichever separator yields the two columns."""
    tables = possible_tables(file)
    if not columns.path and not columns.label:
        for table in tables:
            if (rows := _by_usual_headings(file, table)) is not None:
                return rows
    for table in tables:
        if (rows := _by_contents(file, table, index, columns)) is not None:
            return rows
    raise ShiftlabError(
        f"{file} has no columns headed 'path' and 'label', and its first rows name none of the "
        "images. Give each row an image's path and its label."
    )


def _by_usual_headings(file: Path, table: Table) -> list[LabelRow] | None:
    """The rows below the first that has a usual heading for both columns, if there is one."""
    for start, (_, headings) in enumerate(table):
        image = _find_heading(headings, _USUAL_HEADINGS["path"])
        label = _find_heading(headings, _USUAL_HEADINGS["label"])
        if image is not None and label is not None:
            # The headings come again where several files were joined.
            body = [row for row in table[start:] if row.cells != headings]
            body = _padded(file, body, len(headings))
            return [LabelRow(row.place, row.cells[image], row.cells[label]) for row in body]
    return None


def _by_contents(
    file: Path, table: Table, index: ImageIndex, columns: Columns
) -> list[LabelRow] | None:
    """The rows from the first that names an image, if one near the top does."""
    start = _first_row_with_an_image(table, index)
    if start is None:
        return None
    headings = table[start - 1].cells if start > 0 else []
    width = max(len(headings), len(table[start].cells))
    sheet = _Sheet(file, headings, _padded(file, table[start:], width))
    image = sheet.image_column(columns.path, index)

    if headings:
        above_images = headings[min(image, len(headings) - 1)]
        if _LIKE_A_PATH.search(above_images):  # no heading, but a row whose image is missing
            sheet = _Sheet(file, [], _padded(file, table[start - 1 :], width))

    labels = sheet.labels(columns, image)
    return [
        LabelRow(row.place, row.cells[image], label)
        for row, label in zip(sheet.body, labels, strict=True)
    ]


def _first_row_with_an_image(table: Table, index: ImageIndex) -> int | None:
    for number, row in enumerate(table[:_ROWS_SEARCHED]):
        if len(row.cells) > 1 and _columns_with_an_image(row, index):
            return number
    return None


def _columns_with_an_image(row: Row, index: ImageIndex) -> list[int]:
    return [column for column, cell in enumerate(row.cells) if cell and index.find(cell)]


def _padded(file: Path, rows: Table, width: int) -> Table:
    """The rows, each with `width` cells. One that has something further right is refused."""
    padded = []
    for place, cells in rows:
        if any(cells[width:]):
            raise ShiftlabError(
                f"{file}, {place} has more than {width} columns. "
                "Put quotes around a name that holds the separator."
            )
        blanks = [""] * (width - len(cells))
        padded.append(Row(place, cells[:width] + blanks))
    return padded


@dataclass(frozen=True)
class _Sheet:
    """Rows of one width, below headings that may be absent or too few."""

    file: Path
    headings: list[str]
    body: Table

    @property
    def width(self) -> int:
        return len(self.body[0].cells)

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.body]

    def image_column(self, given: str | None, index: ImageIndex) -> int:
        def lists_images(column: int) -> bool:
            sample = self.cells(column)[:_ROWS_SAMPLED]
            distinct = len(set(sample)) == len(sample)
            return distinct and all(index.find(cell) for cell in sample)

        candidates = _columns_with_an_image(self.body[0], index)
        if len(candidates) > 1:  # a class number may happen to be an image's name too
            candidates = [column for column in candidates if lists_images(column)]
        return self._choose_column("path", given, candidates)

    def labels(self, columns: Columns, image_column: int) -> list[str]:
        """Each row's label: a cell of the labels' column, or the heading of a one-hot mark."""
        others = [column for column in range(self.width) if column != image_column]
        candidates = [column for column in others if any(self.cells(column))]
        if columns.label is None and len(candidates) > 1:
            if all(self._holds_marks(column) for column in candidates):
                return self._one_hot_labels(others)
            of_classes = [
                column for column in candidates if self._holds_classes(column, columns.classes)
            ]
            if len(of_classes) == 1:
                candidates = of_classes
        return self.cells(self._choose_column("label", columns.label, candidates))

    def _holds_marks(self, column: int) -> bool:
        return all(cell.lower() in _ONE_HOT_ON + _ONE_HOT_OFF for cell in self.cells(column))

    def _holds_classes(self, column: int, classes: Sequence[str]) -> bool:
        not_the_models = set(self.cells(column)) - set(classes)
        return all(_WNID.fullmatch(cell) for cell in not_the_models)

    def _one_hot_labels(self, class_columns: list[int]) -> list[str]:
        """Each row's marked class, which goes by its column's heading or else by its number."""
        names = {}
        for number, column in enumerate(class_columns):
            names[column] = self.headings[column] if column < len(self.headings) else str(number)
        labels = []
        for place, cells in self.body:
            marked = [column for column in class_columns if cells[column].lower() in _ONE_HOT_ON]
            if len(marked) != 1:
                raise ShiftlabError(
                    f"{self.file} seems one-hot, with a column for each class, but {place} marks "
                    f"{len(marked)} of them. Give each image one class, or name one column with "
                    "--label-column (in a study, `label_column`)."
                )
            labels.append(names[marked[0]])
        return labels

    def _choose_column(self, role: Role, given: str | None, candidates: list[int]) -> int:
        """The column that the user has `given`, the only candidate, or one with a usual heading."""
        if given is not None:
            column = self._column_called(given)
        elif len(candidates) == 1:
            column = candidates[0]
        else:
            column = _find_heading(self.headings, _USUAL_HEADINGS[role])
        if column is not None:
            return column
        fault = f"has no column '{given}'" if given else f"does not show which column is the {role}"
        choices = ", ".join(self.headings) or f"1 to {self.width}"
        raise ShiftlabError(
            f"{self.file} {fault}. Name one with --{role}-column (in a study, `{role}_column`). "
            f"Its columns are {choices}."
        )

    def _column_called(self, name: str) -> int | None:
        """The column with this heading, or with this number from 1."""
        if name.isdecimal() and name not in self.headings:
            return int(name) - 1 if 1 <= int(name) <= self.width else None
        return _find_heading(self.headings, [_simplified(name)])


def _find_heading(headings: list[str], names: Sequence[str]) -> int | None:
    """The column of the first of `names` that is among the headings."""
    simplified = [_simplified(heading) for heading in headings]
    for name in names:
        if name in simplified:
            return simplified.index(name)
    return None


def _simplified(heading: str) -> str:
    return "".join(character for character in heading.lower() if character.isalnum())
