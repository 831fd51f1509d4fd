"""Labels from a CSV file as a spreadsheet saves it, matched to the images that they name."""

import csv
import io
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from shiftlab.data.folders.photos import SUFFIXES
from shiftlab.errors import ShiftlabError

# Headings are compared without case, spaces or punctuation. The earlier name is preferred.
_PATH = ("path", "filepath", "imagepath", "filename", "file", "image", "imagename", "imageid", "id")
_LABEL = ("label", "class", "wnid", "classname", "category", "labels", "target")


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


def read_labels(path: Path, images: Sequence[str]) -> list[str]:
    """The label of each of `images`. Every image needs a row, and every row an image."""
    index = _Index(images)
    labels: dict[str, str] = {}
    for line, name, label in _rows(path):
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
    if missing := [image for image in images if image not in labels]:
        raise ShiftlabError(
            f"{path} has no row for {missing[0]} ({len(missing)} of {len(images)} images have "
            "none). Add a row for each, or move those images away."
        )
    return [labels[image] for image in images]


def _rows(path: Path) -> Iterator[tuple[int, str, str]]:
    """Line number, image and label, under whichever separator yields the two headings."""
    text = read_text(path)
    tables = [_table(path, text, separator) for separator in ",;\t|"]
    for table in tables:
        for start, (_, cells) in enumerate(table):
            headings = ["".join(filter(str.isalnum, cell.lower())) for cell in cells]
            image = next((headings.index(name) for name in _PATH if name in headings), None)
            label = next((headings.index(name) for name in _LABEL if name in headings), None)
            if image is not None and label is not None:
                body = [(line, row) for line, row in table[start:] if row != cells]
                return _columns(path, body, image, label, len(cells))
    for table in tables:  # no headings: two columns, the image first
        if table and len(first := table[0][1]) == 2 and first[0].lower().endswith(SUFFIXES):
            return _columns(path, table, 0, 1, 2)
    raise ShiftlabError(f"{path} has no columns headed 'path' and 'label'. Add that header row.")


def _table(path: Path, text: str, separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [clean(cell) for cell in row]) for row in reader]
    except csv.Error as error:
        raise ShiftlabError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _columns(
    path: Path, rows: list[tuple[int, list[str]]], image: int, label: int, width: int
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
