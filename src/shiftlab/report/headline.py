"""The few comparisons that sum up a study: they make its headline figure and its metrics."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

from shiftlab.papers import PAPERS
from shiftlab.papers.declare import Need
from shiftlab.papers.table import METHOD, About, Row, Table
from shiftlab.report.labels import row_labels
from shiftlab.report.results import Results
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


def contests(results: Results) -> list[Contest]:
    """The user's comparisons and the papers' main ones, or else the widest that there is."""
    tables = [item for item in results.study.items if isinstance(item, Table)]
    tables = [table for table in tables if not table.parent]
    found = [each for table in tables if table.group == "own" for each in _split(results, table)]
    by_name = {table.name: table for table in tables}
    for paper in PAPERS.values():
        main = (
            Contest(name, name, contest.entries)
            for name, target in paper.headline
            for contest in (_split(results, by_name[name]) if name in by_name else ())
            if contest.entries[0].need.target == target
        )
        found += islice(main, 1)
    if not found:
        rest = [contest for table in tables for contest in _split(results, table)]
        found = sorted(rest, key=lambda c: -len({entry.need.method for entry in c.entries}))[:1]
    return found


def _split(results: Results, table: Table) -> list[Contest]:
    """The table's errors, grouped so that only the method and its settings vary in a group."""
    study = results.study
    groups: dict[tuple[object, ...], dict[str, tuple[Row, Need]]] = defaultdict(dict)
    orders = {need.order for need in table.needs() if need.method != "source"}
    for row in table.rows:
        for column in table.columns:
            need = table.need(row, column)
            if column.measure == "error" and not column.part and (runs := results.summaries(need)):
                model = need.model.removesuffix("_ttt")  # TTT needs a twin of the others' model
                order = min(orders) if len(orders) == 1 else need.order  # Source joins the others
                levels = frozenset(run["severity"] for run in runs)
                kind = (model, need.target, levels, order)
                groups[*kind, need.batch_size].setdefault(runs[0]["id"], (row, need))
    found = []
    for group in groups.values():
        cells = list(group.values())
        first = cells[0][1]
        name = [table.name]
        if len({kind[1] for kind in groups}) > 1:
            name.append(study.target(first))
        if len({kind[2] for kind in groups if kind[1] == first.target}) > 1:
            name.append("severity_" + "_".join(map(str, first.severities)))
        entries = (_entry(study, table, row, need, [n for _, n in cells]) for row, need in cells)
        found.append(Contest("_".join(name), table.name, tuple(entries)))
    return found


def _entry(study: Study, table: Table, row: Row, need: Need, rivals: list[Need]) -> Entry:
    """Named by the user's label, or by the method and the settings that tell it from its kin."""
    kin = [study.settings(rival) for rival in rivals if rival.method == need.method]
    apart = ", ".join(
        f"{name} {spell(value)}"
        for name, value in study.settings(need).items()
        if name in need.settings and any(other.get(name) != value for other in kin)
    )
    suffix = f" ({apart})" if apart else ""
    last, label = row.labels[-1], study.method(need.method).title + suffix
    worded = isinstance(last, About) and last.topic == "method" and last != METHOD
    if worded or (isinstance(last, str) and table.headings[-1] == "Method"):
        label = row_labels(study, table, row)[-1]
    return Entry(need.method + suffix, label, need)
