"""What a reviewer asks of a comparison: gains, classes, calibration and rounds."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.ticker import MaxNLocator

from shiftlab.papers.declare import Figure
from shiftlab.papers.table import Table
from shiftlab.report import style
from shiftlab.report.calibration import has_confidence, reliability
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import Drawing, NotDrawn, grid, lines, panels_of, whiskers, wrap
from shiftlab.report.labels import row_labels
from shiftlab.report.results import Results
from shiftlab.report.tables.cells import fill

FEWEST = 0.005  # the share of the images that a bin needs to be drawn


def gains(results: Results, figure: Figure) -> Drawing:
    study, table = results.study, results.study.catalogue[figure.parent]
    assert isinstance(table, Table)
    rows = fill(results, table).rows
    canvas, panels = grid(len(table.against), 1, 0.5 + 0.16 * len(rows), style.COLUMN, sharex=True)
    labels = [", ".join(wrap(x, 20) for x in row_labels(study, table, row)) for row, _ in rows]
    for axes, rival in zip(panels, table.against, strict=True):
        for place, (_, cells) in enumerate(rows):
            for cell in cells:
                if (cell.column.measure, cell.column.rival) == (
                    "gain",
                    rival,
                ) and cell.mean is not None:
                    reach = np.abs(np.subtract(cell.interval or [np.nan] * 2, cell.mean))[:, None]
                    look = style.line(cell.need.method, study.params.own_methods)
                    axes.errorbar(cell.mean, place, xerr=reach, **look)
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
        colours = [style.colour(need.method, results.study.params.own_methods) for _, need in rows]
        sns.stripplot(errors, orient="h", palette=colours, jitter=False, alpha=0.5, size=4, ax=axes)
        axes.plot(errors.mean(), range(len(rows)), "k|", markersize=10, zorder=3)
        for place, (worst, error) in enumerate(zip(errors.idxmax(), errors.max(), strict=True)):
            axes.annotate(f"  {worst}", (error, place), va="center", fontsize=6.5)
        axes.set_yticks(range(len(rows)), [wrap(label, 20) for label, _ in rows])
        axes.set(xlabel="Error of a class (%)", xmargin=0.1, ylim=(len(rows) - 0.5, -0.5))
    ran = Account(results, figure.needs()).briefly()
    return Drawing(
        canvas, f"{ran} A dot is a class, and the bar their mean. The worst has its index."
    )


def calibration(results: Results, figure: Figure) -> Drawing:
    canvas, panels = panels_of(results, figure)
    for axes, rows in panels:
        axes.axline((0, 0), slope=1, color="#BBBBBB", linewidth=0.8)
        for need, look in lines(results, rows):
            runs = results.arrays(need, ["confidences", "predictions", "labels"])
            if runs["confidences"].isna().any():
                raise NotDrawn("Its results are from a release that stored no confidences.")
            if has_confidence(results.study, need):
                sure, said, truth = (np.concatenate(list(runs[c])) for c in runs.columns[-3:])
                bins = reliability(sure.astype(float), said == truth).query(f"share >= {FEWEST}")
                axes.plot(bins["confidence"], bins["accuracy"], **look)
        axes.set(xlabel="Confidence (%)", ylabel="Accuracy (%)", xlim=(0, 102), ylim=(0, 102))
    canvas.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    caption = f"{Account(results, figure.needs()).briefly()} Below the diagonal is overconfident."
    if not all(has_confidence(results.study, need) for need in figure.needs()):
        caption += " Prior correction distorts confidence, so such methods are left out."
    return Drawing(canvas, caption)


def rounds(results: Results, figure: Figure) -> Drawing:
    canvas, panels = panels_of(results, figure)
    for axes, rows in panels:
        for need, look in lines(results, rows):
            turns = range(1, need.rounds + 1)
            mean, deviation, _ = np.transpose([results.estimate(need, f"round_{n}") for n in turns])
            axes.errorbar(turns, mean, deviation, **look)
        axes.set(xlabel="Round", ylabel="Error (%)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    ran = Account(results, figure.needs()).briefly()
    return Drawing(
        canvas, f"{ran} Nothing is reset between rounds.{whiskers(results, figure.needs())}"
    )
