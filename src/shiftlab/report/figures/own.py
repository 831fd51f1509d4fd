"""The figures of a user's comparison: along the stream, and against a swept setting."""

from collections import defaultdict
from statistics import fmean

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.table import ABBREVIATIONS
from shiftlab.report import style
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import Drawing, grid, labelled, lines, panels_of, wrap
from shiftlab.report.figures.later import curve
from shiftlab.report.results import Results
from shiftlab.report.words import spell
from shiftlab.study.sweeps import candidates

POINTS = 45  # of a curve, at most


def stream(results: Results, figure: Figure) -> Drawing:
    canvas, panels = panels_of(results, figure, style.PAGE)
    for axes, rows in panels:
        for need, look in lines(results, rows):
            x, y = curve(results, need, POINTS)
            axes.plot(x, y, **look, markersize=4 if len(x) == 1 else 0)
        axes.set(xlabel="Images seen", ylabel="Error (%)")
        _name_the_passes(axes, results, rows[0][1])
    canvas.legend(*panels[0][0].get_legend_handles_labels(), loc="outside right upper")
    account = Account(results, figure.needs())
    return Drawing(canvas, f"{account.briefly()} A point is the mean error of a batch or a few.")


def sweep(results: Results, figure: Figure) -> Drawing:
    """A panel for each sweep. Its first setting goes across, and the others make the lines."""
    swept = defaultdict(list)
    for rows in labelled(results, figure).values():
        for place, (label, need) in enumerate(rows):
            if need.sweep:
                swept[place, label, need.severities].append(need)
    canvas, panels = grid(len(swept), min(len(swept), 2), 2.4, style.COLUMN * min(len(swept), 2))
    for axes, ((_, label, _), needs) in zip(panels, swept.items(), strict=True):
        _sweep(axes, results, needs)
        axes.set_title(wrap(label, 56))
    account = Account(results, (need for needs in swept.values() for need in needs))
    return Drawing(canvas, f"{account.briefly()} Held-out data alone chose the ringed setting.")


def _sweep(axes: Axes, results: Results, needs: list[Need]) -> None:
    assert needs[0].sweep is not None
    sweeps, tried = results.study.sweeps, pd.DataFrame(needs[0].sweep.settings, dtype=object)
    tried = tried.map(lambda value: wrap(spell(value), 12))
    name, *others = tried
    by_setting = zip(*map(candidates, needs), strict=True)
    errors = {
        "held out": sweeps.errors(needs[0]),
        "reported": [fmean(results.estimate(need).mean for need in each) for each in by_setting],
    }
    points = tried.assign(**errors).melt(list(tried), var_name="Streams", value_name="Error (%)")
    hue = points[others].agg(", ".join, axis=1).rename(", ".join(others)) if others else None
    colour = style.colour(needs[0].method, results.study.params.own_methods)
    shades = None if hue is None else sns.dark_palette(colour, hue.nunique() + 1)[:0:-1]
    look = {"hue": hue, "color": colour, "palette": shades, "markers": True, "errorbar": None}
    sns.lineplot(
        points.dropna(), x=name, y="Error (%)", style="Streams", sort=False, ax=axes, **look
    )
    sns.move_legend(axes, "upper left", bbox_to_anchor=(1, 1))
    chosen = sweeps.choice(needs[0])
    axes.plot(tried[name][chosen], errors["held out"][chosen], "ko", ms=10, fillstyle="none")
    axes.margins(0.1)


def _name_the_passes(axes: Axes, results: Results, need: Need) -> None:
    run = results.summaries(need)[0]
    if (
        need.order.startswith(("continual", "gradual"))
        and run["corruption"]
        and need.rounds == 1
        and not need.then
    ):
        names = run["corruption"].split("+")
        edges = np.linspace(0, run["images"], len(names) + 1)
        axes.set_xticks(edges, [""] * len(edges))
        axes.set_xticks((edges[1:] + edges[:-1]) / 2, [ABBREVIATIONS[n] for n in names], minor=True)
        axes.tick_params("x", which="minor", length=0)
        axes.set(xlabel="The stream, corruption by corruption", xlim=edges[[0, -1]])
