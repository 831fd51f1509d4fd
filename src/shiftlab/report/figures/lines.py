"""A line for each method: along a stream, over rounds, and against its confidence."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.table import ABBREVIATIONS, Table
from shiftlab.report import style
from shiftlab.report.calibration import has_confidence, reliability
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import (
    Canvas,
    Drawing,
    NotDrawn,
    Panels,
    grid,
    look,
    panels_of,
    whiskers,
    wrap,
)
from shiftlab.report.labels import row_labels
from shiftlab.report.results import LAYOUT, Results, batch_bounds
from shiftlab.report.words import spell

FEWEST = 0.005  # the share of the images that a bin of confidence needs to be drawn


def stream(results: Results, figure: Figure) -> Drawing:
    canvas, panels = _lines(results, figure, partial(curve, results, points=45), style.PAGE)
    for axes, ((_, need), *_) in panels:
        axes.set(xlabel="Images seen", ylabel="Error (%)")
        run, in_turn = results.summaries(need)[0], need.order.startswith(("continual", "gradual"))
        if in_turn and run["corruption"] and need.rounds == 1 and not need.then:
            names = [ABBREVIATIONS[name] for name in run["corruption"].split("+")]
            edges = np.linspace(0, run["images"], len(names) + 1)
            axes.set_xticks(edges, [""] * len(edges))
            axes.set_xticks((edges[1:] + edges[:-1]) / 2, names, minor=True)
            axes.tick_params("x", which="minor", length=0)
            axes.set(xlabel="The stream, corruption by corruption", xlim=edges[[0, -1]])
    ran = Account(results, figure.needs()).briefly()
    return Drawing(canvas, f"{ran} A point is the mean error of a batch or a few.")


def varied(results: Results, figure: Figure) -> Drawing:
    """Error against the table's `vary`, with a band over seeds."""
    study = results.study
    table = study.catalogue[figure.parent]
    assert isinstance(table, Table)
    groups: dict[str, dict[int, list[tuple[Any, Need]]]] = defaultdict(lambda: defaultdict(list))
    for (number, place), need in figure.series.items():
        title = study.target_spec(need).label
        if table.headings[0] == "Severity":
            title += f", severity {need.severities[0]}"
        groups[title][int(number)].append((table.columns[int(place)].value, need))

    canvas, panels = grid(len(groups), 2, 2.8, style.PAGE if len(groups) > 1 else 4.4, sharey=True)
    for axes, (title, rows) in zip(panels, groups.items(), strict=True):
        methods: list[str] = []
        for row, points in rows.items():
            values, needs = zip(*points, strict=True)
            x = _axis(axes, values)
            by_place = np.argsort(x)
            mean, deviation, _ = np.transpose([results.estimate(need) for need in needs])
            x, mean, deviation = x[by_place], mean[by_place], deviation[by_place]
            line = look(results, needs[0]) | {"linestyle": _dashes(needs[0].method, methods)}
            methods.append(needs[0].method)
            label = wrap(row_labels(study, table, table.rows[row])[-1], 24)
            axes.plot(x, mean, label=label, **line)
            band: dict[str, Any] = {"color": line["color"], "alpha": 0.2, "linewidth": 0}
            axes.fill_between(x, mean - deviation, mean + deviation, **band)
        axes.set(title=wrap(title, 44), xlabel=table.vary, ylabel="Error (%)")
    _legend(canvas, panels[0])
    caption = Account(results, figure.needs()).briefly()
    if any(results.estimate(need).seeds > 1 for need in figure.needs()):
        caption += " Bands are the deviation over seeds."
    return Drawing(canvas, caption)


def _axis(axes: Axes, values: Sequence[Any]) -> np.ndarray:
    """The place of each value. Numbers that span a factor of ten get a logarithmic axis."""
    numeric = all(type(value) in (int, float) for value in values)
    places = np.array(values if numeric else range(len(values)), float)
    if numeric and 0 < 10 * places.min() <= places.max():
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(places, [wrap(spell(value).replace("_", " "), 12) for value in values])
    return places


