"""What a reviewer asks of a comparison: gains, classes and sweeps."""

from collections import defaultdict
from statistics import fmean

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.table import Table
from shiftlab.report import style
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import Drawing, grid, labelled, look, panels_of, wrap
from shiftlab.report.labels import row_labels
from shiftlab.report.results import Results
from shiftlab.report.tables.cells import fill
from shiftlab.report.words import spell
from shiftlab.study.sweeps import candidates


def gains(results: Results, figure: Figure) -> Drawing:
    study, table = results.study, results.study.catalogue[figure.parent]
    assert isinstance(table, Table)
    rows = fill(results, table).rows
    canvas, panels = grid(len(table.against), 1, 0.5 + 0.16 * len(rows), style.COLUMN, sharex=True)
    labels = [", ".join(wrap(x, 20) for x in row_labels(study, table, row)) for row, _ in rows]
    for axes, rival in zip(panels, table.against, strict=True):
        for place, (_, cells) in enumerate(rows):
            for cell in (cell for cell in cells if cell.column.rival == rival):
                if cell.column.measure == "gain" and cell.mean is not None:
                    reach = cell.interval[1] - cell.mean if cell.interval else None
                    axes.errorbar(cell.mean, place, xerr=reach, **look(results, cell.need))
        axes.axvline(0, color=style.GREY, linewidth=0.8)
        name = wrap(row_labels(study, table, table.rows[rival])[-1], 24)
        axes.set(xlabel=f"Gain over {name} (points)", ylim=(len(rows) - 0.4, -0.6))
        axes.set_yticks(range(len(rows)), labels)
        axes.tick_params(labelbottom=True)
    ran = Account(results, figure.needs()).briefly()
    return Drawing(canvas, f"{ran} Bars are paired 95 % intervals; right of zero is better.")


def classes(results: Results, figure: Figure) -> Drawing:
    canvas, panels = panels_of(results, figure)
    for axes, rows in panels:
        errors = pd.concat([results.by_class(need).mean(axis=1) for _, need in rows], axis=1)
        colours = [look(results, need)["color"] for _, need in rows]
        sns.stripplot(errors, orient="h", palette=colours, jitter=False, alpha=0.5, size=4, ax=axes)
        axes.plot(errors.mean(), range(len(rows)), "k|", markersize=10, zorder=3)
        for place, (worst, error) in enumerate(zip(errors.idxmax(), errors.max(), strict=True)):
            axes.annotate(f"  {worst}", (error, place), va="center", fontsize=6.5)
        axes.set_yticks(range(len(rows)), [wrap(label, 20) for label, _ in rows])
        axes.set(xlabel="Error of a class (%)", xmargin=0.1, ylim=(len(rows) - 0.5, -0.5))
    ran = Account(results, figure.needs()).briefly()
    return Drawing(canvas, f"{ran} Dots are classes, the bar their mean. The worst has its index.")


def sweep(results: Results, figure: Figure) -> Drawing:
    """A panel for each sweep. Its first setting goes across, and the others make the lines."""
    swept = defaultdict(list)
    for rows in labelled(results, figure).values():
        for place, (label, need) in enumerate(rows):
            if need.sweep:
                swept[place, label, need.severities].append(need)
    canvas, panels = grid(len(swept), 2, 2.4, style.COLUMN * min(len(swept), 2))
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
    colour = look(results, needs[0])["color"]
    shades = None if hue is None else sns.dark_palette(colour, hue.nunique() + 1)[:0:-1]
    lines = {"hue": hue, "color": colour, "palette": shades, "markers": True, "errorbar": None}
    sns.lineplot(points, x=name, y="Error (%)", style="Streams", sort=False, ax=axes, **lines)
    sns.move_legend(axes, "upper left", bbox_to_anchor=(1, 1))
    chosen = sweeps.choice(needs[0])
    axes.plot(tried[name][chosen], errors["held out"][chosen], "ko", ms=10, fillstyle="none")
    axes.margins(0.1)
