"""Tables as CSV: bare numbers, and text that no spreadsheet takes for a formula."""

import csv
import io
from collections.abc import Iterable, Sequence

from shiftlab.report import published
from shiftlab.report.labels import column_label, row_labels
from shiftlab.report.tables.cells import Filled
from shiftlab.report.tables.sheet import Sheet
from shiftlab.study.study import Study

Value = str | float | None


def render(grid: Filled, sheet: Sheet) -> str:
    """The table's own rows. Each column has its deviation beside it, an interval its two bounds,
    and marks go under `notes`."""
    if not grid.columns:
        return text([sheet.headings, *(line.labels for line in sheet.lines)])
    header = list(sheet.headings)
    for place, (name, column) in enumerate(zip(sheet.columns, grid.columns, strict=True)):
        gain, bounded = sheet.columns[place - 1], column.measure == "interval"
        header += [f"{gain} low", f"{gain} high"] if bounded else [name, f"{name} std"]
    rows: list[Sequence[Value]] = [[*header, "notes"]]
    for line, (_, cells) in zip(sheet.lines, grid.rows, strict=True):
        values: list[Value] = []
        notes = []
        for name, cell in zip(sheet.columns, cells, strict=True):
            bounds = cell.interval if cell.column.measure == "interval" else None
            values += bounds or [cell.text or cell.mean, cell.std]
            if marks := list(filter(None, ["best" if cell.best else "", *cell.faults, cell.empty])):
                notes.append(f"{name}: {', '.join(marks)}")
        rows.append([*line.labels, *values, "; ".join(notes)])
    return text(rows)


def render_published(study: Study, grid: Filled) -> str:
    """One row for each published cell."""
    table, paper = grid.table, published.reference()
    names = "column model data value std published_model published_data published published_std"
    rows: list[Sequence[Value]] = [[*table.headings, *names.split(), "difference", "differs_in"]]
    for cell in grid.cells:
        if printed := cell.published:
            labels = [*row_labels(study, table, cell.row), column_label(study, table, cell.column)]
            ours = [study.bind(cell.need.model), study.target(cell.need), cell.mean, cell.std]
            model = None if printed.unmatched else paper.bind(cell.need.model)
            theirs = [model, paper.target(cell.need), printed.mean, printed.std]
            rows.append([*labels, *ours, *theirs, cell.difference, "; ".join(cell.differs)])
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
