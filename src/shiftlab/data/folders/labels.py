"""Labels from a CSV file as a spreadsheet saves it, or from a list, matched to their images."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shiftlab.errors import ShiftlabError

# Headings are compared without case, spaces or punctuation. The earlier name is preferred.
_PATH = ("path", "filepath", "imagepath", "filename", "file", "image", "imagename", "imageid", "id")
_LABEL = ("label", "class", "wnid", "classname", "category", "labels", "target")
_PATH_LIKE = re.compile(r"\d|\.\w+$")  # unlike a heading
_TITLES, _SAMPLE = 10, 200  # rows
Rows = list[tuple[int, list[str]]]  # each with its line number


@dataclass(frozen=True)
class Columns:
    """How to read a file of labels. A column is given by its heading, or its number from 1."""

    path: str | None = None
    label: str | None = None
    only_listed: bool = False  # leave out the images that have no row


def clean(text: str) -> str:
    """One spelling for a name: macOS stores é as two characters, and spreadsheets add spaces."""
    return unicodedata.normalize("NFC", text).strip()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ShiftlabError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        ) from None
    except OSError as error:
        raise ShiftlabError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_names(file: Path) -> list[str]:
    """One a line."""
    return [name for line in read_text(file).splitlines() if (name := clean(line))]


def read_labels(path: Path, images: Sequence[str], columns: Columns) -> dict[str, str]:
    """The label of each of `images`. Every row needs an image."""
    index = _Index(images)
    labels: dict[str, str] = {}
    for line, name, label in _rows(path, index, columns):
        where, matches = f"{path}, line {line}", index.find(name)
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


def _rows(path: Path, index: "_Index", wanted: Columns) -> Iterator[tuple[int, str, str]]:
    """Line number, image and label, under whichever separator yields the two columns."""
    text = read_text(path)
    tables = [*(_table(path, text, separator) for separator in ",;\t|"), _list(text)]
    if not (wanted.path or wanted.label):
        for table in tables:
            for start, (_, cells) in enumerate(table):
                image, label = _headed(cells, _PATH), _headed(cells, _LABEL)
                if image is not None and label is not None:
                    body = [(line, row) for line, row in table[start:] if row != cells]
                    return _columns(path, body, image, label, len(cells))
    for table in tables:  # the first row that names an image shows the columns
        for start, (_, cells) in enumerate(table[:_TITLES]):
            naming = [place for place, cell in enumerate(cells) if cell and index.find(cell)]
            if naming and len(cells) > 1:
                headings = table[start - 1][1] if start else []
                places = _choose(path, wanted, headings, naming, cells, table[start:], index)
                if start and _PATH_LIKE.search(headings[min(places[0], len(headings) - 1)]):
                    start -= 1  # no heading, but a row whose image is missing
                return _columns(path, table[start:], *places, max(len(cells), len(headings)))
    raise ShiftlabError(
        f"{path} has no columns headed 'path' and 'label', and its first rows name none of the "
        "images. Give each row an image's path and its label."
    )


def _choose(
    path: Path,
    wanted: Columns,
    headings: list[str],
    naming: list[int],
    first: list[str],
    body: Rows,
    index: "_Index",
) -> tuple[int, int]:
    """The columns of the images and of the labels. Where several could be meant, the user says."""
    known = ", ".join(headings) or f"1 to {len(first)}"

    def given(name: str | None, usual: Sequence[str], option: str, possible: list[int]) -> int:
        if name is None:
            place = possible[0] if len(possible) == 1 else _headed(headings, usual)
        elif name.isdecimal() and name not in headings:
            place = int(name) - 1 if 0 < int(name) <= len(first) else None
        else:
            place = _headed(headings, [_plain(name)])
        if place is None:
            fault = (
                f"has no column '{name}'"
                if name
                else f"has several columns that could hold the {option}"
            )
            raise ShiftlabError(
                f"{path} {fault}. Name one with --{option}-column (in a study, `{option}_column`). "
                f"Its columns are {known}."
            )
        return place

    def apart(place: int) -> bool:  # a class number may happen to be an image's name too
        cells = [row[place] for _, row in body[:_SAMPLE] if place < len(row)]
        return len(set(cells)) == len(cells) and all(map(index.find, cells))

    naming = naming if len(naming) == 1 else list(filter(apart, naming))
    image = given(wanted.path, _PATH, "path", naming)
    filled = {place for _, row in body for place, cell in enumerate(row[: len(first)]) if cell}
    return image, given(wanted.label, _LABEL, "label", sorted(filled - {image}))


def _plain(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.lower()))


def _headed(cells: list[str], names: Sequence[str]) -> int | None:
    headings = list(map(_plain, cells))
    return next((headings.index(name) for name in names if name in headings), None)


def _list(text: str) -> Rows:
    """A path, which may hold spaces, then a space and a label."""
    lines = enumerate(text.splitlines(), 1)
    return [(n, list(map(clean, line.rsplit(None, 1)))) for n, line in lines if line.strip()]


def _table(path: Path, text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [clean(cell) for cell in row]) for row in reader]
    except csv.Error as error:
        raise ShiftlabError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _columns(
    path: Path, rows: Rows, image: int, label: int, width: int
) -> Iterator[tuple[int, str, str]]:
    for line, cells in rows:
        if any(cells[width:]):
            raise ShiftlabError(
                f"{path}, line {line} has more than {width} columns. "
                "Put quotes around a name that holds the separator."
            )
        cells = cells + [""] * width
        yield line, cells[image], cells[label]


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
            or next((self.whole[ending] for ending in endings if ending in self.whole), [])
        )


def _endings(path: str) -> list[str]:
    """a/b/c.png, b/c.png and c.png."""
    parts = clean(path).casefold().split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
