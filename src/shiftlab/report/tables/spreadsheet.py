"""Tables as CSV: bare numbers, and text that no spreadsheet takes for a formula."""

import csv
import io
from collections.abc import Iterable, Sequence

from shiftlab.report import published
from shiftlab.report.labels import column_label, row_labels
from shiftlab.report.tables.beside import Pair
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.tables.sheet import Sheet
from shiftlab.study.study import Study

Value = str | float | None


def render(grid: Filled, sheet: Sheet) -> str:
    """The table's own rows. Each column has its deviation beside it, an interval its two bounds,
    and marks go under `notes`."""
    header = list(sheet.headings)
    for place, (name, column) in enumerate(zip(sheet.columns, grid.columns, strict=True)):
        gain, bounded = sheet.columns[place - 1], column.measure == "interval"
        header += [f"{gain} low", f"{gain} high"] if bounded else [name, f"{name} std"]
    rows: list[Sequence[Value]] = [header + ["notes"] * bool(sheet.columns)]
    for line, (_, cells) in zip(sheet.lines, grid.rows, strict=True):
        values = [value for cell in cells for value in _pair(cell)]
        notes = []
        for name, cell in zip(sheet.columns, cells, strict=True):
            if said := list(filter(None, ["best" * cell.best, *cell.faults, cell.empty])):
                notes.append(f"{name}: {', '.join(said)}")
        rows.append([*line.labels, *values, *["; ".join(notes)] * bool(cells)])
    return text(rows)


def _pair(cell: Cell) -> tuple[Value, Value]:
    if cell.column.measure == "interval":
        return cell.interval or (None, None)
    return cell.text or cell.mean, cell.std


def render_pairs(study: Study, grid: Filled, pairs: list[Pair]) -> str:
    """One row for each published cell."""
    table, paper = grid.table, published.reference()
    names = "column model data value std published_model published_data published published_std"
    rows: list[Sequence[Value]] = [[*table.headings, *names.split(), "difference", "differs_in"]]
    labels = {id(row): row_labels(study, table, row) for row, _ in grid.rows}
    for pair in pairs:
        cell = pair.ours
        ours, theirs = (
            [each.bind(cell.need.model), each.target(cell.need)] for each in (study, paper)
        )
        rows.append(
            [
                *labels[id(cell.row)],
                column_label(study, table, cell.column),
                *[*ours, cell.mean, cell.std],
                *[None if pair.theirs.unmatched else theirs[0], theirs[1]],
                *[pair.theirs.mean, pair.theirs.std, pair.difference, "; ".join(pair.differs)],
            ]
        )
    return text(rows)


def text(rows: Iterable[Sequence[Value]]) -> str:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows([_field(v) for v in row] for row in rows)
    return file.getvalue()


def _field(value: Value) -> Value:
    if not isinstance(value, str):
        return None if value is None else round(value, 4) + 0.0  # adding 0.0 turns -0.0 into 0.0
    text = " ".join(value.split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
