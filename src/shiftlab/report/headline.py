"""The few comparisons that sum up a study: they make its headline figure and its metrics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from funcy import lcat

from shiftlab.papers import PAPERS
from shiftlab.papers.declare import OWN, Figure, Need
from shiftlab.papers.table import Table
from shiftlab.report.labels import row_labels
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.words import spell
from shiftlab.study.study import Study

HEADLINE = Figure(name="headline", title="Mean error by method")


class Contestant(NamedTuple):
    key: str  # in metrics.json
    label: str
    cell: Cell


class Contest(NamedTuple):
    """Methods side by side on one model and one kind of stream."""

    name: str  # in metrics.json
    table: Table
    contestants: list[Contestant]

    @property
    def needs(self) -> list[Need]:
        return [each.cell.need for each in self.contestants]

    @property
    def published_errors(self) -> dict[int, float]:
        """The published errors by the contestant's place, if they are of our source data."""
        return {
            place: cell.published.mean
            for place, (_, _, cell) in enumerate(self.contestants)
            if cell.published and "source data" not in cell.differs
        }

    def count_corruptions(self) -> int:
        records = self.contestants[0].cell.records
        return len({name for record in records for name in record.run.stream.corruptions})


def contests(study: Study, tables: Sequence[Filled]) -> list[Contest]:
    """The user's comparisons and the papers' main ones, or else the widest that there is."""
    every = lcat(_split(study, filled) for filled in tables if not filled.table.parent)
    chosen = [contest for contest in every if contest.table.group == OWN]
    for paper in PAPERS.values():
        candidates = [
            contest._replace(name=name)
            for (name, target), contest in product(paper.headline, every)
            if contest.table.name == name and contest.needs[0].target == target
        ]
        if candidates:
            chosen.append(max(candidates, key=Contest.count_corruptions))
    if every and not chosen:
        return [max(every, key=lambda contest: len({need.method for need in contest.needs}))]
    return chosen


def as_figure(contests: Sequence[Contest]) -> Figure:
    """Declare the headline as a figure that needs the runs of these contests."""
    series: dict[tuple[str, ...], Need] = {}
    for contest in contests:
        for place, need in enumerate(contest.needs):
            series[contest.name, str(place)] = need
    return replace(HEADLINE, series=series)


def _split(study: Study, filled: Filled) -> Iterator[Contest]:
    """Each comparison of errors in a table, named by what tells it from the table's others."""
    table = filled.table
    comparisons = [cells for cells in filled.comparisons() if cells[0].column.measure == "error"]
    needs = [cells[0].need for cells in comparisons]
    for cells, need in zip(comparisons, needs, strict=True):
        name = table.name
        if any(other.target != need.target for other in needs):
            name += f"_{study.target(need)}"
        if table.vary:
            name += f"_{table.vary}_{spell(cells[0].column.value)}"
        severities = {other.severities for other in needs if other.target == need.target}
        if len(severities) > 1 and table.vary != "severity":
            name += "_severity_" + "_".join(map(str, need.severities))
        yield Contest(name, table, [_contestant(study, table, cell, cells) for cell in cells])


def _contestant(study: Study, table: Table, cell: Cell, rivals: list[Cell]) -> Contestant:
    """A contestant's key is its method, with the settings that tell it from its other rows."""
    need = cell.need
    others = [study.settings(each.need) for each in rivals if each.need.method == need.method]
    differences = ", ".join(
        f"{name} {spell(value)}"
        for name, value in study.settings(need).items()
        if name in need.settings and any(other.get(name) != value for other in others)
    )
    suffix = f" ({differences})" if differences else ""
    label = study.method(need.method).title + suffix
    if table.headings[-1] == "Method":
        label = row_labels(study, table, cell.row)[-1]
    return Contestant(need.method + suffix, label, cell)
