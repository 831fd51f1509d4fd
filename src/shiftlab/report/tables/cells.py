"""The numbers of a table: each cell's runs, averaged within a seed and then over seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean
from typing import Literal, get_args

from funcy import cat, group_by, group_values, ldistinct, mapcat, partition_by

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
from shiftlab.report.published import Published, lookup, mean_over, reference
from shiftlab.report.published.match import Matcher
from shiftlab.report.results import Results
from shiftlab.report.verdicts import gain
from shiftlab.store.records import Record
from shiftlab.store.tasks import SHARED

_CONTESTED = (*get_args(Harm), "seconds")  # the measures whose lowest value is set in bold


@dataclass
class Cell:
    row: Row
    column: Column
    need: Need
    records: list[Record]
    empty: Literal["", "left out", "pending"] = ""  # why it has no value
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
    def flags(self) -> list[str]:
        """The flags of the runs behind an error. They judge a whole stream, and not its parts."""
        if self.column.measure != "error" or self.column.within:
            return []
        statuses = {record.status or "ok" for record in self.records}
        if len(statuses) > 1:  # a cell is inert only if all its runs are
            statuses.discard("inert")
        return sorted(statuses - {"ok"})


@dataclass(frozen=True)
class Filled:
    """A table's cells, less the rows and columns that the scale leaves out."""

    table: Table
    columns: list[Column]
    rows: list[tuple[Row, list[Cell]]]

    @property
    def cells(self) -> list[Cell]:
        return [cell for _, cells in self.rows for cell in cells]

    @property
    def has_content(self) -> bool:
        return any(cell.records for cell in self.cells) if self.columns else bool(self.rows)

    @property
    def paired(self) -> list[Cell]:
        """The cells that have both runs and a published number."""
        return [cell for cell in self.cells if cell.published]

    @property
    def has_spreads(self) -> bool:
        """Source's ± 0 is worth printing only beside a method that ran with several seeds."""
        return any(cell.std is not None and cell.need.method != "source" for cell in self.cells)

    def rivals(self) -> list[list[Cell]]:
        """The cells that compete: those of a row, or those of a column within one block."""
        if self.table.best == "row":
            return [cells for _, cells in self.rows]
        groups = group_by(lambda cell: (cell.row.block, id(cell.column)), self.cells)
        return list(groups.values())

    def comparisons(self) -> list[list[Cell]]:
        """The rivals that have a mean over whole streams. The same runs count only once."""
        by_runs: dict[tuple[Record, ...], list[Cell]] = {}
        for rivals in self.rivals():
            if means := [cell for cell in _wholes(rivals) if cell.mean is not None]:
                records = tuple(record for cell in means for record in cell.records)
                by_runs.setdefault(records, means)
        return list(by_runs.values())

    def where(self, is_wanted: Callable[[Cell], object]) -> "Filled":
        """Keep the rows and the columns that have a wanted cell."""
        kept = {id(cell.column) for cell in self.cells if is_wanted(cell)}
        columns = [column for column in self.columns if id(column) in kept]
        rows = []
        for row, cells in self.rows:
            if any(map(is_wanted, cells)):
                rows.append((row, [cell for cell in cells if id(cell.column) in kept]))
        return Filled(self.table, columns, rows)


def fill(results: Results, table: Table) -> Filled:
    """Work out every cell of a table from the results."""
    if not table.columns:  # its rows are labels alone
        skipped = results.study.paper_grid(table.group).skip
        kept = [row for row in table.rows if row.choices.get("model") not in skipped]
        return Filled(table, [], [(row, []) for row in kept])
    columns = _without_a_mean_of_one(results, table)
    rows = [(row, _cells(results, table, row, columns)) for row in table.rows]
    for block in partition_by(lambda pair: pair[0].block, rows):
        lines = [cells for _, cells in block]
        for rival in table.against:
            _add_gains(results, table, lines, rival)
        if table.parent:
            _add_sweep_roles(results, table, lines)
    filled = Filled(table, columns, rows).where(
        lambda cell: cell.records or cell.empty == "pending"
    )
    if [row.labels for row, _ in filled.rows[1:]] == [(MEAN,)]:  # a lone row needs no mean below it
        filled = replace(filled, rows=filled.rows[:1])
    _leave_out_unlike_times(filled.cells)
    if table.best:
        _mark_the_best(filled)
    _add_published(results, filled)
    return filled


def _without_a_mean_of_one(results: Results, table: Table) -> list[Column]:
    """The table's columns. If one corruption alone runs, the mean takes its name and its place."""
    runs = mapcat(results.study.runs, table.needs())
    names = {ABBREVIATIONS.get(name) for run in runs for name in run.stream.corruptions}
    parts = [column for column in table.columns if column.label in names]
    if len(parts) != 1:
        return list(table.columns)
    others = [column for column in table.columns if column is not parts[0]]
    return [replace(each, label=parts[0].label) if each.label == MEAN else each for each in others]


def _cells(results: Results, table: Table, row: Row, columns: list[Column]) -> list[Cell]:
    return [_cell(results, table, row, column) for column in columns]


