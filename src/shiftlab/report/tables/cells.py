"""The numbers of a table: each cell's runs, averaged within a seed and then over seeds."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from statistics import fmean
from typing import Any, get_args

from funcy import group_by, group_values

from shiftlab.papers.declare import Check, Need, beats
from shiftlab.papers.table import (
    ABBREVIATIONS,
    MEAN,
    TIMES,
    Column,
    Count,
    Harm,
    Relative,
    Row,
    Table,
)
from shiftlab.report.calibration import has_confidence
from shiftlab.report.published import Published, lookup, over, reference
from shiftlab.report.published.match import Matcher
from shiftlab.report.results import Results, Summary
from shiftlab.report.verdicts import gain
from shiftlab.store.tasks import SHARED

OFF_GRID = "off grid"
PENDING = "pending"
NOT_MEASURED = "not measured"
INCOMPARABLE = "not comparable"
UNLIKE_HARDWARE = "unlike hardware"
_CONTESTED = (*get_args(Harm), "seconds")  # the measures whose lowest value is set in bold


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
    interval: tuple[float, float] | None = None  # of a gain
    best: bool = False
    published: Published | None = None
    differs: Sequence[str] = ()  # the fields in which our runs are not the published experiment

    @property
    def difference(self) -> float | None:
        """Ours less the published, if ours is a reproduction."""
        if self.mean is None or not self.published or self.differs:
            return None
        return self.mean - self.published.mean

    @property
    def faults(self) -> list[str]:
        """The flags of the runs behind an error. They judge a whole stream, and not its parts."""
        found = {run["status"] for run in self.runs}
        if self.column.measure != "error" or self.column.within:
            return []
        return sorted(found - {"ok", "inert"} if len(found) > 1 else found - {"ok"})


@dataclass(frozen=True)
class Filled:
    """A table's cells, less the rows and columns that are wholly off the scale's grid."""

    table: Table
    columns: list[Column]
    rows: list[tuple[Row, list[Cell]]]

    @property
    def cells(self) -> list[Cell]:
        return [cell for _, cells in self.rows for cell in cells]

    @property
    def has_content(self) -> bool:
        return bool(self.rows) and (not self.columns or any(cell.runs for cell in self.cells))

    @property
    def paired(self) -> list[Cell]:
        """The cells that have both runs and a published number."""
        return [cell for cell in self.cells if cell.published]

    @property
    def has_spreads(self) -> bool:
        """Source's ± 0 is worth printing only beside a method that ran with several seeds."""
        return any(cell.std is not None and cell.need.method != "source" for cell in self.cells)

    def rivals(self, among: Callable[[Column], bool]) -> list[list[Cell]]:
        """The means that compete: those of a row, or those of a column within one block."""
        means = (cell for cell in self.cells if cell.mean is not None and among(cell.column))
        return list(group_by(self._contest, means).values())

    def compete(self, one: Cell, other: Cell) -> bool:
        return self._contest(one) == self._contest(other)

    def _contest(self, cell: Cell) -> object:
        return id(cell.row) if self.table.best == "row" else (cell.row.block, id(cell.column))

    def comparisons(self) -> list[list[Cell]]:
        """The rivals over whole streams. The same runs count only once."""
        groups = self.rivals(lambda column: not column.part)
        runs = [[run["id"] for cell in cells for run in cell.runs] for cells in groups]
        return [cells for n, cells in enumerate(groups) if runs.index(runs[n]) == n]

    def where(self, wanted: Callable[[Cell], object]) -> "Filled":
        """The rows and the columns that have a wanted cell."""
        rows = [(row, cells) for row, cells in self.rows if any(map(wanted, cells))]
        kept = [i for i in range(len(self.columns)) if any(wanted(cells[i]) for _, cells in rows)]
        rows = [(row, [cells[i] for i in kept]) for row, cells in rows]
        return Filled(self.table, [self.columns[i] for i in kept], rows)


def fill(results: Results, table: Table) -> Filled:
    if not table.columns:
        skipped = results.study.paper_grid(table.group).skip
        labels = (row for row in table.rows if row.choices.get("model") not in skipped)
        return Filled(table, [], [(row, []) for row in labels])
    rows = [(row, [_cell(results, table, row, c) for c in table.columns]) for row in table.rows]
    for _, block in groupby(rows, lambda pair: pair[0].block):
        lines = [cells for _, cells in block]
        for rival in table.against:
            _add_gains(results, table, lines, rival)
        if table.parent:
            _add_choice(results, table, lines)
    grid = Filled(table, list(table.columns), rows).where(lambda cell: cell.empty != OFF_GRID)
    grid = _without_a_mean_of_one(grid)
    _drop_unlike_times(grid.cells)
    if table.best:
        for rivals in grid.rivals(lambda column: column.measure in _CONTESTED):
            printed = [round(cell.mean or 0, table.decimals) for cell in rivals]
            for cell, value in zip(rivals, printed, strict=True):
                cell.best = len(rivals) > 1 and value == min(printed)
        for waiting in (cell for cell in grid.cells if cell.empty == PENDING):
            for cell in grid.cells:  # a rival that is still to come may beat it
                cell.best = cell.best and not grid.compete(cell, waiting)
    matcher = Matcher(results.study)
    for cell in grid.cells:
        if cell.mean is not None and (theirs := _like_for_like(table, cell)):
            streams: dict[str, Any] = {
                "corruptions": theirs.need.corruptions,
                "severities": theirs.need.severities,
            }
            cell.published = theirs
            cell.differs = matcher.differences(replace(cell.need, **streams), cell.runs, theirs)
    return grid


