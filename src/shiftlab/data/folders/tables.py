"""A text file as rows of cells: CSV as a spreadsheet saves it, a plain list, or JSON."""

import csv
import io
import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from shiftlab.errors import ShiftlabError

Rows = list[tuple[str, list[str]]]  # each with its place in the file, such as "line 3"
_JSON = re.compile(r'\s*(\[\s*)*\{\s*"|\s*\[\s*\[\s*"')


def clean(text: str) -> str:
    """One spelling for a name. macOS stores é as two characters, spreadsheets add spaces, and text
    from a web page has no-break ones."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ShiftlabError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        ) from None
    except OSError as error:
        raise ShiftlabError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def readings(path: Path) -> list[Rows]:
    """The file under each separator that it may use. Only the caller can tell which is meant."""
    if _JSON.match(text := read_text(path)):
        return [_json(path, text)]
    return [*(_csv(path, text, separator) for separator in ",;\t|"), _list(text)]


def _csv(path: Path, text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(f"line {reader.line_num}", [clean(cell) for cell in row]) for row in reader]
    except csv.Error as error:
        raise ShiftlabError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    return [(place, cells) for place, cells in rows if any(cells)]


def _list(text: str) -> Rows:
    """A path, which may hold spaces, then a space and a label."""
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    return [(f"line {n}", list(map(clean, line.rsplit(None, 1)))) for n, line in lines]


def _json(path: Path, text: str) -> Rows:
    """Records or pairs, in a list or one a line; or a mapping from each image to its label."""
    try:
        entries = json.loads(text)
    except json.JSONDecodeError as error:
        try:
            entries = [json.loads(line) for line in text.splitlines() if line.strip()]
        except json.JSONDecodeError:
            raise ShiftlabError(f"{path} is not valid JSON: {error}. Correct it.") from None
    if isinstance(entries, dict):
        values = list(entries.values())
        wrapped = len(values) == 1 and isinstance(values[0], list)
        entries = values[0] if wrapped else [["path", "label"], *map(list, entries.items())]
    if all(isinstance(entry, dict) for entry in entries):
        keys = list(dict.fromkeys(key for entry in entries for key in entry))
        entries = [keys, *([entry.get(key) for key in keys] for entry in entries)]
    elif not all(isinstance(entry, list) and all(map(_is_cell, entry)) for entry in entries):
        raise ShiftlabError(
            f"{path} is JSON of a layout that shiftlab does not read. Give a list of records, each "
            "with a path and a label, or a mapping from path to label."
        )
    rows = [["" if value is None else clean(str(value)) for value in entry] for entry in entries]
    return [(f"entry {json.dumps(cells, ensure_ascii=False)}", cells) for cells in rows]


def _is_cell(value: Any) -> bool:
    return not isinstance(value, list | dict)
