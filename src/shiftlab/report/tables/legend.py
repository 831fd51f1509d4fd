"""A table's short caption, and the key beneath it."""

from collections.abc import Iterator

from shiftlab.papers.table import ABBREVIATIONS, in_words
from shiftlab.report.captions import Account
from shiftlab.report.results import Results
from shiftlab.report.setup import omissions
from shiftlab.report.tables.cells import (
    INCOMPARABLE,
    NOT_MEASURED,
    OFF_GRID,
    PENDING,
    UNLIKE_HARDWARE,
    Cell,
    Filled,
)
from shiftlab.report.words import counted, listing

MARKS = {"collapsed": "†", "diverged": "‡", "inert": "§"}
_KEY = {
    "collapsed": "† At least one run collapsed onto a few classes, and stays in the mean.",
    "diverged": "‡ At least one run gave outputs that are not finite, and stays in the mean.",
    "inert": "§ Every run predicted what Source does.",
    OFF_GRID: "“Off grid”: this scale leaves those runs out.",
    PENDING: "“Pending”: some of those runs are not computed yet, or only by other code.",
    NOT_MEASURED: "“Not measured”: those runs did not record it.",
    INCOMPARABLE: "“Not comparable”: a prior correction scales the logits, and so the confidence.",
    UNLIKE_HARDWARE: (
        "“Unlike hardware”: times are shown only if each run had one kind of device to itself."
    ),
    "ece": "ECE is the expected calibration error in percent, over 15 bins.",
    "memory_mb": "Memory is the peak of a step.",
    "filters": "Filters give the share of images that passed.",
    "gain": "Gain is in points. Its interval is paired over images, and covers any seeds.",
    "clean_error": "Clean error is that of a frozen copy after each shift.",
    "forgetting": "Forgetting is its excess over Source's, in points.",
    "flops": "Passes and GFLOPs are for one image.",
}
_CORRUPTIONS = {short: in_words(name) for name, short in ABBREVIATIONS.items()}


def subject(results: Results, grid: Filled) -> str:
    """What is shown, and on what."""
    if not grid.columns:
        return ""
    measures = {column.measure for column in grid.columns}
    shown = "Top-1 error (%)" if "error" in measures else "Cost of one run"
    return f"{shown} for {Account(results, (cell.need for cell in grid.cells)).briefly()}"


def caption(results: Results, grid: Filled) -> str:
    """That, and how to read it."""
    said = [subject(results, grid)]
    if grid.has_spreads:
        said.append("± is the deviation over seeds.")
    if any(cell.best for cell in grid.cells):
        blocks = grid.table.best == "column" and len({row.block for row, _ in grid.rows}) > 1
        said.append(f"Bold is the lowest of its {grid.table.best}{' and block' if blocks else ''}.")
    return " ".join(said)


def key(results: Results, grid: Filled, cells: list[Cell]) -> str:
    """What the abbreviations, marks and columns among `cells` mean."""
    account = Account(results, (cell.need for cell in cells))
    said = [abbreviations(cells)]
    topics = {x for cell in cells for x in (*cell.faults, cell.empty, cell.column.measure)}
    said += [text for topic, text in _KEY.items() if topic in topics]
    if topics & {"seconds", "pace"}:
        said.append(
            f"Times leave out the loading of images, on {listing(account.values('hardware'))}."
        )
    if deadlines := {need.deadline for need in account.needs if need.deadline}:
        every = listing(f"{each:g}" for each in deadlines)
        said.append(f"The deadline is {every} × an unadapted pass; a busy method only predicts.")
    said += [*dict.fromkeys(account.choices()), *_remarks(results, grid)]
    return " ".join(filter(None, said))


def abbreviations(cells: list[Cell]) -> str:
    headings = dict.fromkeys(cell.column.label for cell in cells)
    spelt = [f"{short}: {_CORRUPTIONS[short]}" for short in headings if short in _CORRUPTIONS]
    return f"{'; '.join(spelt)}." if spelt else ""


def _remarks(results: Results, grid: Filled) -> Iterator[str]:
    table = grid.table
    rows = [(row.block, row.choices.get("method")) for row, _ in grid.rows]
    if table.group == "own" and table.best and len(set(rows)) < len(rows):
        yield "Picking among one method's rows by these errors would tune it on test labels."
    if table.note:
        yield table.note
    if table.group != "own":
        kept = [column.choices for column in grid.columns]
        absent = [c for c in table.columns if not c.part and c.choices not in kept]
        lost = {"row": len(table.rows) - len(rows), "column": len(absent)}
        if gone := [counted(count, noun) for noun, count in lost.items() if count]:
            yield f"This scale leaves out {listing(gone)}."
    yield from omissions(results.study, table)
