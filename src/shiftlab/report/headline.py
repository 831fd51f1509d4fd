"""The few comparisons that sum up a study: they make its headline figure and its metrics."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shiftlab.papers import PAPERS
from shiftlab.papers.declare import Need
from shiftlab.papers.table import Table
from shiftlab.report.captions import Account
from shiftlab.report.labels import row_labels
from shiftlab.report.results import Results
from shiftlab.report.tables import RenderedTable
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.words import spell
from shiftlab.study.study import Study


class Entry(NamedTuple):
    key: str  # in metrics.json
    label: str
    cell: Cell


class Contest(NamedTuple):
    """Methods side by side on one model and one kind of stream."""

    name: str
    table: Table
    entries: list[Entry]

    @property
    def needs(self) -> list[Need]:
        return [entry.cell.need for entry in self.entries]

    def account(self, results: Results) -> Account:
        """Of the runs on the first model, which leaves out TTT's twin of it."""
        return Account(results, (need for need in self.needs if need.model == self.needs[0].model))


def contests(results: Results, tables: Sequence[RenderedTable]) -> list[Contest]:
    """The user's comparisons and the papers' main ones, or else the widest that there is."""
    study = results.study
    every = [each for t in tables if not t.grid.table.parent for each in _split(study, t.grid)]
    found = [contest for contest in every if contest.table.group == "own"]
    for paper in PAPERS.values():
        main = [c for x in paper.headline for c in every if (c.table.name, c.needs[0].target) == x]
        main.sort(key=lambda c: -len(c.account(results).corruptions))
        found += [contest._replace(name=contest.table.name) for contest in main[:1]]
    return found or sorted(every, key=lambda c: -len({need.method for need in c.needs}))[:1]


def _split(study: Study, grid: Filled) -> Iterator[Contest]:
    groups = [cells for cells in grid.comparisons() if cells[0].column.measure == "error"]
    targets = [cells[0].need.target for cells in groups]
    for cells in groups:
        first, name = cells[0].need, grid.table.name
        if len(set(targets)) > 1:
            name += f"_{study.target(first)}"
        if grid.table.vary:
            name += f"_{grid.table.vary}_{spell(cells[0].column.value)}"
        if (
            grid.table.vary != "severity"
            and len({c[0].need.severities for c in groups if c[0].need.target == first.target}) > 1
        ):
            name += "_severity_" + "_".join(map(str, first.severities))
        yield Contest(name, grid.table, [_entry(study, grid.table, cell, cells) for cell in cells])


def _entry(study: Study, table: Table, cell: Cell, rivals: list[Cell]) -> Entry:
    """Its key is the method, and the settings that tell it from the method's other rows."""
    need = cell.need
    kin = [study.settings(rival.need) for rival in rivals if rival.need.method == need.method]
    apart = ", ".join(
        f"{name} {spell(value)}"
        for name, value in study.settings(need).items()
        if name in need.settings and any(other.get(name) != value for other in kin)
    )
    suffix = f" ({apart})" if apart else ""
    if table.headings[-1] == "Method":
        return Entry(need.method + suffix, row_labels(study, table, cell.row)[-1], cell)
    return Entry(need.method + suffix, study.method(need.method).title + suffix, cell)
