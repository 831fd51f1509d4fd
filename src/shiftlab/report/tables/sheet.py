"""A table as plain text in rows and columns, ready for any format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from funcy import ldistinct

from shiftlab.papers import PAPERS
from shiftlab.report import markup, published
from shiftlab.report.absences import omissions
from shiftlab.report.labels import citation, column_label, heading, row_labels
from shiftlab.report.markup import escape, render_line
from shiftlab.report.results import Results
from shiftlab.report.setup import Setup
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.words import signed
from shiftlab.study.sweeps import trials

MARKS = {"collapsed": "†", "diverged": "‡", "inert": "§"}


class Value(NamedTuple):
    """What is printed in one cell."""

    text: str = ""
    spread: str = ""  # what follows ±
    marks: str = ""
    bold: bool = False

    def markdown(self) -> str:
        text = f"**{escape(self.text)}**" if self.bold else escape(self.text)
        spread = f"\u00a0±\u00a0{self.spread}" if self.spread else ""
        return self.marks + text + spread


@dataclass(frozen=True)
class Line:
    labels: list[str]
    values: Sequence[Value]
    block: str


class Sheet(NamedTuple):
    name: str  # the stem of its files
    title: str
    caption: str
    headings: list[str]  # of the labels
    columns: list[str]  # of the values
    lines: list[Line]
    key: str  # what its abbreviations, marks and columns mean

    def markdown(self) -> str:
        rows = [
            [*map(escape, line.labels), *map(Value.markdown, line.values)]
            for line in without_repeats(self.lines)
        ]
        sides = "l" * len(self.headings) + "r" * len(self.columns)
        return markup.table([escape(each) for each in self.headings + self.columns], sides, rows)


def without_repeats(lines: list[Line]) -> Iterator[Line]:
    """Blank the leading labels of each line where they repeat the line above in its block."""
    for above, line in zip([None, *lines], lines, strict=False):
        labels = list(line.labels)
        for place, label in enumerate(line.labels[:-1]):
            if above is None or above.block != line.block or above.labels[place] != label:
                break
            labels[place] = ""
        yield replace(line, labels=labels)


def our_sheet(results: Results, filled: Filled) -> Sheet:
    study = results.study
    table = filled.table
    setup = Setup.of(results, (cell.need for cell in filled.cells))
    has_errors = any(column.measure == "error" for column in filled.columns)
    subject = "Top-1 error (%)" if has_errors else "Cost of one run"
    spreads = filled.has_spreads
    lines = []
    for row, cells in filled.rows:
        values = [_our_value(cell, table.decimals, spreads) for cell in cells]
        lines.append(Line(row_labels(study, table, row), values, row.block))
    return Sheet(
        name=table.name,
        title=heading(table),
        caption=f"{subject} for {setup.caption}" if setup.needs else "",
        headings=list(table.headings),
        columns=[column_label(study, table, column) for column in filled.columns],
        lines=lines,
        key=_key(results, filled, setup, is_alone=True),
    )


def published_sheet(results: Results, whole: Filled) -> Sheet:
    """For each row that has a published cell: our line, the published one, and their difference."""
    study = results.study
    paper = published.reference()
    table = whole.table
    filled = whole.where(lambda cell: cell.published)
    spreads = whole.has_spreads
    has_a_match = any(cell.difference is not None for cell in filled.cells)
    lines = []
    for number, (row, cells) in enumerate(filled.rows):
        triples = [_side_by_side(cell, table.decimals, spreads) for cell in cells]
        ours, theirs, differences = zip(*triples, strict=True)
        lines.append(Line([*row_labels(study, table, row), "this run"], ours, str(number)))
        lines.append(Line([*row_labels(paper, table, row), "published"], theirs, str(number)))
        if has_a_match:
            labels = [*row_labels(paper, table, row), "difference"]
            lines.append(Line(labels, differences, str(number)))
    names = []
    for column in filled.columns:
        name = column_label(study, table, column)
        their_name = column_label(paper, table, column)
        names.append(name if name == their_name else f"{name} (published: {their_name})")
    setup = Setup.of(results, (cell.need for cell in filled.paired))
    key = render_line(
        "published_key.txt",
        table=table,
        cells=filled.paired,
        source=PAPERS[table.group].source,
        theirs=Setup(paper, setup.needs, ()),
        our_key=_key(results, whole, setup, is_alone=False),
        printed=sum(cell.table == table.name for cell in published.cells()),
    )
    title = f"{citation(table)}, beside the published numbers: {table.title}"
    caption = render_line("published_caption.txt", cells=filled.paired, setup=setup)
    headings = [*table.headings, "From"]
    return Sheet(f"{table.name}_published", title, caption, headings, names, lines, key)


def _our_value(cell: Cell, decimals: int, spreads: bool) -> Value:
    if cell.mean is None:
        return Value(cell.empty or cell.text)
    if cell.column.measure == "gain":
        return Value(signed(cell.mean))
    if cell.column.measure == "flops":
        decimals = 2
    spread = f"{cell.std:.{decimals}f}" if spreads and cell.std is not None else ""
    marks = "".join(MARKS[flag] for flag in cell.flags)
    return Value(f"{cell.mean:z.{decimals}f}".replace("-", "−"), spread, marks, cell.best)


def _side_by_side(cell: Cell, decimals: int, spreads: bool) -> tuple[Value, Value, Value]:
    """Our value, the published one, and the difference, which only a reproduction gets."""
    if not cell.published:
        return Value(), Value("unknown" if cell.records else ""), Value()
    ours = _our_value(cell, decimals, spreads)._replace(bold=False)
    spread = "" if cell.published.std is None else f"{cell.published.std:.{decimals}f}"
    theirs = Value(f"{cell.published.mean:.{decimals}f}", spread)
    difference = "no match" if cell.difference is None else signed(cell.difference, decimals)
    return ours, theirs, Value(difference)


def _key(results: Results, filled: Filled, setup: Setup, is_alone: bool) -> str:
    """The key of our cells: all of them if they stand alone, or those beside published ones."""
    cells = filled.cells if is_alone else filled.paired
    swept = {id(cell.row): cell.need for cell in cells if cell.records and cell.need.sweep}
    study = results.study
    table = filled.table
    shown = [column.choices for column in filled.columns]
    methods = [(row.block, row.choices.get("method")) for row, _ in filled.rows]
    return render_line(
        "table_key.txt",
        study=study,
        table=table,
        filled=filled,
        cells=cells,
        is_alone=is_alone,
        setup=setup,
        flags={flag for cell in cells for flag in cell.flags},
        hardware=ldistinct(record.measured.hardware for cell in cells for record in cell.records),
        swept=swept.values(),
        trials=trials,
        repeats_a_method=len(set(methods)) < len(methods),
        absent_rows=len(table.rows) - len(filled.rows),
        absent_columns=sum(not each.part and each.choices not in shown for each in table.columns),
        omissions=omissions(study, table),
    )
