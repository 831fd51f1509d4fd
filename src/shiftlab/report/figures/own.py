"""The figures of a user's comparison: along the stream, by cost, and against a swept setting."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from math import ceil, isnan
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.table import ABBREVIATIONS, Table
from shiftlab.report import style
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import Canvas, Drawing, bars, hide, whiskers, wrap
from shiftlab.report.figures.later import COSTS, curve
from shiftlab.report.results import Results
from shiftlab.report.tables.labels import row_labels
from shiftlab.report.words import listing, spell
from shiftlab.study.sweeps import candidates

POINTS = 45  # of a curve, at most
Rows = list[tuple[str, Need]]  # each with its label


def stream(results: Results, figure: Figure) -> Drawing:
    groups = _groups(results, figure)
    canvas, panels = _panels(len(groups))
    for axes, (title, rows) in zip(panels, groups.items(), strict=False):
        taken: list[str] = []
        for label, need in rows:  # a method's further rows have its colour too, and are dashed
            kin = taken.count(colour := style.colour(need.method))
            dashes = (
                ":"
                if need.method == "source"
                else (0, (4, *[1.5, 1] * (kin - 1), 1.5))
                if kin
                else "-"
            )
            taken.append(colour)
            x, y = curve(results, need, POINTS)
            look: dict[str, Any] = {
                "color": colour,
                "linestyle": dashes,
                "marker": "o" * (len(x) == 1),
            }
            axes.plot(x, y, label=wrap(label, 28), **look)
        axes.set(title=wrap(title, 56), xlabel="Images seen", ylabel="Error (%)")
        _name_the_passes(axes, results, rows[0][1])
    canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
    return Drawing(
        canvas,
        f"{Account(results, figure.needs()).briefly()} A point is the error of one batch or a few, "
        "averaged over the row's runs.",
    )


def costs(results: Results, figure: Figure) -> Drawing:
    title, rows = next(iter(_groups(results, figure).items()))
    labels, needs = [label for label, _ in rows], [need for _, need in rows]
    canvas = Canvas(figsize=(style.PAGE, 0.8 + 0.2 * len(rows)))
    for axes, (column, name) in zip(canvas.subplots(1, 3, sharey=True), COSTS.items(), strict=True):
        bars(axes, results, needs, labels, column)
        axes.set_xlabel(name)
    canvas.suptitle(wrap(title, 100))
    account = Account(results, needs)
    hardware = listing(account.values("hardware"))
    return Drawing(canvas, f"{account.briefly()} Measured on {hardware}.{whiskers(results, needs)}")


def sweep(results: Results, figure: Figure) -> Drawing:
    """A panel for each sweep. Its first setting goes across, and the others make the lines."""
    swept: dict[str, list[Need]] = defaultdict(list)
    for (row, _), need in figure.series.items():
        if need.sweep and results.summaries(need):
            swept[row].append(need)
    canvas, panels = _panels(len(swept))
    shown = False
    for axes, (row, needs) in zip(panels, swept.items(), strict=False):
        reported = zip(*map(candidates, needs), strict=True)
        errors = [fmean(results.estimate(need).mean for need in each) for each in reported]
        shown |= (whole := not any(map(isnan, errors)))
        _sweep(axes, results, needs[0], errors if whole else [])
        axes.set_title(wrap(_label(results, figure, row), 56))
    return Drawing(
        canvas,
        f"{Account(results, (n for needs in swept.values() for n in needs)).briefly()} Solid lines "
        "are the errors that chose the setting, which is ringed."
        + " Dashed lines are those on the reported streams, which chose nothing."
        * shown,
    )


def _sweep(axes: Axes, results: Results, need: Need, reported: Sequence[float]) -> None:
    assert need.sweep is not None
    settings, held_out = need.sweep.settings, results.study.sweeps.errors(need)
    name, *others = settings[0]
    values = list(dict.fromkeys(spell(each[name]) for each in settings))
    lines: dict[str, list[int]] = defaultdict(list)
    for number, each in enumerate(settings):
        lines[", ".join(f"{other} = {spell(each[other])}" for other in others)].append(number)
    right = axes.twinx() if reported else None
    if right:
        right.set(ylabel="Reported error (%), dashed", ymargin=0.1)
        right.spines.right.set_visible(True)
        right.grid(False)
    for (label, numbers), colour in zip(lines.items(), cycle(style.PALETTE)):
        axes.plot([held_out[n] for n in numbers], "o-", color=colour, label=wrap(label, 40))
        if right:
            right.plot([reported[n] for n in numbers], "s--", color=colour, fillstyle="none")
    chosen = results.study.sweeps.choice(need)
    place = values.index(spell(settings[chosen][name]))
    axes.plot(place, held_out[chosen], "ko", markersize=10, fillstyle="none")
    axes.set_xticks(range(len(values)), [wrap(value, 12) for value in values])
    axes.set(xlabel=wrap(name, 40), ylabel="Held-out error (%)")
    axes.margins(0.1)
    if others:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=3)


def _label(results: Results, figure: Figure, row: str) -> str:
    table = results.study.catalogue[figure.parent]
    assert isinstance(table, Table)
    return row_labels(results.study, table, table.rows[int(row)])[-1]


def _groups(results: Results, figure: Figure) -> dict[str, Rows]:
    """The rows that ran, by target and severity."""
    study, groups = results.study, defaultdict(list)
    for (row, _), need in figure.series.items():
        if runs := results.summaries(need):
            level = f", severity {runs[0]['severity']}" * bool(runs[0]["severity"])
            title = study.data.spec(study.target(need)).label + level
            groups[title].append((_label(results, figure, row), need))
    return groups


def _panels(count: int) -> tuple[Canvas, Sequence[Axes]]:
    across = 1 + (count > 1)
    down = max(ceil(count / across), 1)
    canvas = Canvas(figsize=(style.PAGE, 2.4 * down))
    panels = list(canvas.subplots(down, across, squeeze=False).ravel())
    hide(panels[count:])
    return canvas, panels


def _name_the_passes(axes: Axes, results: Results, need: Need) -> None:
    run = results.summaries(need)[0]
    if need.order.startswith(("continual", "gradual")) and run["corruption"]:
        names = run["corruption"].split("+")
        edges = np.linspace(0, run["images"], len(names) + 1)
        axes.set_xticks(edges, [""] * len(edges))
        axes.set_xticks((edges[1:] + edges[:-1]) / 2, [ABBREVIATIONS[n] for n in names], minor=True)
        axes.tick_params("x", which="minor", length=0)
        axes.set(xlabel="The stream, corruption by corruption", xlim=edges[[0, -1]])
