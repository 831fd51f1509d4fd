"""The strip under a table: its lowest row here and in the paper, and how alike the rankings are."""

import pandas as pd

from shiftlab.papers.table import Table
from shiftlab.report.labels import column_label, row_labels
from shiftlab.report.published import reference
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.words import signed
from shiftlab.study.study import Study

FEWEST_RANKED = 3
MOST_NAMED = 3  # of those that tie


def facts(study: Study, filled: Filled) -> pd.DataFrame:
    """A row for each comparison that is complete. A fact that no row has gets no column."""
    rows = []
    for cells in filled.comparisons():
        if any(cell.best for cell in cells):
            rows.append(_compare(study, filled.table, cells))
    strip = pd.DataFrame(rows).fillna("")
    return strip.drop(columns="Compared on") if len(strip) == 1 else strip


def _compare(study: Study, table: Table, cells: list[Cell]) -> dict[str, str]:
    ours = pd.Series([cell.mean for cell in cells])
    theirs = pd.Series([cell.published.mean if cell.published else None for cell in cells]).dropna()
    place, names = _names(study, table, cells)
    row = {"Compared on": place, "Lowest here": _lowest(names, ours, table.decimals)}
    if len(theirs) > 1:
        _, names = _names(reference(), table, cells)
        row["Lowest of these as published"] = _lowest(names, theirs, table.decimals)
    ours = ours[theirs.index]
    if len(theirs) >= FEWEST_RANKED and ours.nunique() > 1 and theirs.nunique() > 1:
        row["Rank correlation"] = signed(ours.rank().corr(theirs.rank()))
    return row


def _lowest(names: list[str], errors: "pd.Series[float]", decimals: int) -> str:
    printed = errors.map(lambda error: round(error, decimals))
    best = [names[place] for place in printed.index[printed == printed.min()]]
    who = "; ".join(best) if len(best) <= MOST_NAMED else f"{len(best)} tied"
    return f"{who}: {printed.min():.{decimals}f}"


def _names(study: Study, table: Table, cells: list[Cell]) -> tuple[str, list[str]]:
    """The labels that the cells share, and the fewest that tell each cell from the others."""
    labels = [
        [*row_labels(study, table, cell.row), column_label(study, table, cell.column)]
        for cell in cells
    ]
    shared = []
    names = [""] * len(cells)
    for heading, column in zip([*table.headings, ""], zip(*labels, strict=True), strict=True):
        if len(set(column)) == 1:
            shared.append(f"{heading} {column[0]}" if column[0].isdigit() else column[0])
        elif len(set(names)) < len(names):
            names = [", ".join(filter(None, pair)) for pair in zip(names, column, strict=True)]
    return ", ".join(filter(None, shared)), names
