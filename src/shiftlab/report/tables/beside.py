"""A table's cells beside the published ones. Only a matching run gets a difference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import pandas as pd

from shiftlab.papers import PAPERS
from shiftlab.report import published
from shiftlab.report.captions import Account
from shiftlab.report.labels import column_label, number, row_labels
from shiftlab.report.published.match import Matcher
from shiftlab.report.results import Results
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.tables.legend import key
from shiftlab.report.tables.sheet import Entry, Line, Sheet, entry
from shiftlab.report.words import listing, named, signed

# What a paper leaves open, said wherever a cell's paper, target or method is the key.
_CAVEATS = {
    "nhl": "The NHL paper leaves its batch size and several settings open, so these are assumed.",
    "imagenet_c_5000": "So are its subset of ImageNet-C and its ResNet-18 checkpoint.",
    "imagenet_sketch": "The paper counts 50,000 sketches; the public release has 50,889.",
    "dua": "DUA's own code reports its best step, chosen by the labels; this is its last.",
}


@dataclass(frozen=True)
class Pair:
    ours: Cell
    theirs: published.Published
    differs: list[str]  # the fields

    @property
    def difference(self) -> float | None:
        """Ours less theirs, if ours is a reproduction."""
        return None if self.ours.mean is None or self.differs else self.ours.mean - self.theirs.mean


def pairs(matcher: Matcher, grid: Filled) -> list[Pair]:
    return [
        Pair(cell, theirs, matcher.differences(cell.need, cell.runs, theirs))
        for cell in grid.cells
        if cell.runs and (theirs := published.lookup(grid.table.name, cell.need))
    ]


def sheet(results: Results, grid: Filled, found: list[Pair]) -> Sheet:
    """For each row that has a published cell: our line, the published one, and their difference."""
    study = results.study
    table, paper, spreads = grid.table, published.reference(), grid.has_spreads
    columns = [c for c in grid.columns if any(pair.ours.column is c for pair in found)]
    lines = []
    for i, (_, group) in enumerate(groupby(found, lambda pair: id(pair.ours.row))):
        by_column = {id(pair.ours.column): pair for pair in group}
        cells = [by_column.get(id(column)) for column in columns]
        row = next(filter(None, cells)).ours.row
        ours, theirs = row_labels(study, table, row), row_labels(paper, table, row)
        parts = [_entries(pair, table.decimals, spreads) for pair in cells]
        lines.append(Line([*ours, "this run"], [part[0] for part in parts], str(i)))
        lines.append(Line([*theirs, "published"], [part[1] for part in parts], str(i)))
        if any(pair.difference is not None for pair in found):
            lines.append(Line([*theirs, "difference"], [part[2] for part in parts], str(i)))
    names = [(column_label(study, table, c), column_label(paper, table, c)) for c in columns]
    return Sheet(
        f"{table.name}_published",
        f"{number(table)}, beside the published numbers: {table.title}",
        _caption(results, grid, found),
        [*table.headings, "From"],
        [ours if ours == theirs else f"{ours} (published: {theirs})" for ours, theirs in names],
        lines,
        " ".join(filter(None, _key(results, grid, found))),
    )


def _entries(pair: Pair | None, decimals: int, spreads: bool) -> tuple[Entry, Entry, Entry]:
    if pair is None:
        return Entry(), Entry("unknown"), Entry()
    spread = "" if pair.theirs.std is None else f"{pair.theirs.std:.{decimals}f}"
    gap = pair.difference
    return (
        replace(entry(pair.ours, decimals, spreads), bold=False),
        Entry(f"{pair.theirs.mean:.{decimals}f}", spread),
        Entry("no match" if gap is None else signed(gap, decimals)),
    )


def _caption(results: Results, grid: Filled, found: list[Pair]) -> str:
    ran = Account(results, (pair.ours.need for pair in found)).briefly()
    if not any(pair.differs for pair in found):
        return f"These runs match the published setup, as far as it is known. This run: {ran}"
    some = "Not a reproduction" if all(pair.differs for pair in found) else "A reproduction in part"
    return f"{some}. This run: {ran}"


def _key(results: Results, grid: Filled, found: list[Pair]) -> Iterator[str]:
    paper, cells = published.reference(), [pair.ours for pair in found]
    models = [paper.models.spec(paper.bind(cell.need.model)) for cell in cells]
    data = listing(paper.data.spec(paper.target(cell.need)).label for cell in cells)
    # Where the source does not say which model it used, neither can we.
    known = not all(pair.theirs.unmatched for pair in found)
    who = f" for {listing(model.label for model in models)}" if known else ""
    yield f"Published by {PAPERS[grid.table.group].source},{who} on {data}."
    if fields := [field for pair in found for field in pair.differs]:
        yield f"Our runs differ in {named(fields)}; the CSV file says which for each cell."
    if not all(pair.differs for pair in found):
        yield "A difference is this run less the published, and is given where the setups match."
    yield key(results, grid, cells)
    yield from _agreement(found)
    matched = zip(found, models, strict=True)
    if trained := [model.label for pair, model in matched if model.recipe and not pair.differs]:
        yield f"The authors' own weights are not public for {listing(trained)}, trained here."
    topics = {
        grid.table.group,
        *(x for cell in cells for x in (cell.need.target, cell.need.method)),
    }
    yield from (caveat for topic, caveat in _CAVEATS.items() if topic in topics)
    if len(found) < sum(cell.table == grid.table.name for cell in published.cells()):
        yield "Published cells that have no run here are left out."


def _agreement(found: list[Pair]) -> Iterator[str]:
    """For a table of one row: whether the corruptions rank alike."""
    parts = [pair for pair in found if pair.ours.column.part and pair.ours.mean is not None]
    if len({id(pair.ours.row) for pair in found}) == 1 and len(parts) >= 5:
        both = pd.DataFrame([(pair.ours.mean, pair.theirs.mean) for pair in parts])
        if (both.nunique() > 1).all():
            correlation = both[0].corr(both[1], method="spearman")
            yield f"The two rows rank the corruptions with a correlation of {correlation:.2f}."
