"""The numbers of a table: each cell's runs, averaged within a seed and then over seeds."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from shiftlab.papers.declare import Need
from shiftlab.papers.table import Column, Row, Table
from shiftlab.report.results import Results, Summary

OFF_GRID, NOT_RUN, NOT_MEASURED = "off grid", "not run", "not measured"


@dataclass
class Cell:
    row: Row
    column: Column
    need: Need
    runs: list[Summary]
    empty: str = ""  # why it has no value
    mean: float | None = None
    std: float | None = None  # None for a single seed
    text: str = ""  # in place of a number
    best: bool = False

    @property
    def faults(self) -> list[str]:
        """The flags of the runs behind an error."""
        found = {record["status"] for record in self.runs} - {"ok"}
        return sorted(found) if self.column.measure == "error" else []


@dataclass(frozen=True)
class Filled:
    """A table's cells, less the rows and columns that are wholly off the scale's grid."""

    table: Table
    columns: list[Column]
    rows: list[tuple[Row, list[Cell]]]

    @property
    def cells(self) -> list[Cell]:
        return [cell for _, cells in self.rows for cell in cells]


def fill(results: Results, table: Table) -> Filled:
    rows = [(row, [_cell(results, table, row, c) for c in table.columns]) for row in table.rows]
    if not table.columns:
        return Filled(table, [], rows)
    rows = [(row, cells) for row, cells in rows if _on_grid(cells)]
    kept = [i for i in range(len(table.columns)) if _on_grid(cells[i] for _, cells in rows)]
    rows = [(row, [cells[i] for i in kept]) for row, cells in rows]
    grid = Filled(table, [table.columns[i] for i in kept], rows)
    _mark_best(grid)
    return grid


def _cell(results: Results, table: Table, row: Row, column: Column) -> Cell:
    study, need = results.study, table.need(row, column)
    offered = set(need.corruptions or ()) <= set(study.data.spec(study.target(need)).corruptions)
    if not offered or not (runs := results.summaries(need)):
        return Cell(row, column, need, [], NOT_RUN if offered and study.runs(need) else OFF_GRID)
    if column.measure == "filters":
        return Cell(row, column, need, runs, text=_filters(runs))
    found = results.estimate(need, column.measure)
    if math.isnan(found.mean):
        return Cell(row, column, need, runs, NOT_MEASURED)
    exact = (need.method, column.measure) == ("source", "error")  # it errs alike in any order
    std = found.deviation if found.seeds > 1 else 0.0 if exact else None
    return Cell(row, column, need, runs, mean=found.mean, std=std)


def _on_grid(cells: Iterable[Cell]) -> bool:
    return any(cell.empty != OFF_GRID for cell in cells)


def _filters(records: list[Summary]) -> str:
    """The mean of each diagnostic over the runs that report it."""
    values = defaultdict(list)
    for record in records:
        for name, value in json.loads(record["diagnostics"]).items():
            values[name].append(value)
    words = [
        f"{name.removeprefix('passed_')} {100 * fmean(each):.1f} %"
        if name.startswith("passed_")
        else f"{name} {fmean(each):.1f}"
        for name, each in values.items()
        if name != "stepped"
    ]
    return ", ".join(words) or "none"


def _mark_best(grid: Filled) -> None:
    """Mark the lowest of each contest, and all that equal it as printed."""
    contests: dict[Any, list[tuple[float, Cell]]] = defaultdict(list)
    for i, (row, cells) in enumerate(grid.rows):
        for j, cell in enumerate(cells):
            if grid.table.best and cell.mean is not None:
                contest = i if grid.table.best == "row" else (row.block, j)
                contests[contest].append((round(cell.mean, grid.table.decimals), cell))
    for rivals in contests.values():
        lowest = min(value for value, _ in rivals)
        for value, cell in rivals:
            cell.best = len(rivals) > 1 and value == lowest
