"""A table as plain text in rows and columns, ready for any format."""

from collections.abc import Iterator
from dataclasses import dataclass

from shiftlab.report.findings import signed
from shiftlab.report.results import Results
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.tables.labels import column_label, heading, row_labels
from shiftlab.report.tables.legend import MARKS, caption


@dataclass(frozen=True)
class Entry:
    text: str = ""
    spread: str = ""  # what follows ±
    marks: str = ""
    bold: bool = False


@dataclass(frozen=True)
class Line:
    labels: list[str]
    entries: list[Entry]
    block: str = ""


@dataclass(frozen=True)
class Sheet:
    name: str  # the stem of its files
    title: str
    caption: str
    headings: list[str]  # of the labels
    columns: list[str]  # of the entries
    lines: list[Line]

    def sparse(self) -> Iterator[Line]:
        """The lines, with leading labels blank where they repeat the line above in its block."""
        above = None
        for line in self.lines:
            same = 0
            if above and above.block == line.block:
                while same < len(line.labels) - 1 and line.labels[same] == above.labels[same]:
                    same += 1
            yield Line([""] * same + line.labels[same:], line.entries, line.block)
            above = line


def sheet(results: Results, grid: Filled) -> Sheet:
    study, table, spreads = results.study, grid.table, has_spreads(grid)
    return Sheet(
        table.name,
        heading(table),
        caption(results, grid),
        list(table.headings),
        [column_label(study, table, column) for column in grid.columns],
        [
            Line(
                row_labels(study, table, row),
                [entry(cell, table.decimals, spreads) for cell in cells],
                row.block,
            )
            for row, cells in grid.rows
        ],
    )


def has_spreads(grid: Filled) -> bool:
    """Source's ± 0 is worth printing only beside a method that ran with several seeds."""
    return any(cell.std is not None and cell.need.method != "source" for cell in grid.cells)


def entry(cell: Cell, decimals: int, spreads: bool) -> Entry:
    if cell.mean is None:
        return Entry(cell.empty or cell.text)
    spread = f"{cell.std:.{decimals}f}" if spreads and cell.std is not None else ""
    marks = "".join(MARKS[fault] for fault in cell.faults)
    if cell.column.measure == "gain":
        return Entry(signed(cell.mean))
    return Entry(f"{cell.mean:.{decimals}f}", spread, marks, cell.best)
