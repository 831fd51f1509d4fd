"""The figure that opens a report."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from shiftlab.report import published, style
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import Drawing, bars, grid, whiskers, wrap
from shiftlab.report.headline import Contest
from shiftlab.report.labels import number
from shiftlab.report.published.match import Matcher
from shiftlab.report.results import Results

PANELS = 6


def headline(results: Results, every: Sequence[Contest]) -> Drawing:
    shown, across = every[:PANELS], 3 if len(every) == 3 else min(len(every), 2)
    labels = [[wrap(entry.label, 14 if across > 2 else 28) for entry in c.entries] for c in shown]
    tallest = max(len(each) * max(label.count("\n") / 2 + 1.5 for label in each) for each in labels)
    canvas, panels = grid(
        len(shown), across, 1.2 + 0.15 * tallest, style.PAGE if across > 1 else 4.4
    )
    for axes, contest, names in zip(panels, shown, labels, strict=True):
        needs, printed = [entry.need for entry in contest.entries], _published(results, contest)
        bars(axes, results, needs, [""] * len(needs), height=0.5 if printed else 0.7)
        axes.set_yticklabels(names)
        if printed:
            _beneath(axes, printed)
        # TTT's twin of the model would double the title, so the caption speaks for it.
        account = Account(results, (need for need in needs if need.model == needs[0].model))
        table = results.study.catalogue[contest.table]
        lines = [
            number(table) if table.group in ("cfa", "nhl") else table.title,
            *account.subject(),
        ]
        axes.set_title(
            "\n".join(wrap(line, 30 if across > 2 else 42) for line in lines), fontsize=7
        )
        axes.set_xlabel("Error (%)")
    drawn = (entry.need for contest in shown for entry in contest.entries)
    caption = f"Top-1 error; lower is better. The dotted line is Source.{whiskers(results, drawn)}"
    if any(axes.get_legend_handles_labels()[0] for axes in panels):
        caption += " Hatched bars are published, in their authors' own set-up."
    if any(len({entry.need.model for entry in contest.entries}) > 1 for contest in shown):
        caption += " TTT runs on a twin of the model, trained with its rotation branch."
    if len(every) > PANELS:
        caption += f" These are the first {PANELS} of {len(every)} comparisons."
    return Drawing(canvas, caption)


def _published(results: Results, contest: Contest) -> dict[int, float]:
    """The published error for each place, where we have its source data and all its streams."""
    matcher, found = Matcher(results.study), {}
    for place, entry in enumerate(contest.entries):
        if cell := published.lookup(contest.table, entry.need):
            differs = matcher.differences(entry.need, results.summaries(entry.need))
            if {"source data", "corruptions", "severities"}.isdisjoint(differs):
                found[place] = cell.mean
    return found


def _beneath(axes: Axes, errors: dict[int, float]) -> None:
    look: dict[str, Any] = {
        "color": "white",
        "edgecolor": "black",
        "linewidth": 0.5,
        "hatch": "//////",
    }
    places = [place + 0.42 for place in errors]
    thin = axes.barh(places, list(errors.values()), 0.26, label="Published", **look)
    axes.bar_label(thin, fmt="%.1f", padding=2.5, fontsize=6, fontstyle="italic")
    axes.set_ylim(bottom=axes.get_ylim()[0] + 0.2)
