"""The numbers of a table: each cell's runs, averaged within a seed and then over seeds."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from shiftlab.papers.declare import Need
from shiftlab.papers.table import Column, Measure, Row, Table
from shiftlab.report.results import Results
from shiftlab.runs.spec import Run

Record = Mapping[str, Any]
OFF_GRID, NOT_RUN, NOT_MEASURED = "off grid", "not run", "not measured"


@dataclass
class Cell:
    row: Row
    column: Column
    need: Need
    records: list[Record]
    empty: str = ""  # why it has no value
    mean: float | None = None
    std: float | None = None  # None for a single seed
    text: str = ""  # in place of a number
    best: bool = False

    @property
    def faults(self) -> list[str]:
        """`collapsed` and `diverged`, if any of the runs behind an error did."""
        found = {record["status"] for record in self.records} - {"ok"}
        return sorted(found) if self.column.measure == "error" else []


@dataclass(frozen=True)
class Grid:
    """A table's cells, less the rows and columns that are wholly off the scale's grid."""

    table: Table
    columns: list[Column]
    rows: list[tuple[Row, list[Cell]]]

    @property
    def cells(self) -> list[Cell]:
        return [cell for _, cells in self.rows for cell in cells]


class Reader:
    """Reads cells from plain records: a table has too many for a data frame query each."""

    def __init__(self, results: Results) -> None:
        self.study = results.study
        self._by_id: Mapping[Any, Any] = results.frame.to_dict("index")
        self._by_run: dict[Run, Record | None] = {}

    def grid(self, table: Table) -> Grid:
        rows = [(row, [self.cell(table, row, c) for c in table.columns]) for row in table.rows]
        if not table.columns:
            return Grid(table, [], rows)
        rows = [(row, cells) for row, cells in rows if _on_grid(cells)]
        kept = [i for i in range(len(table.columns)) if _on_grid(cells[i] for _, cells in rows)]
        rows = [(row, [cells[i] for i in kept]) for row, cells in rows]
        grid = Grid(table, [table.columns[i] for i in kept], rows)
        _mark_best(grid)
        return grid

    def cell(self, table: Table, row: Row, column: Column) -> Cell:
        need = table.need(row, column)
        offered = self.study.data.spec(self.study.target(need)).corruptions
        runs = self.study.runs(need) if set(need.corruptions or ()) <= set(offered) else []
        records = [record for run in runs if (record := self._record(run)) is not None]
        if not runs or len(records) < len(runs):
            return Cell(row, column, need, [], NOT_RUN if runs else OFF_GRID)
        if column.measure == "filters":
            return Cell(row, column, need, records, text=_filters(records))
        seeds = defaultdict(list)
        for record in records:
            seeds[record["seed"]].append(_value(record, column.measure))
        means = [fmean(values) for values in seeds.values()]
        if math.isnan(mean := fmean(means)):
            return Cell(row, column, need, records, NOT_MEASURED)
        if len(means) > 1:
            std: float | None = math.sqrt(
                sum((value - mean) ** 2 for value in means) / (len(means) - 1)
            )
        else:  # an unadapted model errs alike in any order
            std = 0.0 if (need.method, column.measure) == ("source", "error") else None
        return Cell(row, column, need, records, mean=mean, std=std)

    def _record(self, run: Run) -> Record | None:
        if run not in self._by_run:
            self._by_run[run] = self._by_id.get(run.id)
        return self._by_run[run]


def _on_grid(cells: Iterable[Cell]) -> bool:
    return any(cell.empty != OFF_GRID for cell in cells)


def _value(record: Record, measure: Measure) -> float:
    if measure == "stepped":
        return 100 * float(json.loads(record["diagnostics"]).get("stepped", math.nan))
    return math.nan if record[measure] is None else float(record[measure])


def _filters(records: list[Record]) -> str:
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


def _mark_best(grid: Grid) -> None:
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