def rounds(results: Results, figure: Figure) -> Drawing:
    def points(need: Need) -> tuple[Any, ...]:
        turns = range(1, need.rounds + 1)
        mean, deviation, _ = np.transpose([results.estimate(need, f"round_{n}") for n in turns])
        return turns, mean, deviation

    canvas, panels = _lines(results, figure, points)
    for axes, _ in panels:
        axes.set(xlabel="Round", ylabel="Error (%)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    caption = f"{Account(results, figure.needs()).briefly()} Nothing is reset between rounds."
    return Drawing(canvas, caption + whiskers(results, figure.needs()))


def calibration(results: Results, figure: Figure) -> Drawing:
    def points(need: Need) -> tuple[Any, ...]:
        runs = results.arrays(need, columns := ["confidences", "predictions", "labels"])
        if runs["confidences"].isna().any():
            raise NotDrawn("Its results are from a release that stored no confidences.")
        sure, said, truth = (np.concatenate(list(runs[name])) for name in columns)
        bins = reliability(sure.astype(float), said == truth).query(f"share >= {FEWEST}")
        return (bins["confidence"], bins["accuracy"]) if has_confidence(results.study, need) else ()

    canvas, panels = _lines(results, figure, points)
    for axes, _ in panels:
        axes.axline((0, 0), slope=1, color="#BBBBBB", linewidth=0.8, zorder=1)
        axes.set(xlabel="Confidence (%)", ylabel="Accuracy (%)", xlim=(0, 102), ylim=(0, 102))
    caption = f"{Account(results, figure.needs()).briefly()} Below the diagonal is overconfident."
    if not all(has_confidence(results.study, need) for need in figure.needs()):
        caption += " Prior correction distorts confidence, so such methods are left out."
    return Drawing(canvas, caption)


def _lines(
    results: Results, figure: Figure, points: Callable[[Need], tuple], width: float = style.COLUMN
) -> Panels:
    """`points` gives a row's x, y and any whiskers. A method's further rows are dashed."""
    canvas, panels = panels_of(results, figure, width)
    for axes, rows in panels:
        for place, (label, need) in enumerate(rows):
            dashes = _dashes(need.method, [other.method for _, other in rows[:place]])
            if found := points(need):
                line: Any = look(results, need) | {"label": wrap(label, 24), "linestyle": dashes}
                axes.errorbar(*found, markevery=1 if len(found[0]) < 16 else 5, **line)
    _legend(canvas, panels[0][0])
    return canvas, panels


def _dashes(method: str, earlier: list[str]) -> Any:
    """A method's first row is solid, and each further one has a pattern of its own."""
    if method == "source":
        return ":"
    repeats = earlier.count(method)
    return (0, (4, 1.5, *[1, 1.5] * (repeats - 1))) if repeats else "-"


def _legend(canvas: Canvas, axes: Axes) -> None:
    entries = axes.get_legend_handles_labels()
    canvas.legend(*entries, loc="outside lower center", ncols=3, handlelength=3.5)


def continual(results: Results, figure: Figure) -> Drawing:
    study = results.study
    source, *adapted = filter(results.summaries, figure.needs())
    stream = study.runs(source)[0].stream
    total = results.summaries(source)[0]["images"]
    edges = np.linspace(0, total, max(len(stream.corruptions), 1) + 1)
    canvas, panels = grid(len(adapted), 5, 1.35, sharex=True, sharey=True)
    unadapted = curve(results, source)
    for axes, need in zip(panels, adapted, strict=True):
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


def curve(results: Results, need: Need, points: int = 120) -> tuple[np.ndarray, np.ndarray]:
    """Images seen and error, averaged over seeds and over batches, in at most `points`."""
    runs = results.arrays(need, ["curve", *LAYOUT])
    errors = np.mean(list(runs["curve"]), axis=0)
    bounds = batch_bounds(runs.iloc[0].to_dict(), len(errors))
    middles, sizes = (bounds[1:] + bounds[:-1]) / 2, np.diff(bounds)
    groups = np.array_split(np.arange(len(errors)), min(points, len(errors)))
    x, y = ([np.average(v[g], weights=sizes[g]) for g in groups] for v in (middles, errors))
    return np.array(x), np.array(y)
