"""The strip under a table: its lowest row here and in the paper, and how alike the rankings are."""

from collections.abc import Sequence
from itertools import compress

import pandas as pd

from shiftlab.report.labels import column_label, row_labels
from shiftlab.report.markup import escape, table
from shiftlab.report.published import reference
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.words import signed
from shiftlab.study.study import Study

FEWEST_RANKED = 3
MOST_NAMED = 3  # of those that tie


def facts(study: Study, grid: Filled) -> pd.DataFrame:
    """A row for each comparison that is complete. A fact that no row has gets no column."""
    rows = []
    for cells in grid.comparisons():
        if not any(cell.best for cell in cells):
            continue
        place, names = _names(study, grid, cells)
        row = {"Compared on": place}
        row["Lowest here"] = _lowest(names, [cell.mean for cell in cells], grid.table.decimals)
        printed = [cell.published.mean if cell.published else None for cell in cells]
        both = pd.DataFrame({"ours": [cell.mean for cell in cells], "theirs": printed}).dropna()
        if len(both) > 1:
            their_names = _names(reference(), grid, cells)[1]
            row["Lowest of these as published"] = _lowest(their_names, printed, grid.table.decimals)
        if len(both) >= FEWEST_RANKED and (both.nunique() > 1).all():
            row["Rank correlation"] = signed(both.rank().corr().to_numpy()[0, 1])
        rows.append(row)
    frame = pd.DataFrame(rows).fillna("")
    return frame.drop(columns="Compared on") if len(rows) == 1 else frame


def markdown(frame: pd.DataFrame) -> str:
    if frame.empty:
        return ""
    rows = [list(map(escape, row)) for row in frame.to_numpy()]
    return table(list(frame), "l" * frame.shape[1], rows)


def _lowest(names: Sequence[str], values: Sequence[float | None], decimals: int) -> str:
    pairs = zip(names, values, strict=True)
    shown = [(name, round(value, decimals)) for name, value in pairs if value is not None]
    lowest = min(value for _, value in shown)
    best = [name for name, value in shown if value == lowest]
    who = "; ".join(best) if len(best) <= MOST_NAMED else f"{len(best)} tied"
    return f"{who}: {lowest:.{decimals}f}"


def _names(study: Study, grid: Filled, cells: list[Cell]) -> tuple[str, list[str]]:
    """The labels that the cells share, and those that tell each from the others."""
    labels = [
        [*row_labels(study, grid.table, cell.row), column_label(study, grid.table, cell.column)]
        for cell in cells
    ]
    differs = [len(set(each)) > 1 for each in zip(*labels, strict=True)]
    headings = [*grid.table.headings, ""]
    shared = [
        f"{heading} {label}" if label.isdigit() else label
        for heading, label, apart in zip(headings, labels[0], differs, strict=True)
        if label and not apart
    ]
    own = [list(compress(each, differs)) for each in labels]
    # A label that only describes the row before it, such as a method's kind, adds nothing.
    while len({tuple(each[:-1]) for each in own}) == len(own) > 1:
        own = [each[:-1] for each in own]
    return ", ".join(shared), [", ".join(filter(None, each)) for each in own]
