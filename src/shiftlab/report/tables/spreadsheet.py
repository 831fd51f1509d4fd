"""Tables as CSV: bare numbers, and text that no spreadsheet takes for a formula."""

import csv
import io
from collections.abc import Iterable, Sequence

from shiftlab.report.labels import column_label, row_labels
from shiftlab.report.published import reference
from shiftlab.report.tables.cells import Filled
from shiftlab.report.tables.sheet import Sheet
from shiftlab.study.study import Study

Field = str | float | None


def render(filled: Filled, sheet: Sheet) -> str:
    """Each column has its deviation beside it, an interval its two bounds, and marks are notes."""
    if not filled.columns:
        return as_csv([sheet.headings, *(line.labels for line in sheet.lines)])
    header = list(sheet.headings)
    for place, name in enumerate(sheet.columns):
        if filled.columns[place].measure == "interval":
            gain = sheet.columns[place - 1]
            header += [f"{gain} low", f"{gain} high"]
        else:
            header += [name, f"{name} std"]
    rows: list[Sequence[Field]] = [[*header, "notes"]]
    for line, (_, cells) in zip(sheet.lines, filled.rows, strict=True):
        fields: list[Field] = []
        notes = []
        for name, cell in zip(sheet.columns, cells, strict=True):
            bounds = cell.interval if cell.column.measure == "interval" else None
            fields += bounds or [cell.text or cell.mean, cell.std]
            marks = ["best" if cell.best else "", *cell.flags, cell.empty]
            if any(marks):
                notes.append(f"{name}: {', '.join(filter(None, marks))}")
        rows.append([*line.labels, *fields, "; ".join(notes)])
    return as_csv(rows)


def render_published(study: Study, filled: Filled) -> str:
    """The file has one row for each published cell."""
    table = filled.table
    names = "column model data value std published_model published_data published published_std"
    rows: list[Sequence[Field]] = [[*table.headings, *names.split(), "difference", "differs_in"]]
    for cell in filled.cells:
        if printed := cell.published:
            labels = [*row_labels(study, table, cell.row), column_label(study, table, cell.column)]
            ours = [study.bind(cell.need.model), study.target(cell.need), cell.mean, cell.std]
            model = None if printed.unmatched else reference().bind(cell.need.model)
            theirs = [model, reference().target(cell.need), printed.mean, printed.std]
            rows.append([*labels, *ours, *theirs, cell.difference, "; ".join(cell.differs)])
    return as_csv(rows)


def as_csv(rows: Iterable[Sequence[Field]]) -> str:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return file.getvalue()


def _inert(field: Field) -> Field:
    if isinstance(field, str):
        text = " ".join(field.split())
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
    return None if field is None else round(field, 4) + 0.0  # adding 0.0 turns -0.0 into 0.0
