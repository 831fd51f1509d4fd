"""A table as plain text in rows and columns, ready for any format, and as Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shiftlab.report import setup
from shiftlab.report.labels import column_label, heading, row_labels
from shiftlab.report.markup import escape, paragraphs, table
from shiftlab.report.results import Results
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.tables.legend import MARKS, caption, key
from shiftlab.report.words import signed


@dataclass(frozen=True)
class Entry:
    text: str = ""
    spread: str = ""  # what follows ±
    marks: str = ""
    bold: bool = False

    def markdown(self) -> str:
        """No-break spaces keep a value on one line in a narrow column."""
        text = f"**{escape(self.text)}**" if self.bold else escape(self.text)
        return self.marks + text + (f"\u00a0±\u00a0{self.spread}" if self.spread else "")


@dataclass(frozen=True)
class Line:
    labels: list[str]
    entries: Sequence[Entry]
    block: str = ""


@dataclass(frozen=True)
class Sheet:
    name: str  # the stem of its files
    title: str
    caption: str
    headings: list[str]  # of the labels
    columns: list[str]  # of the entries
    lines: list[Line]
    key: str  # beneath it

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

    def markdown(self) -> str:
        rows = ([*map(escape, x.labels), *map(Entry.markdown, x.entries)] for x in self.sparse())
        sides = "l" * len(self.headings) + "r" * len(self.columns)
        return paragraphs(
            f"**{escape(self.title)}**",
            self.caption and f"{escape(self.caption)} {setup.LINK}.",
            table(list(map(escape, self.headings + self.columns)), sides, rows),
            escape(self.key),
        )


def sheet(results: Results, grid: Filled) -> Sheet:
    study, table, spreads = results.study, grid.table, grid.has_spreads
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
        key(results, grid, grid.cells),
    )


def entry(cell: Cell, decimals: int, spreads: bool) -> Entry:
    if cell.mean is None:
        return Entry(cell.empty or cell.text)
    spread = f"{cell.std:.{decimals}f}" if spreads and cell.std is not None else ""
    marks = "".join(MARKS[fault] for fault in cell.faults)
    if cell.column.measure == "gain":
        return Entry(signed(cell.mean))
    decimals = 2 if cell.column.measure == "flops" else decimals
    return Entry(f"{cell.mean:z.{decimals}f}".replace("-", "−"), spread, marks, cell.best)