def _without_a_mean_of_one(grid: Filled) -> Filled:
    """A lone corruption's column stands for the mean, and a lone row needs none below it."""
    if len(grid.rows) == 2 and grid.rows[1][0].labels == (MEAN,):
        grid = replace(grid, rows=grid.rows[:1])
    parts = [column for column in grid.columns if column.label in ABBREVIATIONS.values()]
    if len(parts) != 1:
        return grid
    grid = grid.where(lambda cell: cell.column is not parts[0])
    columns = [replace(x, label=parts[0].label) if x.label == MEAN else x for x in grid.columns]
    for _, cells in grid.rows:
        for cell, column in zip(cells, columns, strict=True):
            cell.column = column
    return replace(grid, columns=columns)


def _drop_unlike_times(cells: list[Cell]) -> None:
    """Times can be compared only if each run had the same kind of device to itself."""
    timed = [cell for cell in cells if cell.column.measure in TIMES and cell.runs]
    hardware = {run["hardware"] for cell in timed for run in cell.runs}
    if len(hardware) > 1 or any(name.endswith(SHARED) for name in hardware):
        for cell in timed:
            cell.mean = cell.std = None
            cell.empty = UNLIKE_HARDWARE


def _like_for_like(table: Table, cell: Cell) -> Published | None:
    """The paper's number for the corruptions and severities that the cell averages."""
    need = cell.need
    if (printed := lookup(table.name, need)) is None:
        return None
    offered = reference().target_spec(need).corruptions
    ours = [(name, run["severity"]) for run in cell.runs for name in run["corruption"].split("+")]
    if not offered or set(ours) == set(product(need.corruptions or offered, need.severities)):
        return printed
    return over(printed, dict.fromkeys(ours))


def _cell(results: Results, table: Table, row: Row, column: Column) -> Cell:
    study, need = results.study, table.need(row, column)
    offered = set(need.corruptions or ()) <= set(study.target_spec(need).corruptions)
    if not offered or not (runs := results.summaries(need)):
        return Cell(row, column, need, [], PENDING if offered and study.runs(need) else OFF_GRID)
    if column.measure == "filters":
        return Cell(row, column, need, runs, text=_filters(runs))
    if column.measure in get_args(Relative):
        return Cell(row, column, need, runs)
    if column.within in ABBREVIATIONS and column.within not in runs[0]["corruption"].split("+"):
        return Cell(row, column, need, [], OFF_GRID)
    if column.measure == "ece" and not has_confidence(study, need):
        return Cell(row, column, need, runs, INCOMPARABLE)
    found = results.estimate(need, column.within or column.measure)
    if math.isnan(found.mean):
        return Cell(row, column, need, runs, NOT_MEASURED)
    exact = (need.method, column.measure) == ("source", "error")  # it errs alike in any order
    counted = column.measure in get_args(Count)
    std = found.deviation if found.seeds > 1 else 0.0 if exact else None
    return Cell(row, column, need, runs, mean=found.mean, std=None if counted else std)


def _wholes(cells: list[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.runs and not cell.column.part]


def _add_gains(results: Results, table: Table, lines: list[list[Cell]], number: int) -> None:
    """Over all the streams of a row, or those of one value of `vary`, paired image by image."""
    rival = lines[number]
    for cells in lines:
        if cells is rival or any(cell.empty == PENDING for cell in (*cells, *rival)):
            continue
        for place, cell in enumerate(cells):
            if cell.column.measure != "gain" or cell.column.rival != number:
                continue
            if table.vary:
                check = beats(cell.need, rival[place].need)
            else:
                ours, theirs = (tuple(x.need for x in _wholes(side)) for side in (cells, rival))
                check = Check(ours, theirs)
            found = gain(check, results)
            cell.mean = found.mean
            cell.interval = cells[place + 1].interval = found.interval
            if found.interval:
                bounds = "[{:z.2f}, {:z.2f}]".format(*found.interval)
                cells[place + 1].text = bounds.replace("-", "−")


def _add_choice(results: Results, table: Table, lines: list[list[Cell]]) -> None:
    """For the settings of one sweep: their held-out errors, the one chosen, and the oracle."""
    main = results.study.catalogue[table.parent]
    assert isinstance(main, Table)
    swept = main.need(main.rows[int(lines[0][0].row.block)], lines[0][0].column)
    if not (errors := results.study.sweeps.errors(swept)) or not _wholes(lines[0]):
        return
    if any(cell.empty == PENDING for cells in lines for cell in cells):
        return
    reported = [fmean(cell.mean or 0 for cell in _wholes(cells)) for cells in lines]
    roles = {"choice": results.study.sweeps.choice(swept), "oracle": reported.index(min(reported))}
    for number, cells in enumerate(lines):
        cells[0].mean = errors[number]
        cells[-1].text = " and ".join(role for role, place in roles.items() if place == number)


def _filters(runs: list[Summary]) -> str:
    """The mean of each diagnostic over the runs that report it."""
    values = group_values(each for run in runs for each in json.loads(run["diagnostics"]).items())
    words = [
        f"{name.removeprefix('passed_')} {100 * fmean(each):.1f} %"
        if name.startswith("passed_")
        else f"{name} {fmean(each):.1f}"
        for name, each in values.items()
        if name != "stepped"
    ]
    return ", ".join(words) or "none"
