"""Sentences that read a table: what its paper found, what we find, and whether the two agree."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import pandas as pd

from shiftlab.papers.declare import Need
from shiftlab.papers.table import in_words
from shiftlab.report import published
from shiftlab.report.labels import column_label, row_labels
from shiftlab.report.markup import bullets, escape
from shiftlab.report.results import Results
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.verdicts import NEGLIGIBLE
from shiftlab.report.words import listing, quoted, signed, span
from shiftlab.study.study import Study

AGREED, OPPOSED = 0.7, -0.5  # rank correlations
LARGE_SHARE = 1 / 3  # of a gain, for one corruption
_NAMED = 3  # the most comparisons that a sentence names


@dataclass(frozen=True)
class Rival:
    name: str
    need: Need
    error: float


Rankings = Mapping[str, Sequence[Rival]]  # what a comparison is on → its rivals, the lowest first


def read(results: Results, grid: Filled) -> str:
    """A Markdown list. It is empty for a table that compares nothing."""
    study, lines = results.study, []
    ours, theirs = rankings(study, grid), rankings(published.reference(), grid, printed=True)
    matched = rankings(study, grid, printed=True)
    timed = all(column.measure == "seconds" for column in grid.columns)
    if theirs:
        lines.append(f"**Published:** {escape(_leaders(theirs, timed))}")
    if ours:
        said = [_leaders(ours, timed), *_harm(ours), *([] if timed else _carriers(results, ours))]
        lines.append(f"**We find:** {escape(' '.join(said))}")
    if matched and study.scale.verdicts:
        lines.append(f"**Do they agree?** {escape(_agreement(ours, matched))}")
    return bullets(lines) or _alone(grid)


def _alone(grid: Filled) -> str:
    """For a table with one mean, and so no ranking."""
    means = [cell for cell in grid.cells if cell.mean is not None and not cell.column.part]
    if len(means) == 1 and (theirs := published.lookup(grid.table.name, means[0].need)):
        return f"- **Published:** {theirs.mean:.1f} %.\n- **We find:** {means[0].mean:.1f} %."
    return ""


def rankings(study: Study, grid: Filled, printed: bool = False) -> Rankings:
    """Of our errors or the `printed` ones, under the names that `study` has for things."""
    found: dict[str, list[Rival]] = {}
    for cells in grid.rivals() if grid.table.best else ():
        values = [published.lookup(grid.table.name, c.need) if printed else c for c in cells]
        if sum(value is not None for value in values) > 1:
            where, names = _names(study, grid, cells)
            rivals = zip(names, cells, values, strict=True)
            known = (
                Rival(name, c.need, v.mean) for name, c, v in rivals if v and v.mean is not None
            )
            place = f"{where}, {names[-1]}'s block" if where in found else where
            found[place] = sorted(known, key=lambda rival: rival.error)
    return found


def carrier(results: Results, better: Need, worse: Need) -> str | None:
    """Such as "pixelate alone gives 41 %", where one corruption gives much of a clear gain."""
    errors: dict[str, tuple[list[float], ...]] = defaultdict(lambda: ([], []))
    for side, need in enumerate((better, worse)):
        for run in results.summaries(need):
            errors[run["corruption"]][side].append(run["error"])
    gains = {name: fmean(b) - fmean(a) for name, (a, b) in errors.items() if a and b}
    if len(gains) < 3 or fmean(gains.values()) <= NEGLIGIBLE:
        return None
    most = max(gains, key=gains.__getitem__)
    if (share := gains[most] / sum(gains.values())) < max(LARGE_SHARE, 2 / len(gains)):
        return None
    return f"{in_words(most)} alone gives {'all' if share >= 1 else f'{100 * share:.0f} %'}"


def _names(study: Study, grid: Filled, cells: list[Cell]) -> tuple[str, list[str]]:
    """What the cells share, and what tells each from the others."""
    table = grid.table
    labels = [
        list(map(_term, table.headings, row_labels(study, table, cell.row))) for cell in cells
    ]
    if table.best == "row":
        return labels[0][0], [quoted(column_label(study, table, c.column)) for c in cells]
    varies = [len(set(each)) > 1 for each in zip(*labels, strict=True)]
    if {"Model", "Method"} <= set(table.headings):
        varies[table.headings.index("Model")] = False  # but for TTT, which runs on its twin
    shared = [label for label, differs in zip(labels[0], varies, strict=True) if not differs]
    if sum(column.measure == "error" and not column.part for column in grid.columns) > 1:
        shared.append(column_label(study, table, cells[0].column))
    apart = [
        [x for x, differs in zip(each, varies, strict=True) if differs] or each for each in labels
    ]
    firsts, names = [each[0] for each in apart], []
    for first, *rest in apart:
        detail = ", ".join(filter(None, rest)) if firsts.count(first) > 1 else ""
        names.append(f"{first} ({detail})" if detail else first)
    return ", ".join(filter(None, shared)), names


def _term(heading: str, label: str) -> str:
    if heading in ("Method", "Model", "Target"):
        return quoted(label)
    if not label or heading == "Batch":
        return ""
    return f"“{label}”" if heading in ("Parameters", "Change") else f"{heading} = {label}"


def _lowest(rivals: Sequence[Rival]) -> list[Rival]:
    return [each for each in rivals if round(each.error, 1) == round(rivals[0].error, 1)]


def _leaders(found: Rankings, timed: bool) -> str:
    wins, (noun, unit) = defaultdict(list), ("time", "s") if timed else ("error", "%")
    for where, rivals in found.items():
        best = _lowest(rivals)
        who = listing(each.name for each in best) if len(best) <= _NAMED else "Several rows"
        wins[f"{who} {'share' if best[1:] else 'has'}"].append(
            (where, best[0], rivals[len(best) :])
        )
    sentences = []
    for who, won in sorted(wins.items(), key=lambda pair: -len(pair[1])):
        (where, first, rest), text = won[0], f"{who} the lowest {noun}"
        if won[1:]:
            text += f" in {len(won)} of {len(found)} comparisons"
            if len(found) > len(won) <= _NAMED:
                text += f" ({'; '.join(where for where, _, _ in won)})"
            if margins := [rest[0].error - first.error for _, first, rest in won if rest]:
                text += f", by {span(margins, '.1f')} points"
        else:
            text += f"{f' for {where}' if len(found) > 1 else ''}: {first.error:.1f} {unit}"
            text += f", against {rest[0].error:.1f} for {rest[0].name}" if rest else ""
        sentences.append(f"{text}.")
    return " ".join(sentences)


def _harm(found: Rankings) -> Iterator[str]:
    """Where adapting does worse than not adapting."""
    worse = defaultdict(list)
    for where, rivals in found.items():
        source = next((each.error for each in rivals if each.need.method == "source"), 100)
        for each in rivals:
            if each.need.method != "source" and each.error > source + NEGLIGIBLE:
                worse[each.name].append(where)
    together = defaultdict(list)
    for name, places in worse.items():
        where = "; ".join(places) if len(places) <= _NAMED else f"{len(places)} comparisons"
        together[f" ({where})" if len(found) > 1 else ""].append(name)
    if together:
        groups = (
            (listing(names) if len(names) <= 2 * _NAMED else f"{len(names)} rows") + where
            for where, names in together.items()
        )
        yield f"Worse than no adaptation: {'; '.join(groups)}."


def _carriers(results: Results, found: Rankings) -> Iterator[str]:
    for where, (best, second, *_) in found.items() if len(found) <= _NAMED else ():
        if said := carrier(results, best.need, second.need):
            place = f" ({where})" if len(found) > 1 else ""
            yield f"Of the lead of {best.name} over {second.name}{place}, {said}."


def _agreement(ours: Rankings, theirs: Rankings) -> str:
    """On the rows that have a published number."""
    same, correlations, moves = 0, [], []
    for where, printed in theirs.items():
        ran = [each for each in ours[where] if any(each.need is p.need for p in printed)]
        same += bool({r.name for r in _lowest(ran)} & {r.name for r in _lowest(printed)})
        ranks = pd.DataFrame([{r.name: r.error for r in side} for side in (printed, ran)]).T.rank()
        if (ranks.nunique() > 1).all():
            correlations.append(ranks[0].corr(ranks[1]))
        moves += [(abs(a - b), name, a, b, where) for name, a, b in ranks.itertuples()]
    mean = fmean(correlations) if correlations else 0.0
    if mean <= OPPOSED:
        answer = f"No, the ranking is {'largely ' if mean > -0.9 else ''}reversed."
    elif same == len(theirs) and mean >= AGREED:
        answer = "Yes."
    else:
        answer = "In part." if same or mean >= AGREED else "No."
    leader = "the same" if same else "another"
    often = f" in {same} of {len(theirs)} comparisons" if 0 < same < len(theirs) else ""
    text = f"{answer} Of the published rows, {leader} one is lowest here{often}"
    if correlations:
        text += f", and the {'mean ' if correlations[1:] else ''}rank correlation is {signed(mean)}"
    far, name, before, after, where = max(moves, key=lambda move: move[0])
    place = f" ({where})" if len(theirs) > 1 else ""
    return f"{text}." + (
        f" {name} moves most, from rank {before:g} to {after:g}{place}." if far >= 2 else ""
    )
