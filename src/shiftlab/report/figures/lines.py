"""Figures with a line for each method: along a stream, over rounds, or against a setting."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
from funcy import group_by, group_values, lcat, ldistinct
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from shiftlab.engine.streams import in_turn
from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.table import ABBREVIATIONS
from shiftlab.report import style
from shiftlab.report.calibration import has_confidence, reliability
from shiftlab.report.figures.canvas import (
    LONE,
    Canvas,
    Drawing,
    NotDrawn,
    caption,
    look,
    new_canvas,
    pairs_of_panels,
    parent_table,
    series_by_target,
    wrap,
)
from shiftlab.report.figures.curves import MARKERS, Curve, add_legend, place_values, plot
from shiftlab.report.labels import row_labels
from shiftlab.report.results import Results
from shiftlab.report.words import spell
from shiftlab.study.sweeps import candidates

LEAST_SHARE = 0.005  # of the images, for a bin of confidence to be drawn


def along_the_stream(results: Results, need: Need, points: int = 120) -> Curve:
    """The error against the images seen, averaged over seeds and over neighbouring batches."""
    records = results.records(need)
    errors = np.mean([record.curve for record in records], axis=0)
    sizes = records[0].truth.batch_sizes
    middles = np.cumsum(sizes) - sizes / 2
    groups = np.array_split(np.arange(len(sizes)), min(points, len(sizes)))
    return Curve(
        x=[np.average(middles[batches], weights=sizes[batches]) for batches in groups],
        y=[np.average(errors[batches], weights=sizes[batches]) for batches in groups],
    )


def stream(results: Results, figure: Figure) -> Drawing:
    """Plot the error along a stream. Where corruptions come in turn, they label the x axis."""
    curve_of = partial(along_the_stream, results, points=45)
    canvas = _lines(results, figure, curve_of, width=style.PAGE)
    for axes, rows in zip(canvas.axes, series_by_target(results, figure).values(), strict=True):
        axes.set(xlabel="Images seen", ylabel="Error (%)")
        record = results.records(rows[0].need)[0]
        played = record.run.stream
        is_one_round = played.rounds == 1 and not played.then
        if in_turn(played.order) and played.corruptions and is_one_round:
            names = [ABBREVIATIONS[name] for name in played.corruptions]
            edges = np.linspace(0, record.measured.images, len(names) + 1)
            axes.set_xticks(edges, [""] * len(edges))
            axes.set_xticks((edges[1:] + edges[:-1]) / 2, names, minor=True)
            axes.tick_params("x", which="minor", length=0)
            axes.set(xlabel="The stream, corruption by corruption", xlim=edges[[0, -1]])
    remark = "A point is the mean error of a batch or a few."
    return Drawing(canvas, caption(results, figure.needs(), remark))


def continual(results: Results, figure: Figure) -> Drawing:
    """Draw a small panel for each method, with its error along the stream and Source's."""
    source, *adapted = filter(results.records, figure.needs())
    record = results.records(source)[0]
    corruptions = len(record.run.stream.corruptions)
    edges = np.linspace(0, record.measured.images, max(corruptions, 1) + 1)
    unadapted = along_the_stream(results, source)
    canvas, panels = new_canvas(len(adapted), across=5, height=1.35, sharex=True, sharey=True)
    for axes, need in zip(panels, adapted, strict=True):
        for start, end in zip(edges[1::2], edges[2::2], strict=False):
            axes.axvspan(start, end, color="#F0F0F0", linewidth=0, zorder=0)
        plot(axes, unadapted, color=style.GREY, linestyle=":", linewidth=0.9)
        plot(axes, along_the_stream(results, need), color=style.colour(need.method))
        title = results.study.method(need.method).title
        axes.set_title(f"{title}: {results.estimate(need).mean:.1f} %")
        axes.xaxis.grid(False)
    panels[0].set(xlim=edges[[0, -1]], ylim=(-2, 102))
    panels[0].xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 2.5, 3, 4, 5, 10]))
    panels[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    canvas.supxlabel("Images seen")
    canvas.supylabel("Error (%)")
    bands = " Each band is a corruption." if corruptions else ""
    remark = f"Nothing is reset.{bands} The dotted line is Source; titles give the mean error."
    return Drawing(canvas, caption(results, figure.needs(), remark))


def rounds(results: Results, figure: Figure) -> Drawing:
    """Plot the error of each round of a recurring stream."""

    def by_round(need: Need) -> Curve:
        numbers = range(1, need.rounds + 1)
        errors = [results.estimate(need, f"round_{number}") for number in numbers]
        return Curve.over_seeds(numbers, errors)

    canvas = _lines(results, figure, by_round)
    for axes in canvas.axes:
        axes.set(xlabel="Round", ylabel="Error (%)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _zoom_past_source(axes)
    remark = "Nothing is reset between rounds."
    return Drawing(canvas, caption(results, figure.needs(), remark, spread="Bands"))


def calibration(results: Results, figure: Figure) -> Drawing:
    """Draw a reliability diagram: the accuracy against the confidence."""

    def by_confidence(need: Need) -> Curve | None:
        records = results.records(need)
        if not has_confidence(records[0].run):
            return None
        outputs = [record.outputs for record in records]
        stored = [each.confidences for each in outputs if each.confidences is not None]
        if len(stored) < len(records):
            raise NotDrawn("Its results are from a release that stored no confidences.")
        right = ~np.concatenate([record.misses for record in records])
        bins = reliability(np.concatenate(stored), right)
        bins = bins[bins["share"] >= LEAST_SHARE]
        return Curve(bins.confidence, bins.accuracy)

    canvas = _lines(results, figure, by_confidence)
    for axes in canvas.axes:
        axes.axline((0, 0), slope=1, color="#BBBBBB", linewidth=0.8, zorder=1)
        axes.set(xlabel="Confidence (%)", ylabel="Accuracy (%)", xlim=(0, 102), ylim=(0, 102))
    remark = "Below the diagonal is overconfident. Methods with a prior correction are left out."
    return Drawing(canvas, caption(results, figure.needs(), remark))


def varied(results: Results, figure: Figure) -> Drawing:
    """Plot the error against the table's `vary`, in a panel for each target and block of rows."""
    study = results.study
    table = parent_table(results, figure)
    wholes = [column for column in table.columns if not column.part]
    by_target = group_by(lambda column: table.need(table.rows[0], column).target, wholes)
    blocks = group_by(lambda row: row.block, table.rows)
    parts = list(product(blocks.values(), by_target.values()))
    canvas, panels = pairs_of_panels(len(parts), height=2.8, sharey=True)
    for axes, (rows, columns) in zip(panels, parts, strict=True):
        places = place_values(axes, [column.value for column in columns])
        firsts = [table.need(row, columns[0]) for row in rows]
        for row, line in zip(rows, _looks(results, firsts), strict=True):
            errors = [results.estimate(table.need(row, column)) for column in columns]
            label = wrap(row_labels(study, table, row)[-1], 24)
            plot(axes, Curve.over_seeds(places, errors), label=label, **line)
        severity = f", severity {firsts[0].severities[0]}" if len(blocks) > 1 else ""
        title = wrap(study.target_spec(firsts[0]).label + severity, 44)
        axes.set(title=title, xlabel=table.vary, ylabel="Error (%)")
    add_legend(canvas)
    return Drawing(canvas, caption(results, figure.needs(), spread="Bands"))


def sweep(results: Results, figure: Figure) -> Drawing:
    """Draw a panel for each sweep. Its first setting goes across, and the others make the lines."""
    rows = lcat(series_by_target(results, figure).values())
    swept = [row for row in rows if row.need.sweep]
    if not swept:
        raise NotDrawn("No sweep has runs at this scale.")
    sweeps = group_values(((row.label, row.need.severities), row.need) for row in swept)
    canvas, panels = pairs_of_panels(len(sweeps), height=2.4)
    for axes, ((label, _), needs) in zip(panels, sweeps.items(), strict=True):
        _sweep(axes, results, needs)
        axes.set(title=wrap(label, 56), ylabel="Error (%)", xmargin=0.1, ymargin=0.1)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=3)
    remark = "Held-out data alone chose the ringed setting."
    return Drawing(canvas, caption(results, (row.need for row in swept), remark))


def _sweep(axes: Axes, results: Results, needs: list[Need]) -> None:
    """Draw one sweep. `needs` are those of one row, on each of its targets."""

    def mean_error(on_each_target: Iterable[Need]) -> float:
        return fmean(results.estimate(need).mean for need in on_each_target)

    def name_of_line(settings: Mapping[str, object]) -> str:
        return "".join(f"{name} {spell(settings[name])}, " for name in others)

    assert needs[0].sweep is not None
    tried = needs[0].sweep.settings
    across, *others = tried[0]
    places = place_values(axes, [settings[across] for settings in tried])
    held_out = np.array(results.study.sweeps.errors(needs[0]))
    by_setting = zip(*map(candidates, needs), strict=True)
    reported = np.array([mean_error(each) for each in by_setting])
    names = np.array([name_of_line(settings) for settings in tried])
    for number, name in enumerate(ldistinct(names)):
        points = names == name
        line: dict[str, Any] = {"color": f"C{number}", "marker": MARKERS[number % len(MARKERS)]}
        plot(axes, Curve(places[points], held_out[points]), label=f"{name}held out", **line)
        line["linestyle"] = "--"
        plot(axes, Curve(places[points], reported[points]), label=f"{name}reported", **line)
    chosen = results.study.sweeps.choice(needs[0])
    axes.plot(places[chosen], held_out[chosen], "ko", markersize=10, fillstyle="none")
    axes.set_xlabel(across)


def _lines(
    results: Results, figure: Figure, curve_of: Callable[[Need], Curve | None], width: float = LONE
) -> Canvas:
    """Draw each row's curve, in a panel for each target and severity. One alone is `width` wide."""
    groups = series_by_target(results, figure)
    canvas, panels = pairs_of_panels(len(groups), height=2.8, lone_width=width)
    for axes, (title, rows) in zip(panels, groups.items(), strict=True):
        axes.set_title(wrap(title, 44))
        for row, line in zip(rows, _looks(results, [row.need for row in rows]), strict=True):
            if curve := curve_of(row.need):
                plot(axes, curve, label=wrap(row.label, 24), **line)
    add_legend(canvas)
    return canvas


def _zoom_past_source(axes: Axes) -> None:
    """Where Source's dotted line lies far above the others, give its error in words instead."""
    source = [line.get_ydata() for line in axes.lines if line.get_linestyle() == ":"]
    others = [line.get_ydata() for line in axes.lines if line.get_linestyle() != ":"]
    if not source or not others:
        return
    lowest = np.min(np.asarray(others))
    highest = np.max(np.asarray(others))
    source_error = np.mean(np.asarray(source))
    span = max(highest - lowest, 1)
    if source_error > highest + 2 * span:
        axes.set_ylim(lowest - 0.1 * span, highest + 0.3 * span)
        note = f"Source is above, at {source_error:.1f} %"
        axes.text(0.02, 0.97, note, transform=axes.transAxes, va="top", color=style.GREY)


def _looks(results: Results, needs: list[Need]) -> list[dict[str, Any]]:
    """Source is dotted. A method's first line is solid, and each further one has its own dashes."""
    looks = []
    for place, need in enumerate(needs):
        earlier = sum(other.method == need.method for other in needs[:place])
        line = look(results, need)
        if need.method == "source":
            line["linestyle"] = ":"
        elif earlier:
            dots = [1, 1.5] * (earlier - 1)
            line["dashes"] = [4, 1.5, *dots]
        looks.append(line)
    return looks
