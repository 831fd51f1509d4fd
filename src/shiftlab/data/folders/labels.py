"""A file of labels, matched to its images."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shiftlab.data.folders.tables import Rows, clean, read_text, readings
from shiftlab.errors import ShiftlabError

# Headings are compared without case, spaces or punctuation. The earlier name is preferred.
_PATH = ("path", "filepath", "imagepath", "filename", "file", "image", "imagename", "imageid", "id")
_LABEL = ("label", "class", "wnid", "classname", "category", "labels", "target")
_PATH_LIKE = re.compile(r"\d|\.\w+$")  # unlike a heading
_TITLES, _SAMPLE = 10, 200  # rows
_WNID = re.compile(r"n\d{8}")
_ON, _OFF = ("1", "1.0", "true"), ("0", "0.0", "false", "")  # in a one-hot table


@dataclass(frozen=True)
class Columns:
    """How to read a file of labels. A column is given by its heading, or its number from 1."""

    path: str | None = None
    label: str | None = None
    only_listed: bool = False  # leave out the images that have no row
    classes: Sequence[str] = ()  # the model's, which tell the labels' column from the others


def read_names(file: Path) -> list[str]:
    """One a line."""
    return [name for line in read_text(file).splitlines() if (name := clean(line))]


def read_labels(path: Path, images: Sequence[str], columns: Columns) -> dict[str, str]:
    """The label of each of `images`. Every row needs an image."""
    index = _Index(images)
    labels: dict[str, str] = {}
    for place, name, label in _rows(path, index, columns):
        where, matches = f"{path}, {place}", index.find(name)
        if not matches:
            raise ShiftlabError(f"{where}: there is no image '{name}'. Correct or remove the row.")
        if len(matches) > 1:
            raise ShiftlabError(
                f"{where}: '{name}' could be {matches[0]} or {matches[1]}. Give its whole path."
            )
        if not label:
            raise ShiftlabError(f"{where}: '{name}' has no label. Fill it in.")
        if (earlier := labels.setdefault(matches[0], label)) != label:
            raise ShiftlabError(
                f"{where}: '{name}' is labelled both '{earlier}' and '{label}'. Remove one row."
            )
    missing = [image for image in images if image not in labels]
    if missing and not (columns.only_listed and labels):
        raise ShiftlabError(
            f"{path} has no row for {missing[0]} ({len(missing)} of {len(images)} images have "
            "none). Add a row for each, or leave them out with --only-listed (in a study, "
            "`only_listed: true`)."
        )
    return {image: labels[image] for image in images if image in labels}


def _rows(path: Path, index: "_Index", wanted: Columns) -> Iterator[tuple[str, str, str]]:
    """Place, image and label, under whichever separator yields the two columns."""
    tables = readings(path)
    if not (wanted.path or wanted.label):
        for table in tables:
            for start, (_, cells) in enumerate(table):
                image, label = _headed(cells, _PATH), _headed(cells, _LABEL)
                if image is not None and label is not None:
                    body = [(place, row) for place, row in table[start:] if row != cells]
                    return ((at, row[image], row[label]) for at, row in _even(path, body, cells))
    for table in tables:  # the first row that names an image shows the columns
        for start, (_, cells) in enumerate(table[:_TITLES]):
            naming = [column for column, cell in enumerate(cells) if cell and index.find(cell)]
            if naming and len(cells) > 1:
                headings = table[start - 1][1] if start else []
                body = _even(path, table[start:], widest := max(cells, headings, key=len))
                image = _image_column(path, wanted, headings, body, naming, index)
                if start and _PATH_LIKE.search(headings[min(image, len(headings) - 1)]):
                    # This is no heading, but a row whose image is missing.
                    body, headings = _even(path, table[start - 1 :], widest), []
                labels = _labels(path, wanted, headings, body, image)
                return ((at, row[image], its) for (at, row), its in zip(body, labels, strict=True))
    raise ShiftlabError(
        f"{path} has no columns headed 'path' and 'label', and its first rows name none of the "
        "images. Give each row an image's path and its label."
    )


def _even(path: Path, rows: Rows, first: list[str]) -> Rows:
    """The rows, each as wide as the `first`."""
    width = len(first)
    for place, cells in rows:
        if any(cells[width:]):
            raise ShiftlabError(
                f"{path}, {place} has more than {width} columns. "
                "Put quotes around a name that holds the separator."
            )
    return [(place, [*cells, *[""] * width][:width]) for place, cells in rows]


def _image_column(
    path: Path, wanted: Columns, headings: list[str], body: Rows, naming: list[int], index: "_Index"
) -> int:
    def names_images(column: int) -> bool:  # a class number may happen to be an image's name too
        cells = [row[column] for _, row in body[:_SAMPLE]]
        return len(set(cells)) == len(cells) and all(map(index.find, cells))

    possible = naming if len(naming) == 1 else list(filter(names_images, naming))
    return _column(path, "path", wanted.path, possible, headings, len(body[0][1]))


def _labels(path: Path, wanted: Columns, headings: list[str], body: Rows, image: int) -> list[str]:
    """The cells of the labels' column, or the headings that a one-hot table marks."""
    columns = list(zip(*(row for _, row in body), strict=True))
    possible = [n for n, cells in enumerate(columns) if n != image and any(cells)]
    if wanted.label is None and len(possible) > 1:
        if all(cell.lower() in _ON + _OFF for n in possible for cell in columns[n]):
            others = [n for n in range(len(columns)) if n != image]
            names = [headings[n] if n < len(headings) else str(k) for k, n in enumerate(others)]
            return [_marked(path, at, [row[n] for n in others], names) for at, row in body]
        known = set(wanted.classes)
        classes = [n for n in possible if all(c in known or _WNID.fullmatch(c) for c in columns[n])]
        possible = classes if len(classes) == 1 else possible
    return list(columns[_column(path, "label", wanted.label, possible, headings, len(columns))])


