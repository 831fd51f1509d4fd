"""The few comparisons that sum up a study: they make its headline figure and its metrics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from shiftlab.papers import PAPERS
from shiftlab.papers.declare import Need
from shiftlab.report.labels import row_labels
from shiftlab.report.tables import RenderedTable
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.words import spell
from shiftlab.study.study import Study


@dataclass(frozen=True)
class Entry:
    key: str  # in metrics.json
    label: str
    need: Need


@dataclass(frozen=True)
class Contest:
    """Methods side by side on one model and one kind of stream."""

    name: str
    table: str
    entries: tuple[Entry, ...]

    @property
    def group(self) -> str:
        return self.table.partition("_")[0]


def contests(study: Study, tables: Sequence[RenderedTable]) -> list[Contest]:
    """The user's comparisons and the papers' main ones, or else the widest that there is."""
    every = [each for t in tables if not t.grid.table.parent for each in _split(study, t.grid)]
    found = [contest for contest in every if contest.group == "own"]
    for paper in PAPERS.values():
        main = [
            c for x in paper.headline for c in every if (c.table, c.entries[0].need.target) == x
        ]
        found += [replace(contest, name=contest.table) for contest in main[:1]]
    return found or sorted(every, key=lambda c: -len({e.need.method for e in c.entries}))[:1]


def _split(study: Study, grid: Filled) -> Iterator[Contest]:
    groups = [cells for cells in grid.rivals() if cells[0].column.measure == "error"]
    targets = [cells[0].need.target for cells in groups]
    for cells in groups:
        first, name = cells[0].need, grid.table.name
        if len(set(targets)) > 1:
            name += f"_{study.target(first)}"
        if len({c[0].need.severities for c in groups if c[0].need.target == first.target}) > 1:
            name += "_severity_" + "_".join(map(str, first.severities))
        yield Contest(name, grid.table.name, tuple(_entry(study, grid, c, cells) for c in cells))


def _entry(study: Study, grid: Filled, cell: Cell, rivals: list[Cell]) -> Entry:
    """Its key is the method, and the settings that tell it from the method's other rows."""
    need, table = cell.need, grid.table
    kin = [study.settings(rival.need) for rival in rivals if rival.need.method == need.method]
    apart = ", ".join(
        f"{name} {spell(value)}"
        for name, value in study.settings(need).items()
        if name in need.settings and any(other.get(name) != value for other in kin)
    )
    suffix = f" ({apart})" if apart else ""
    named = table.headings[-1] == "Method"
    label = (
        row_labels(study, table, cell.row)[-1]
        if named
        else study.method(need.method).title + suffix
    )
    return Entry(need.method + suffix, label, need)
