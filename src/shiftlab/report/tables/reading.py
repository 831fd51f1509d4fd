"""Sentences that read a table: what its paper found, what we find, and whether the two agree."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import pandas as pd
from funcy import group_values

from shiftlab.papers.declare import Need
from shiftlab.papers.table import in_words
from shiftlab.report.labels import column_label, row_labels
from shiftlab.report.markup import bullets, escape
from shiftlab.report.published import reference
from shiftlab.report.results import Results
from shiftlab.report.tables.cells import Cell, Filled
from shiftlab.report.verdicts import NEGLIGIBLE
from shiftlab.report.words import listing, quoted, signed, span
from shiftlab.study.study import Study

AGREED, OPPOSED = 0.7, -0.5  # rank correlations
LARGE_SHARE = 1 / 3  # of a gain, for one corruption
_NAMED = 3  # the most comparisons that a sentence names


class Rival(NamedTuple):
    name: str
    cell: Cell
    error: float


Rankings = Mapping[str, Sequence[Rival]]  # what a comparison is on → its rivals, the lowest first


def read(results: Results, grid: Filled) -> str:
    """A Markdown list. It is empty for a table that compares nothing."""
    ours, theirs = rankings(results.study, grid), rankings(reference(), grid, printed=True)
    timed, said = all(column.measure == "seconds" for column in grid.columns), {}
    if theirs:
        said["Published:"] = _leaders(theirs, timed)
    if ours:
        found = [_leaders(ours, timed), *_harm(ours), *([] if timed else _carriers(results, ours))]
        said["We find:"] = " ".join(found)
    if theirs and results.study.scale.verdicts:
        said["Do they agree?"] = _agreement(ours)
    return bullets(f"**{topic}** {escape(text)}" for topic, text in (said or _alone(grid)).items())


def _alone(grid: Filled) -> dict[str, str]:
    """A table with one mean has no rivals to rank, so its corruptions are ranked instead."""
    means = [cell for cell in grid.cells if cell.mean is not None and not cell.column.part]
    if len(means) != 1 or not (theirs := means[0].published):
        return {}
    said = {"Published:": f"{theirs.mean:.1f} %.", "We find:": f"{means[0].mean:.1f} %."}
    parts = _side_by_side(cell for cell in grid.cells if cell.column.part)
    if len(parts) >= 5 and (correlation := _correlation(parts)) is not None:
        said["Do they agree?"] = f"By corruption, the rank correlation is {signed(correlation)}."
    return said


def rankings(study: Study, grid: Filled, printed: bool = False) -> Rankings:
    """Of our errors or the `printed` ones, under the names that `study` has for things."""
    found: dict[str, list[Rival]] = {}
    for cells in grid.comparisons() if grid.table.best else ():
        errors = [_printed(cell) if printed else cell.mean for cell in cells]
        if sum(error is not None for error in errors) > 1:
            where, names = _names(study, grid, cells)
            every = zip(names, cells, errors, strict=True)
            rivals = (Rival(name, cell, error) for name, cell, error in every if error is not None)
            place = f"{where}, {names[-1]}'s block" if where in found else where
            found[place] = sorted(rivals, key=lambda rival: rival.error)
    return found


def _printed(cell: Cell) -> float | None:
    return cell.published.mean if cell.published else None


def carrier(results: Results, better: Need, worse: Need) -> str | None:
    """Such as "pixelate alone gives 41 %", where one corruption gives much of a clear gain."""
    ours, theirs = (
        group_values((run["corruption"], run["error"]) for run in results.summaries(need))
        for need in (better, worse)
    )
    gains = {name: fmean(theirs[name]) - fmean(ours[name]) for name in ours if name in theirs}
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


def _leaders(found: Rankings, timed: bool) -> str:
    """A sentence for each row that is lowest somewhere, with its margin over the next."""
    noun, unit = ("time", "s") if timed else ("error", "%")
    wins = defaultdict(list)
    for where, rivals in found.items():
        best = [each.name for each in rivals if round(each.error, 1) == round(rivals[0].error, 1)]
        who = listing(best) if len(best) <= _NAMED else "Several rows"
        lead = f"{who} {'share' if len(best) > 1 else 'has'} the lowest {noun}"
        wins[lead].append((where, rivals[0], rivals[len(best) :]))
    sentences = []
    for text, won in sorted(wins.items(), key=lambda pair: -len(pair[1])):
        if len(won) > 1:
            text += f" in {len(won)} of {len(found)} comparisons"
            if len(won) < len(found) and len(won) <= _NAMED:
                text += f" ({'; '.join(where for where, _, _ in won)})"
            if margins := [rest[0].error - first.error for _, first, rest in won if rest]:
                text += f", by {span(margins, '.1f')} {'seconds' if timed else 'points'}"
        else:
            ((where, first, rest),) = won
            text += f"{f' for {where}' if len(found) > 1 else ''}: {first.error:.1f} {unit}"
            text += f", against {rest[0].error:.1f} for {rest[0].name}" if rest else ""
        sentences.append(f"{text}.")
    return " ".join(sentences)


def _harm(found: Rankings) -> Iterator[str]:
    """Where adapting does worse than not adapting."""
    worse = defaultdict(list)
    for where, rivals in found.items():
        source = min((r.error for r in rivals if r.cell.need.method == "source"), default=math.inf)
        for each in rivals:
            if each.cell.need.method != "source" and each.error > source + NEGLIGIBLE:
                worse[each.name].append(where)
    together = defaultdict(list)
    for name, places in worse.items():
        where = "; ".join(places) if len(places) <= _NAMED else f"{len(places)} comparisons"
        together[f" ({where})" if len(found) > 1 else ""].append(name)
    if groups := [
        (listing(names) if len(names) <= 2 * _NAMED else f"{len(names)} rows") + where
        for where, names in together.items()
    ]:
        yield f"Worse than no adaptation: {'; '.join(groups)}."


def _carriers(results: Results, found: Rankings) -> Iterator[str]:
    for where, (best, second, *_) in found.items() if len(found) <= _NAMED else ():
        if said := carrier(results, best.cell.need, second.cell.need):
            place = f" ({where})" if len(found) > 1 else ""
            yield f"Of the lead of {best.name} over {second.name}{place}, {said}."


def _side_by_side(cells: Iterable[Cell]) -> pd.DataFrame:
    both = [(_printed(cell), cell.mean) for cell in cells if cell.published]
    return pd.DataFrame(both, columns=["theirs", "ours"])


def _correlation(both: pd.DataFrame) -> float | None:
    """Spearman's. There is none if either side is constant."""
    return both.corr("spearman").iloc[0, 1] if (both.nunique() > 1).all() else None


