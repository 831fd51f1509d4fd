"""Figures with a row for each method: the headline, errors by stream, costs, gains and classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from funcy import group_values, lcat, ldistinct
from matplotlib.axes import Axes

from shiftlab.papers.declare import Figure
from shiftlab.report import style
from shiftlab.report.figures.canvas import (
    LONE,
    Drawing,
    Series,
    caption,
    look,
    new_canvas,
    pairs_of_panels,
    parent_table,
    series_by_target,
    series_that_ran,
    wrap,
)
from shiftlab.report.headline import Contest
from shiftlab.report.labels import citation, row_labels
from shiftlab.report.markup import render, render_line
from shiftlab.report.measures import class_errors
from shiftlab.report.results import Results
from shiftlab.report.setup import Setup
from shiftlab.report.tables.cells import fill

MOST_PANELS = 6  # of the headline
COSTS = {
    "error": "Mean error (%)",
    "seconds": "Seconds for one stream",
    "memory_mb": "Peak working memory (MB)",
    "forwards": "Forward passes for an image",
    "backwards": "Backward passes for an image",
    "flops": "GFLOPs for an image",
}
_BESIDE: dict[str, Any] = {"xytext": (2.5, 0), "textcoords": "offset points", "va": "center"}
_HATCHED: dict[str, Any] = {"fc": "white", "ec": "black", "lw": 0.5, "hatch": "//////"}


def headline(results: Results, contests: Sequence[Contest]) -> Drawing:
    shown = contests[:MOST_PANELS]
    across = 3 if len(shown) == 3 else 2
    letters = 14 if across == 3 else 28  # in a line of a label
    labels = [each.label for contest in shown for each in contest.contestants]
    bar_height = 0.225 + 0.075 * max(wrap(label, letters).count("\n") for label in labels)
    height = 1.2 + bar_height * max(len(contest.contestants) for contest in shown)
    canvas, panels = new_canvas(len(shown), across, height, style.PAGE if len(shown) > 1 else LONE)
    for axes, contest in zip(panels, shown, strict=True):
        rows = [Series(each.label, each.cell.need) for each in contest.contestants]
        published = contest.published_errors
        _bars(axes, results, rows, letters=letters, height=0.5 if published else 0.7)
        if published:
            places = [place + 0.42 for place in published]
            bars = axes.barh(places, list(published.values()), 0.26, **_HATCHED)
            axes.bar_label(bars, fmt="%.1f", padding=2.5, fontsize=6, fontstyle="italic")
            axes.set_ylim(bottom=len(rows) - 0.2)
        setup = Setup.of(results, contest.needs[:1])
        title = render("headline_panel.txt", contest=contest, citation=citation, setup=setup)
        title_lines = [wrap(line, letters + 15) for line in title.splitlines()]
        axes.set_title("\n".join(title_lines), fontsize=7)
        axes.set_xlabel("Error (%)")
    setup = Setup.of(results, (need for contest in shown for need in contest.needs))
    return Drawing(canvas, render_line("headline.txt", setup=setup, shown=shown, every=contests))


def streams(
    results: Results, figure: Figure, titles: Mapping[str, str], is_ranked: bool = False
) -> Drawing:
    """Draw a panel for each kind of stream. Ranked methods are in the order of the first."""
    methods_by_stream = group_values(series_that_ran(results, figure).keys())
    methods = ldistinct(lcat(methods_by_stream.values()))
    if is_ranked:
        first, *_ = methods_by_stream
        methods.sort(key=lambda method: results.estimate(figure.series[first, method]).mean)
    height = 0.5 + 0.135 * len(methods)
    canvas, panels = new_canvas(len(methods_by_stream), 3, height, sharex=True, sharey=True)
    for axes, stream in zip(panels, methods_by_stream, strict=True):
        needs = [figure.series[stream, method] for method in methods]
        rows = [Series(results.study.method(need.method).title, need) for need in needs]
        _bars(axes, results, rows)
        axes.set_title(titles.get(stream, stream))
    panels[0].set(xlim=(0, 115), xticks=range(0, 101, 20))
    canvas.supxlabel("Error (%)")
    remark = "The dotted line is Source."
    return Drawing(canvas, caption(results, figure.needs(), remark, spread="Whiskers"))


def costs(results: Results, figure: Figure) -> Drawing:
    """Costs are bars, since methods of one family would hide one another in a scatter plot."""
    rows, *_ = series_by_target(results, figure).values()
    rows.sort(key=lambda row: results.estimate(row.need).mean)
    canvas, panels = new_canvas(len(COSTS), 3, 0.7 + 0.16 * len(rows), sharey=True)
    for axes, (measure, name) in zip(panels, COSTS.items(), strict=True):
        _bars(axes, results, rows, measure)
        axes.set_xlabel(name)
    remark = "Passes and FLOPs are counted. The dotted line is Source."
    return Drawing(canvas, caption(results, (row.need for row in rows), remark, spread="Whiskers"))


def gains(results: Results, figure: Figure) -> Drawing:
    """Draw a panel for each rival, with each row's gain over it."""
    study = results.study
    table = parent_table(results, figure)
    rows = fill(results, table).rows
    labels = []
    for row, _ in rows:
        labels.append(", ".join(wrap(label, 20) for label in row_labels(study, table, row)))
    canvas, panels = new_canvas(
        len(table.against), 1, 0.5 + 0.16 * len(rows), style.COLUMN, sharex=True
    )
    for axes, rival in zip(panels, table.against, strict=True):
        for place, (_, cells) in enumerate(rows):
            for cell in cells:
                is_gain = cell.column.measure == "gain" and cell.column.rival == rival
                if is_gain and cell.mean is not None:
                    reach = cell.interval[1] - cell.mean if cell.interval else None
                    axes.errorbar(cell.mean, place, xerr=reach, **look(results, cell.need))
        axes.axvline(0, color=style.GREY, linewidth=0.8)
        name = wrap(row_labels(study, table, table.rows[rival])[-1], 24)
        axes.set_xlabel(f"Gain over {name} (points)")
        axes.tick_params(labelbottom=True)
        _label_rows(axes, labels)
    remark = "Bars are paired 95 % intervals; right of zero is better."
    return Drawing(canvas, caption(results, figure.needs(), remark))


