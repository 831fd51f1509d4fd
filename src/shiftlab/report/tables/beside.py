"""A table's cells beside the published ones. Only a matching run gets a difference."""

from collections.abc import Iterator
from dataclasses import replace

from shiftlab.papers import PAPERS
from shiftlab.report import published
from shiftlab.report.captions import Account
from shiftlab.report.labels import column_label, number, row_labels
from shiftlab.report.results import Results
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.tables.legend import key
from shiftlab.report.tables.sheet import Entry, Line, Sheet, entry
from shiftlab.report.words import listing, named, signed

# What a paper leaves open, said wherever a cell's paper, table, target or method is the key.
_CAVEATS = {
    "nhl": "The NHL paper leaves its batch size and several settings open, so these are assumed.",
    "imagenet_c_5000": "So are its subset of ImageNet-C, the resizing of that, and its ResNet-18.",
    "cfa_08": "The paper prints 24.8 and 23.4 for its ResNets, where torchvision records 23.87 and "
    "22.63 for the same weights. So expect those two to miss by about a point.",
    "imagenet_sketch": "The paper counts 50,000 sketches; the public release has 50,889.",
    "dua": "DUA's own code reports its best step, chosen by the labels; this is its last.",
}


def sheet(results: Results, whole: Filled) -> Sheet:
    """For each row that has a published cell: our line, the published one, and their difference."""
    study, paper, table = results.study, published.reference(), whole.table
    grid, spreads = whole.where(lambda cell: cell.published), whole.has_spreads
    sources = [("this run", study), ("published", paper)]
    if any(cell.difference is not None for cell in grid.cells):
        sources.append(("difference", paper))
    lines = []
    for block, (row, cells) in enumerate(grid.rows):
        entries = zip(*(_entries(cell, table.decimals, spreads) for cell in cells), strict=True)
        for (name, whose), line in zip(sources, entries, strict=False):
            lines.append(Line([*row_labels(whose, table, row), name], line, str(block)))
    names = [(column_label(study, table, c), column_label(paper, table, c)) for c in grid.columns]
    return Sheet(
        f"{table.name}_published",
        f"{number(table)}, beside the published numbers: {table.title}",
        _caption(results, grid.paired),
        [*table.headings, "From"],
        [ours if ours == theirs else f"{ours} (published: {theirs})" for ours, theirs in names],
        lines,
        " ".join(filter(None, _key(results, whole))),
    )


def _entries(cell: Cell, decimals: int, spreads: bool) -> tuple[Entry, Entry, Entry]:
    if not (theirs := cell.published):
        return Entry(), Entry("unknown" if cell.runs else ""), Entry()
    spread = "" if theirs.std is None else f"{theirs.std:.{decimals}f}"
    return (
        replace(entry(cell, decimals, spreads), bold=False),
        Entry(f"{theirs.mean:.{decimals}f}", spread),
        Entry("no match" if cell.difference is None else signed(cell.difference, decimals)),
    )


def _caption(results: Results, cells: list[Cell]) -> str:
    ran = Account(results, (cell.need for cell in cells)).briefly()
    if not any(cell.differs for cell in cells):
        return f"These runs match the published setup, as far as it is known. This run: {ran}"
    some = "Not a reproduction" if all(cell.differs for cell in cells) else "A reproduction in part"
    return f"{some}. This run: {ran}"


def _key(results: Results, grid: Filled) -> Iterator[str]:
    paper, table, cells = published.reference(), grid.table, grid.paired
    models = [paper.model_spec(cell.need) for cell in cells]
    data = listing(paper.target_spec(cell.need).label for cell in cells)
    # Where the source does not say which model it used, neither can we.
    known = any(cell.published and not cell.published.unmatched for cell in cells)
    who = f" for {listing(model.label for model in models)}" if known else ""
    yield f"Published by {PAPERS[table.group].source},{who} on {data}."
    if fields := [field for cell in cells for field in cell.differs]:
        yield f"Our runs differ in {named(fields)}; the CSV file says which for each cell."
    if any(cell.published and not cell.published.is_printed for cell in cells):
        yield "Each published mean is taken over the corruptions and severities that ran here."
    if not all(cell.differs for cell in cells):
        yield "A difference is this run less the published, and is given where the setups match."
    yield key(results, grid, cells)
    topics = {x for cell in cells for x in (cell.need.target, cell.need.method)}
    topics |= {table.group, table.name}
    yield from (caveat for topic, caveat in _CAVEATS.items() if topic in topics)
    if len(cells) < sum(cell.table == table.name for cell in published.cells()):
        yield "Published cells that no run here is like are left out."
