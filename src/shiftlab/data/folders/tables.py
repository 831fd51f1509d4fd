"""A text file as rows of cells: CSV as a spreadsheet saves it, a plain list, or JSON."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from shiftlab.data.names import clean
from shiftlab.errors import ShiftlabError

_SEPARATORS = (",", ";", "\t", "|")
_JSON_RECORDS = re.compile(r'\s*(\[\s*)*\{\s*"')  # {" or [{"
_JSON_PAIRS = re.compile(r'\s*\[\s*\[\s*"')  # [["


class Row(NamedTuple):
    place: str  # in the file, for messages: such as "line 3"
    cells: list[str]


Table = list[Row]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ShiftlabError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        ) from None
    except OSError as error:
        raise ShiftlabError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def possible_tables(path: Path) -> list[Table]:
    """Read a file with each separator that it may use. Only the caller can tell which fits."""
    text = read_text(path)
    if _JSON_RECORDS.match(text) or _JSON_PAIRS.match(text):
        return [_json_table(path, text)]
    csv_tables = [_csv_table(path, text, separator) for separator in _SEPARATORS]
    return [*csv_tables, _list_table(text)]


def _csv_table(path: Path, text: str, separator: str) -> Table:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    table = []
    try:
        for raw_cells in reader:
            cells = [clean(cell) for cell in raw_cells]
            if any(cells):
                table.append(Row(f"line {reader.line_num}", cells))
    except csv.Error as error:
        raise ShiftlabError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    return table


def _list_table(text: str) -> Table:
    """Each line is a path, which may hold spaces, and then a space and a label."""
    table = []
    for number, line in enumerate(text.splitlines(), start=1):
        cells = [clean(cell) for cell in line.rsplit(maxsplit=1)]
        if cells:
            table.append(Row(f"line {number}", cells))
    return table


def _json_table(path: Path, text: str) -> Table:
    """JSON holds records or pairs, in a list or one a line, or maps each image to its label."""
    entries = _entries_in(_parse_json(path, text))
    if all(isinstance(entry, dict) for entry in entries):
        entries = _records_as_lists(entries)
    elif not all(_is_flat_list(entry) for entry in entries):
        raise ShiftlabError(
            f"{path} is JSON of a layout that shiftlab does not read. Give a list of records, each "
            "with a path and a label, or a mapping from path to label."
        )
    table = []
    for entry in entries:
        cells = ["" if value is None else clean(str(value)) for value in entry]
        table.append(Row(f"entry {json.dumps(cells, ensure_ascii=False)}", cells))
    return table


def _parse_json(path: Path, text: str) -> Any:
    """Parse one JSON value, or else one on each line."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        try:
            return [json.loads(line) for line in text.splitlines() if line.strip()]
        except json.JSONDecodeError:
            raise ShiftlabError(f"{path} is not valid JSON: {error}. Correct it.") from None


def _entries_in(document: Any) -> list[Any]:
    """A document is its list of entries, holds that under its only key, or maps paths to labels."""
    if not isinstance(document, dict):
        return document
    values = list(document.values())
    if len(values) == 1 and isinstance(values[0], list):
        return values[0]
    pairs = [[image, label] for image, label in document.items()]
    return [["path", "label"], *pairs]


def _records_as_lists(records: list[dict[str, Any]]) -> list[list[Any]]:
    """A list of every key that some record has, and then each record's values in that order."""
    keys: dict[str, None] = {}
    for record in records:
        keys |= dict.fromkeys(record)
    lists: list[list[Any]] = [list(keys)]
    for record in records:
        lists.append([record.get(key) for key in keys])
    return lists


def _is_flat_list(entry: object) -> bool:
    return isinstance(entry, list) and not any(isinstance(value, list | dict) for value in entry)