def classes(results: Results, figure: Figure) -> Drawing:
    """Draw a dot for the error of each class."""
    groups = series_by_target(results, figure)
    canvas, panels = pairs_of_panels(len(groups), height=2.6, lone_width=style.COLUMN)
    for axes, (title, rows) in zip(panels, groups.items(), strict=True):
        for place, (_, need) in enumerate(rows):
            errors = pd.DataFrame(map(class_errors, results.by_seed(need))).mean()
            colour = look(results, need)["color"]
            axes.scatter(errors, [place] * len(errors), 16, colour, alpha=0.5, linewidth=0)
            axes.plot(errors.mean(), place, "k|", markersize=10)
            axes.annotate(f" {errors.idxmax()}", (errors.max(), place), size=6.5, **_BESIDE)
        axes.set(title=wrap(title, 36), xlabel="Error of a class (%)", xmargin=0.1)
        _label_rows(axes, [wrap(row.label, 20) for row in rows])
    remark = "Dots are classes, and the bar is their mean. The worst has its index."
    return Drawing(canvas, caption(results, figure.needs(), remark))


def _bars(
    axes: Axes,
    results: Results,
    rows: list[Series],
    measure: str = "error",
    letters: int = 28,
    height: float = 0.7,
) -> None:
    """Draw a bar for each row, with its value beside it and Source's level ruled across."""
    thin = {"elinewidth": 0.7, "capthick": 0.7, "capsize": 1.5}
    white = {"facecolor": "white", "linewidth": 0, "pad": 0.4}
    for place, (_, need) in enumerate(rows):
        mean, deviation, _ = results.estimate(need, measure)
        if np.isnan(mean):
            axes.annotate("not known", (0, place), size=6.5, color=style.GREY, **_BESIDE)
            continue
        colour = look(results, need)["color"]
        axes.barh(place, mean, height, xerr=deviation, color=colour, error_kw=thin)
        value = f"{mean:.2f}" if mean < 1 else f"{mean:.1f}"
        end = mean + np.nan_to_num(deviation)
        axes.annotate(value, (end, place), size=6.5, bbox=white, **_BESIDE)
        if need.method == "source":
            axes.axvline(mean, color=style.GREY, linestyle=":", linewidth=0.8, zorder=0.8)
    axes.margins(x=0.16)
    axes.yaxis.grid(False)
    _label_rows(axes, [wrap(row.label, letters) for row in rows])


def _label_rows(axes: Axes, labels: list[str]) -> None:
    """Name the rows, with the first at the top."""
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