def _agreement(ours: Rankings) -> str:
    """On the rows that have a published number."""
    same, correlations, moves = [], [], []
    for where, rivals in ours.items():
        both = _side_by_side(rival.cell for rival in rivals)
        if len(both) > 1:
            same.append((both.round(1) == both.round(1).min()).all(axis=1).any())
            if (correlation := _correlation(both)) is not None:
                correlations.append(correlation)
            names = (rival.name for rival in rivals if rival.cell.published)
            for name, (before, after) in zip(names, both.rank().to_numpy(), strict=True):
                moves.append((abs(before - after), name, before, after, where))
    mean = fmean(correlations) if correlations else 0.0
    if mean <= OPPOSED:
        text = f"No, the ranking is {'largely ' if mean > -0.9 else ''}reversed."
    elif all(same) and mean >= AGREED:
        text = "Yes."
    else:
        text = "In part." if any(same) or mean >= AGREED else "No."
    text += f" Of the published rows, {'the same' if any(same) else 'another'} one is lowest here"
    if any(same) and not all(same):
        text += f" in {sum(same)} of {len(same)} comparisons"
    if correlations:
        text += f", and the {'mean ' if len(same) > 1 else ''}rank correlation is {signed(mean)}"
    far, name, before, after, where = max(moves, key=lambda move: move[0])
    if far >= 2:
        place = f" ({where})" if len(same) > 1 else ""
        text += f". {name} moves most, from rank {before:g} to {after:g}{place}"
    return f"{text}."