def _cell(results: Results, table: Table, row: Row, column: Column) -> Cell:
    study = results.study
    need = table.need(row, column)
    if not set(need.corruptions or ()) <= set(study.target_spec(need).corruptions):
        return Cell(row, column, need, [], "left out")
    if not (records := results.records(need)):
        return Cell(row, column, need, [], "pending" if study.runs(need) else "left out")
    if column.within in ABBREVIATIONS and column.within not in records[0].run.stream.corruptions:
        return Cell(row, column, need, [], "left out")
    if column.measure == "filters":
        return Cell(row, column, need, records, text=_diagnostics(records))
    if column.measure in get_args(Relative):  # the cells around decide these
        return Cell(row, column, need, records)
    mean, deviation, seeds = results.estimate(need, column.within or column.measure)
    if math.isnan(mean):
        return Cell(row, column, need, records, "left out")
    cell = Cell(row, column, need, records, mean=mean)
    if seeds > 1 and column.measure not in get_args(Count):
        cell.std = deviation
    elif need.method == "source" and column.measure == "error":  # it errs alike in any order
        cell.std = 0.0
    return cell


def _diagnostics(records: list[Record]) -> str:
    """The mean of each diagnostic over the runs that report it."""
    values = group_values(pair for each in records for pair in each.measured.diagnostics.items())
    parts = []
    for name, each in values.items():
        if name.startswith("passed_"):
            parts.append(f"{name.removeprefix('passed_')} {100 * fmean(each):.1f} %")
        elif name != "stepped":
            parts.append(f"{name} {fmean(each):.1f}")
    return ", ".join(parts) or "none"


def _wholes(cells: list[Cell]) -> list[Cell]:
    """The cells that ran, less those whose runs are a part of another column's."""
    return [cell for cell in cells if cell.records and not cell.column.part]


def _any_pending(*lines: list[Cell]) -> bool:
    return any(cell.empty == "pending" for cells in lines for cell in cells)


def _add_gains(results: Results, table: Table, lines: list[list[Cell]], rival: int) -> None:
    """A gain is over all the streams of a row, or those of one value of `vary`."""
    for cells in lines:
        if cells is lines[rival] or _any_pending(cells, lines[rival]):
            continue
        ours = tuple(cell.need for cell in _wholes(cells))
        theirs = tuple(cell.need for cell in _wholes(lines[rival]))
        for place, cell in enumerate(cells):
            if cell.column.measure == "gain" and cell.column.rival == rival:
                same_value = beats(cell.need, lines[rival][place].need)
                paired = gain(same_value if table.vary else Check(ours, theirs), results)
                cell.mean = paired.mean
                cell.interval = paired.interval
                if paired.interval:  # the next column prints it
                    bounds = "[{:z.2f}, {:z.2f}]".format(*paired.interval)
                    cells[place + 1].interval = paired.interval
                    cells[place + 1].text = bounds.replace("-", "−")


def _add_sweep_roles(results: Results, table: Table, lines: list[list[Cell]]) -> None:
    """Give each setting of a sweep its held-out error, and name the choice and the oracle."""
    sweeps = results.study.sweeps
    parent = results.study.catalogue[table.parent]
    assert isinstance(parent, Table)
    first = lines[0][0]
    swept = parent.need(parent.rows[int(first.row.block)], first.column)
    if not sweeps.errors(swept) or not _wholes(lines[0]) or _any_pending(*lines):
        return
    reported = [fmean(cell.mean or 0 for cell in _wholes(cells)) for cells in lines]
    roles = {"choice": sweeps.choice(swept), "oracle": reported.index(min(reported))}
    for number, cells in enumerate(lines):
        cells[0].mean = sweeps.errors(swept)[number]
        cells[-1].text = " and ".join(role for role, place in roles.items() if place == number)


def _leave_out_unlike_times(cells: list[Cell]) -> None:
    """Times can be compared only if each run had the same kind of device to itself."""
    timed = [cell for cell in cells if cell.column.measure in TIMES and cell.records]
    hardware = {record.measured.hardware or "" for cell in timed for record in cell.records}
    if len(hardware) > 1 or any(name.endswith(SHARED) for name in hardware):
        for cell in timed:
            cell.mean = None
            cell.std = None
            cell.empty = "left out"


def _mark_the_best(filled: Filled) -> None:
    """Values that print alike share the mark. None has it while a rival is still to come."""
    for rivals in filled.rivals():
        printed = [
            (cell, round(cell.mean, filled.table.decimals))
            for cell in rivals
            if cell.mean is not None and cell.column.measure in _CONTESTED
        ]
        if len(printed) > 1 and not _any_pending(rivals):
            lowest = min(value for _, value in printed)
            for cell, value in printed:
                cell.best = value == lowest


def _add_published(results: Results, filled: Filled) -> None:
    """Give each cell the paper's number for the corruptions and severities that it averages."""
    matcher = Matcher(results.study)
    for cell in filled.cells:
        need = cell.need
        if cell.mean is None or not (theirs := lookup(filled.table.name, need)):
            continue
        offered = reference().target_spec(need).corruptions
        streams = (record.run.stream for record in cell.records)
        ours = ldistinct(cat(product(each.corruptions, [each.severity]) for each in streams))
        is_whole = set(ours) == set(product(need.corruptions or offered, need.severities))
        cell.published = theirs if is_whole or not offered else mean_over(theirs, ours)
        if cell.published:
            shifts = cell.published.need
            need = replace(need, corruptions=shifts.corruptions, severities=shifts.severities)
            cell.differs = matcher.differences(need, cell.records, cell.published)
