"""The CFA paper's two plots: Figures 1 and 6."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.ticker import NullLocator

from shiftlab.papers.declare import Figure, Need
from shiftlab.report import style
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import Drawing, NotDrawn, grid, whiskers
from shiftlab.report.results import Results
from shiftlab.study.study import Study

_PANELS = {
    "lr": "(a) Learning rate",
    "batch_size": "(b) Batch size",
    "class_weight": "(c) Class weight λ",
    "clip": "(d) Gradient clipping",
}


def sensitivity(results: Results, figure: Figure) -> Drawing:
    study = results.study
    canvas, panels = grid(len(_PANELS), len(_PANELS), 2.1, sharey=True)
    for axes, (setting, title) in zip(panels, _PANELS.items(), strict=True):
        ticks: dict[float, str] = {}
        for method in ("tent", "cfa"):
            needs = [need for key, need in figure.series.items() if key[:2] == (setting, method)]
            points = sorted(
                (_value(study, need, setting), *results.estimate(need))
                for need in needs
                if results.summaries(need)
            )
            if points:
                x, mean, deviation, _ = np.transpose(points)
                label = study.method(method).title
                axes.errorbar(x, mean, deviation, label=label, **style.line(method))
                ticks |= {value: f"{value:g}" for value in x}
        if setting == "clip":
            axes.set_xticks([0, 1], ["on", "off"])
        else:
            axes.set_xscale("log")
            axes.set_xticks(list(ticks), list(ticks.values()))
            axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlabel(title)
        axes.margins(x=0.18)
    panels[0].set_ylabel("Mean error (%)")
    canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    caption = f"{Account(results, figure.needs()).briefly()} One setting changes at a time."
    return Drawing(canvas, caption + whiskers(results, figure.needs()))


def _value(study: Study, need: Need, setting: str) -> float:
    """Where the need stands along a panel. Clipping is on at 0, and off at 1."""
    value = need.batch_size if setting == "batch_size" else study.settings(need)[setting]
    return float(value is None if setting == "clip" else value)


def backbones(results: Results, figure: Figure) -> Drawing:
    study = results.study
    ran = {key: need for key, need in figure.series.items() if results.summaries(need)}
    points = pd.DataFrame(
        {
            "Backbone": style.literal(study.model_spec(need).label),
            "Method": study.method(kind).title,
            "clean": results.estimate(ran[model, "clean"]).mean,
            "error": results.estimate(need).mean,
        }
        for (model, kind), need in ran.items()
        if kind != "clean" and (model, "clean") in ran
    )
    if points.empty:
        raise NotDrawn("No backbone has both a clean and a corrupted error at this scale.")
    canvas, (axes,) = grid(1, 1, 3.0)
    colours = sns.color_palette("tab20", points["Backbone"].nunique())
    place = {"data": points.sort_values("clean"), "x": "clean", "y": "error", "ax": axes}
    sns.lineplot(**place, units="Backbone", estimator=None, color="#BBBBBB", zorder=0.9)
    sns.scatterplot(**place, hue="Backbone", style="Method", palette=colours)
    sns.move_legend(axes, "upper left", bbox_to_anchor=(1, 1))
    axes.set(xlabel="Clean error (%)", ylabel="Mean error under corruption (%)")
    account = Account(results, (need for key, need in ran.items() if key[1] != "clean"))
    return Drawing(canvas, f"{account.briefly()} Each line joins a backbone before and after CFA.")
