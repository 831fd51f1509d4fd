"""A caption says what was run, and how to read the marks."""

from collections import defaultdict
from collections.abc import Iterator

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.papers.declare import Times
from shiftlab.papers.table import ABBREVIATIONS, in_words
from shiftlab.report.tables.cells import NOT_MEASURED, NOT_RUN, OFF_GRID, Cell, Grid
from shiftlab.report.tables.labels import listing, spell
from shiftlab.study.study import Study

MARKS = {"collapsed": "†", "diverged": "‡"}
_MEASURES = {
    "error": "top-1 error in percent",
    "seconds": "seconds for one run",
    "memory_mb": "its peak memory",
    "stepped": "the share of its batches that led to an update",
    "filters": "the share of its images that passed each filter",
}
_EMPTY = {
    OFF_GRID: "this scale's grid leaves those runs out",
    NOT_RUN: "the results lack some of those runs",
    NOT_MEASURED: "those runs did not record it",
}


def caption(study: Study, grid: Grid) -> str:
    return " ".join(filter(None, [what_ran(study, grid.cells), legend(grid), grid.table.note]))


def what_ran(study: Study, cells: list[Cell]) -> str:
    cells = [cell for cell in cells if cell.records]
    if not cells:
        return ""
    parts = [_measures(cells), *_pairings(study, cells), *_conditions(cells)]
    return " ".join([*parts, *_settings(study, cells)])


def legend(grid: Grid) -> str:
    table, sentences = grid.table, []
    if any(cell.best for cell in grid.cells):
        blocks = table.best == "column" and len({row.block for row, _ in grid.rows}) > 1
        sentences.append(f"Bold is the lowest of each {table.best}{' in its block' * blocks}.")
    sentences += marks(grid.cells)
    rows, columns = len(table.rows) - len(grid.rows), len(table.columns) - len(grid.columns)
    if not grid.rows:
        sentences.append("It is empty, because this scale's grid leaves out all of its runs.")
    elif rows or columns:
        gone = [_count(n, noun) for n, noun in [(rows, "row"), (columns, "column")] if n]
        sentences.append(f"Left out, as off this scale's grid: {listing(gone)}.")
    return " ".join(sentences)


def marks(cells: list[Cell]) -> list[str]:
    faults, gaps = {f for cell in cells for f in cell.faults}, {cell.empty for cell in cells}
    return [
        *(f"{MARKS[f]} A run {f}, and is kept in the mean." for f in MARKS if f in faults),
        *(f"“{gap.capitalize()}”: {_EMPTY[gap]}." for gap in _EMPTY if gap in gaps),
    ]


def _count(n: int, noun: str) -> str:
    return f"{n} {noun}{'s' * (n != 1)}"


def _measures(cells: list[Cell]) -> str:
    text = listing(_MEASURES[cell.column.measure] for cell in cells)
    text = text[0].upper() + text[1:]
    adapted = [cell for cell in cells if cell.need.method != "source"]
    seeds = dict.fromkeys(tuple(dict.fromkeys(r["seed"] for r in c.records)) for c in adapted)
    if not seeds:
        return f"{text}, without adaptation."
    how = [
        f"mean ± sample deviation over seeds {listing(s)}" if s[1:] else f"with seed {s[0]}"
        for s in seeds
    ]
    return f"{text}, {', or '.join(how)}{'; Source runs once' * (len(adapted) < len(cells))}."


def _pairings(study: Study, cells: list[Cell]) -> Iterator[str]:
    """Which models meet which data. Models with one source and the same targets go together."""
    sizes: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for cell in cells:
        seen = sizes[study.bind(cell.need.model)][study.target(cell.need)]
        seen.update(record["images"] for record in cell.records)
    groups = defaultdict(list)
    for name, targets in sizes.items():
        model = study.models.spec(name)
        met = ", or ".join(
            f"{' or '.join(f'{n:,}' for n in sorted(counts))} images of "
            + study.data.spec(data).label
            for data, counts in targets.items()
        )
        groups[study.data.spec(model.source).label, met].append(model.label)
    for (source, met), labels in groups.items():
        who = listing(labels) if len(labels) <= 4 else f"{len(labels)} as labelled"
        yield f"Model{'s' * (len(labels) > 1)}: {who}, trained on {source}; a run has {met}."


def _conditions(cells: list[Cell]) -> Iterator[str]:
    records = [record for cell in cells for record in cell.records]
    found = {name for joined in {r["corruption"] for r in records} for name in joined.split("+")}
    if names := [name for name in CORRUPTIONS if name in found]:
        headings = {cell.column.label for cell in cells}
        words = [
            in_words(name) + f" ({ABBREVIATIONS[name]})" * (ABBREVIATIONS[name] in headings)
            for name in names
        ]
        which = f"all {len(names)}" if len(names) == len(CORRUPTIONS) else listing(words)
        levels = sorted({record["severity"] for record in records} - {0})
        unbroken = 2 < len(levels) == levels[-1] - levels[0] + 1
        span = f"{levels[0]} to {levels[-1]}" if unbroken else listing(levels)
        severity = f"severit{'ies' if levels[1:] else 'y'} {span}"
        yield f"Corruption{'s' * (len(names) > 1)}: {which}, at {severity}."
    orders = {cell.need.order for cell in cells}
    if orders == {"dirichlet"}:
        yield f"Stream: Dirichlet, with concentration {spell(cells[0].need.concentration)}."
    elif len(orders) == 1 and orders != {"shuffled"}:
        yield f"Stream: {orders.pop()}, with no reset."
    batches = " or ".join(dict.fromkeys(str(cell.need.batch_size) for cell in cells))
    precisions = " or ".join(sorted({record["precision"] for record in records}))
    yield f"Batches of {batches}, in {precisions}."
    if any(cell.column.measure == "seconds" for cell in cells):
        yield f"Hardware: {listing(record['hardware'] for record in records)}."


def _settings(study: Study, cells: list[Cell]) -> Iterator[str]:
    """What params.yaml changes in the methods' own defaults, where the table does not set it."""
    needs = {(c.need.method, repr(c.need.settings)): c.need for c in cells}.values()
    factor = study.scale.grid.rate_factor
    if factor != 1 and any(study.settings(need).get("optimizer") == "sgd" for need in needs):
        yield f"SGD rates are {spell(factor)} times the standard ones."
    changes: dict[str, dict[str, None]] = defaultdict(dict)
    for need in needs:
        method = study.method(need.method)
        given = (study.params.methods | study.params.own_methods).get(need.method, {})
        for name, value in (given | study.scale.grid.methods.get(need.method, {})).items():
            if spell(value) != spell(method.Settings.model_fields[name].default):
                used = study.settings(need)[name]
                if name not in need.settings or isinstance(need.settings[name], Times):
                    changes[method.title][f"{name} = {spell(used)}"] = None
    if changes:
        listed = "; ".join(f"{title} has {listing(each)}" for title, each in changes.items())
        yield f"Unlike the defaults, {listed}."
