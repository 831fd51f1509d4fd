"""The papers' methods beside later ones: by stream, by cost, and along a continual stream."""

import numpy as np
from matplotlib.ticker import EngFormatter, MaxNLocator

from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.later import STREAMS
from shiftlab.report import style
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import Drawing, bars, grid, labelled, whiskers
from shiftlab.report.results import LAYOUT, Results, batch_bounds

POINTS = 120  # of a curve, at most
COSTS = {
    "error": "Mean error (%)",
    "seconds": "Seconds for one stream",
    "memory_mb": "Peak working memory (MB)",
    "forwards": "Forward passes for an image",
    "backwards": "Backward passes for an image",
    "flops": "GFLOPs for an image",
}


def streams(results: Results, figure: Figure) -> Drawing:
    ran = [key for key, need in figure.series.items() if results.summaries(need)]
    names, methods = (list(dict.fromkeys(each)) for each in zip(*ran, strict=True))
    if figure.group != "later":  # a leaderboard
        methods.sort(key=lambda method: results.estimate(figure.series[names[0], method]).mean)
    titles = [results.study.method(method).title for method in methods]
    canvas, panels = grid(
        len(names), min(len(names), 3), 0.5 + 0.135 * len(methods), sharex=True, sharey=True
    )
    for axes, stream in zip(panels, names, strict=False):
        bars(axes, results, [figure.series[stream, method] for method in methods], titles)
        axes.set_title(STREAMS[stream][0] if stream in STREAMS else stream)
    panels[0].set(xlim=(0, 115), xticks=range(0, 101, 20))
    canvas.supxlabel("Error (%)")
    return Drawing(
        canvas,
        f"{Account(results, figure.needs()).briefly()} The dotted line is Source."
        + whiskers(results, figure.needs()),
    )


def costs(results: Results, figure: Figure) -> Drawing:
    """Bars, since methods of one family would hide one another in a scatter plot."""
    rows = next(iter(labelled(results, figure).values()))
    labels, needs = zip(*sorted(rows, key=lambda row: results.estimate(row[1]).mean), strict=True)
    canvas, panels = grid(len(COSTS), 3, 0.7 + 0.16 * len(rows), sharey=True)
    for axes, (column, name) in zip(panels, COSTS.items(), strict=True):
        bars(axes, results, needs, labels, column)
        axes.set_xlabel(name)
    account = Account(results, needs)
    return Drawing(
        canvas, f"{account.briefly()} Passes and FLOPs are counted.{whiskers(results, needs)}"
    )


def continual(results: Results, figure: Figure) -> Drawing:
    study = results.study
    source, *adapted = filter(results.summaries, figure.needs())
    stream = study.runs(source)[0].stream
    total = results.summaries(source)[0]["images"]
    edges = np.linspace(0, total, max(len(stream.corruptions), 1) + 1)
    canvas, panels = grid(len(adapted), 5, 1.35, sharex=True, sharey=True)
    unadapted = curve(results, source)
    for axes, need in zip(panels, adapted, strict=False):
        for start, end in zip(edges[1::2], edges[2::2], strict=False):
            axes.axvspan(start, end, color="#F0F0F0", linewidth=0, zorder=0)
        axes.plot(*unadapted, color=style.GREY, linestyle=":", linewidth=0.9)
        axes.plot(*curve(results, need), color=style.colour(need.method))
        axes.set_title(f"{study.method(need.method).title}: {results.estimate(need).mean:.1f} %")
        axes.xaxis.grid(False)
    panels[0].set(xlim=(0, total), ylim=(-2, 102))
    panels[0].xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 2.5, 3, 4, 5, 10]))
    panels[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    canvas.supxlabel("Images seen")
    canvas.supylabel("Error (%)")
    caption = f"{Account(results, [source, *adapted]).briefly()} Nothing is reset."
    if stream.corruptions:
        caption += " Each band is a corruption."
    return Drawing(canvas, f"{caption} The dotted line is Source; titles give the mean error.")


def curve(results: Results, need: Need, points: int = POINTS) -> tuple[np.ndarray, np.ndarray]:
    """Images seen and error, averaged over seeds and over neighbouring batches."""
    runs = results.arrays(need, ["curve", *LAYOUT])
    errors = np.mean(list(runs["curve"]), axis=0)
    bounds = batch_bounds(runs.iloc[0].to_dict(), len(errors))
    middles, sizes = (bounds[1:] + bounds[:-1]) / 2, np.diff(bounds)
    groups = np.array_split(np.arange(len(errors)), min(points, len(errors)))
    x, y = ([np.average(v[g], weights=sizes[g]) for g in groups] for v in (middles, errors))
    return np.array(x), np.array(y)