def _marked(path: Path, place: str, cells: list[str], names: list[str]) -> str:
    marked = [name for name, cell in zip(names, cells, strict=True) if cell.lower() in _ON]
    if len(marked) != 1:
        raise ShiftlabError(
            f"{path} seems one-hot, with a column for each class, but {place} marks {len(marked)} "
            "of them. Give each image one class, or name one column with --label-column (in a "
            "study, `label_column`)."
        )
    return marked[0]


def _column(
    path: Path, role: str, given: str | None, possible: list[int], headings: list[str], width: int
) -> int:
    """The column of the paths or of the labels. Where several could be meant, the user says."""
    if given is None:
        usual = _PATH if role == "path" else _LABEL
        column = possible[0] if len(possible) == 1 else _headed(headings, usual)
    elif given.isdecimal() and given not in headings:
        column = int(given) - 1 if 0 < int(given) <= width else None
    else:
        column = _headed(headings, [_plain(given)])
    if column is None:
        fault = f"has no column '{given}'" if given else f"does not show which column is the {role}"
        raise ShiftlabError(
            f"{path} {fault}. Name one with --{role}-column (in a study, `{role}_column`). "
            f"Its columns are {', '.join(headings) or f'1 to {width}'}."
        )
    return column


def _plain(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.lower()))


def _headed(cells: list[str], names: Sequence[str]) -> int | None:
    headings = list(map(_plain, cells))
    return next((headings.index(name) for name in names if name in headings), None)


class _Index:
    """Finds an image by its path, or failing that by the end of a path, in any letter case."""

    def __init__(self, images: Sequence[str]) -> None:
        self.exact: dict[str, list[str]] = defaultdict(list)
        self.whole: dict[str, list[str]] = defaultdict(list)
        self.endings: dict[str, list[str]] = defaultdict(list)
        for image in images:
            self.exact[clean(image)].append(image)
            self.whole[clean(image).casefold()].append(image)
            for ending in _endings(image):
                self.endings[ending].append(image)
                self.endings[ending.rpartition(".")[0]].append(image)

    def find(self, name: str) -> list[str]:
        name = name.replace("\\", "/")
        endings = _endings(name)
        return (
            self.exact.get(name)
            or self.exact.get(name.removeprefix("'"))  # a spreadsheet's mark for "this is text"
            or self.whole.get(endings[0])
            or self.endings.get(endings[0])  # a bare file name, perhaps without its suffix
            or self.endings.get(endings[0].removesuffix(".0"))  # a number, as pandas may write it
            or next((self.whole[ending] for ending in endings if ending in self.whole), [])
        )


def _endings(path: str) -> list[str]:
    """a/b/c.png, b/c.png and c.png."""
    parts = clean(path).casefold().split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
