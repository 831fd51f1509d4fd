"""A table's caption: the account of its runs, and how to read its marks."""

from collections.abc import Iterator

from shiftlab.report.captions import Account
from shiftlab.report.results import Results
from shiftlab.report.tables.cells import NOT_MEASURED, NOT_RUN, OFF_GRID, Cell, Filled
from shiftlab.report.tables.labels import row_labels
from shiftlab.report.words import counted, listing

MARKS = {"collapsed": "†", "diverged": "‡", "inert": "§"}
_FAULTS = {"inert": "was inert: its updates changed no prediction"}
_MEASURES = {
    "error": "top-1 error in percent",
    "seconds": "seconds for one run",
    "pace": "seconds of adapting and predicting",
    "ece": "the expected calibration error (ECE) in percent, over 15 bins",
    "memory_mb": "the peak memory of a step",
    "stepped": "the share of its batches that led to an update",
    "filters": "the share of its images that passed each filter",
}
_EMPTY = {
    OFF_GRID: "this scale's grid leaves those runs out",
    NOT_RUN: "the results lack some of those runs",
    NOT_MEASURED: "those runs did not record it",
}


def caption(results: Results, grid: Filled) -> str:
    departures = Account(results, (cell.need for cell in grid.cells if cell.runs)).departures()
    parts = [
        what_ran(results, grid.cells),
        *departures,
        *_comparing(results, grid),
        legend(grid),
        grid.table.note,
    ]
    return " ".join(filter(None, parts))


def what_ran(results: Results, cells: list[Cell]) -> str:
    if not (cells := [cell for cell in cells if cell.runs]):
        return ""
    account = Account(results, (cell.need for cell in cells))
    measures = listing(filter(None, (_MEASURES.get(cell.column.measure) for cell in cells)))
    text = account.in_full(measures[0].upper() + measures[1:], {c.column.label for c in cells})
    if any(cell.column.measure in ("seconds", "pace") for cell in cells):
        text += f" Hardware: {listing(account.values('hardware'))}."
    return text


def _comparing(results: Results, grid: Filled) -> Iterator[str]:
    table = grid.table
    if table.against:
        rival = listing(row_labels(results.study, table, table.rows[n])[-1] for n in table.against)
        yield (
            f"Gain is in points over {rival}, on all of a row's streams. Its interval is paired "
            "over images, and includes the variation between seeds where there are several, or "
            "else that along each stream."
        )
    rows = [(row.block, row.choices.get("method")) for row, _ in grid.rows]
    if table.group == "own" and table.best and len(set(rows)) < len(rows):
        yield "Picking among one method's rows by these errors would tune it on test labels."


def legend(grid: Filled) -> str:
    table, sentences = grid.table, []
    if any(cell.best for cell in grid.cells):
        blocks = table.best == "column" and len({row.block for row, _ in grid.rows}) > 1
        sentences.append(f"Bold is the lowest of each {table.best}{' in its block' * blocks}.")
    sentences += marks(grid.cells)
    rows, columns = len(table.rows) - len(grid.rows), len(table.columns) - len(grid.columns)
    if not grid.rows:
        sentences.append("It is empty, because this scale's grid leaves out all of its runs.")
    elif rows or columns:
        gone = [counted(n, noun) for n, noun in [(rows, "row"), (columns, "column")] if n]
        sentences.append(f"Left out, as off this scale's grid: {listing(gone)}.")
    return " ".join(sentences)


def marks(cells: list[Cell]) -> list[str]:
    faults, gaps = {f for cell in cells for f in cell.faults}, {cell.empty for cell in cells}
    return [
        *(
            f"{MARKS[f]} A run {_FAULTS.get(f, f)}, and is kept in the mean."
            for f in MARKS
            if f in faults
        ),
        *(f"“{gap.capitalize()}”: {_EMPTY[gap]}." for gap in _EMPTY if gap in gaps),
    ]
