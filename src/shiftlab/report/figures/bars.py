"""A bar for each method: the headline, the errors by stream, and the costs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.later import STREAMS
from shiftlab.report import style
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import Drawing, grid, labelled, look, whiskers, wrap
from shiftlab.report.headline import Contest
from shiftlab.report.labels import number
from shiftlab.report.results import Results

PANELS = 6  # of the headline, at most
COSTS = {
    "error": "Mean error (%)",
    "seconds": "Seconds for one stream",
    "memory_mb": "Peak working memory (MB)",
    "forwards": "Forward passes for an image",
    "backwards": "Backward passes for an image",
    "flops": "GFLOPs for an image",
}
# Where our runs differ in one of these, a published error does not belong on the same axis.
_ANOTHER_SCALE = {"source data"}
_BESIDE: dict[str, Any] = {"xytext": (2.5, 0), "textcoords": "offset points", "size": 6.5}
_WHITE = {"facecolor": "white", "linewidth": 0, "pad": 0.4}


def headline(results: Results, every: Sequence[Contest]) -> Drawing:
    shown = every[:PANELS]
    across, letters = (3, 14) if len(shown) == 3 else (2, 28)
    labels = [[wrap(entry.label, letters) for entry in contest.entries] for contest in shown]
    tallest = max(len(each) * max(label.count("\n") / 2 + 1.5 for label in each) for each in labels)
    width = style.PAGE if len(shown) > 1 else 4.4
    canvas, panels = grid(len(shown), across, 1.2 + 0.15 * tallest, width)
    for axes, contest, names in zip(panels, shown, labels, strict=True):
        printed = {
            place + 0.42: cell.published.mean
            for place, (_, _, cell) in enumerate(contest.entries)
            if cell.published and _ANOTHER_SCALE.isdisjoint(cell.differs)
        }
        _bars(axes, results, contest.needs, names, height=0.5 if printed else 0.7)
        if printed:
            hatched: dict[str, Any] = {"fc": "white", "ec": "black", "lw": 0.5, "hatch": "//////"}
            thin = axes.barh([*printed], [*printed.values()], 0.26, label="Published", **hatched)
            axes.bar_label(thin, fmt="%.1f", padding=2.5, fontsize=6, fontstyle="italic")
            axes.set_ylim(bottom=len(names) - 0.2)
        table = contest.table
        name = number(table) if table.group in ("cfa", "nhl") else table.title
        account = contest.account(results)
        title = filter(None, [name, *account.subject(), _shifts(account)])
        axes.set_title("\n".join(wrap(line, letters + 15) for line in title), fontsize=7)
        axes.set_xlabel("Error (%)")
    drawn = (need for contest in shown for need in contest.needs)
    caption = f"Top-1 error; lower is better. The dotted line is Source.{whiskers(results, drawn)}"
    if any(axes.get_legend_handles_labels()[0] for axes in panels):
        caption += " Hatched bars are published, in their authors' own set-up."
    if any(len({need.model for need in contest.needs}) > 1 for contest in shown):
        caption += " TTT runs on a twin of the model, trained with its rotation branch."
    if len(every) > PANELS:
        caption += f" These are the first {PANELS} of {len(every)} comparisons."
    return Drawing(canvas, caption)


def _shifts(account: Account) -> str:
    names = account.corruptions
    return f"{len(names)} corruptions" if len(names) > 1 else account.shifts()


def streams(results: Results, figure: Figure) -> Drawing:
    ran = [key for key, need in figure.series.items() if results.summaries(need)]
    names, methods = (list(dict.fromkeys(each)) for each in zip(*ran, strict=True))
    if figure.group != "later":  # a leaderboard
        methods.sort(key=lambda method: results.estimate(figure.series[names[0], method]).mean)
    titles = [wrap(results.study.method(method).title, 28) for method in methods]
    canvas, panels = grid(len(names), 3, 0.5 + 0.135 * len(methods), sharex=True, sharey=True)
    for axes, stream in zip(panels, names, strict=True):
        _bars(axes, results, [figure.series[stream, method] for method in methods], titles)
        axes.set_title(STREAMS[stream][0] if stream in STREAMS else stream)
    panels[0].set(xlim=(0, 115), xticks=range(0, 101, 20))
    canvas.supxlabel("Error (%)")
    caption = f"{Account(results, figure.needs()).briefly()} The dotted line is Source."
    return Drawing(canvas, caption + whiskers(results, figure.needs()))


def costs(results: Results, figure: Figure) -> Drawing:
    """Bars, since methods of one family would hide one another in a scatter plot."""
    rows = next(iter(labelled(results, figure).values()))
    labels, needs = zip(*sorted(rows, key=lambda row: results.estimate(row[1]).mean), strict=True)
    canvas, panels = grid(len(COSTS), 3, 0.7 + 0.16 * len(rows), sharey=True)
    for axes, (column, name) in zip(panels, COSTS.items(), strict=True):
        _bars(axes, results, needs, [wrap(label, 28) for label in labels], column)
        axes.set_xlabel(name)
    caption = f"{Account(results, needs).briefly()} Passes and FLOPs are counted."
    return Drawing(canvas, caption + whiskers(results, needs))


def _bars(
    axes: Axes,
    results: Results,
    needs: Sequence[Need],
    labels: Sequence[str],
    column: str = "error",
    height: float = 0.7,
) -> None:
    """A bar for each need, the first at the top, with Source's level ruled across."""
    for place, need in enumerate(needs):
        mean, deviation, _ = results.estimate(need, column)
        if np.isnan(mean):
            axes.annotate("not known", (0, place), va="center", color=style.GREY, **_BESIDE)
            continue
        thin = {"elinewidth": 0.7, "capthick": 0.7, "capsize": 1.5}
        colour = look(results, need)["color"]
        axes.barh(place, mean, height, xerr=deviation, color=colour, error_kw=thin)
        end = (mean + np.nan_to_num(deviation), place)
        axes.annotate(f"{mean:.{2 if mean < 1 else 1}f}", end, va="center", bbox=_WHITE, **_BESIDE)
        if need.method == "source":
            axes.axvline(mean, color=style.GREY, linestyle=":", linewidth=0.8, zorder=0.8)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(needs) - 0.4, -0.6)
    axes.margins(x=0.16)
    axes.tick_params(axis="y", length=0)
    axes.yaxis.grid(False)
