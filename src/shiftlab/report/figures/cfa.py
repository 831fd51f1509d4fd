"""The CFA paper's two plots: Figures 1 and 6."""

import numpy as np
from matplotlib.ticker import NullLocator

from shiftlab.papers.declare import Figure, Need
from shiftlab.report import style
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import Canvas, Drawing, mean_and_deviation, not_run, whiskers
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
    canvas = Canvas(figsize=(style.PAGE, 2.1))
    panels = canvas.subplots(1, len(_PANELS), sharey=True)
    for axes, (setting, title) in zip(panels, _PANELS.items(), strict=True):
        ticks: dict[float, str] = {}
        for method in ("tent", "cfa"):
            needs = [need for key, need in figure.series.items() if key[:2] == (setting, method)]
            points = sorted(
                (_value(study, need, setting), *mean_and_deviation(results, need)) for need in needs
            )
            if points:
                x, mean, deviation = np.transpose(points)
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
    if (factor := study.grid("cfa_17").rate_factor) != 1:
        caption += f" The rates include this scale's factor of {factor:g}."
    return Drawing(canvas, caption + whiskers(results, figure.needs()))


def _value(study: Study, need: Need, setting: str) -> float:
    value = need.batch_size if setting == "batch_size" else study.settings(need)[setting]
    return float(value is None if setting == "clip" else value)


def backbones(results: Results, figure: Figure) -> Drawing:
    """Points are numbered and named in a key, since twelve names would overlap."""
    study = results.study
    error = {key: results.estimate(need).mean for key, need in figure.series.items()}
    models = [model for model, kind in error if kind == "cfa" and not np.isnan(error[model, kind])]
    if not models:
        return not_run()
    models.sort(key=lambda model: error[model, "clean"])
    clean, before, after = ([error[m, kind] for m in models] for kind in ("clean", "source", "cfa"))
    canvas = Canvas(figsize=(style.PAGE, 3.0))
    axes, key = canvas.subplots(1, 2, width_ratios=(2.8, 1))
    axes.vlines(clean, before, after, color="#BBBBBB", linewidth=0.8, zorder=1)
    for method, errors in (("source", before), ("cfa", after)):
        label = study.method(method).title
        size = 6.5 if method == "source" else 4  # so that neither hides the other
        axes.plot(
            clean, errors, linestyle="none", markersize=size, label=label, **style.line(method)
        )
    gap = (max(clean) - min(clean) or 1) / 32
    axes.set_ylim(top=axes.get_ylim()[1] + 0.03 * np.ptp(axes.get_ylim()))
    for number, (x, moved) in enumerate(zip(clean, _apart(clean, gap), strict=True), start=1):
        axes.annotate(
            str(number),
            (x, max(before[number - 1], after[number - 1])),
            (moved, 1.0),
            textcoords=("data", "axes fraction"),
            ha="center",
            va="bottom",
            fontsize=7,
            arrowprops={"arrowstyle": "-", "color": "#BBBBBB", "linestyle": ":", "linewidth": 0.6},
        )
        name = style.literal(study.models.spec(study.bind(models[number - 1])).label)
        height = 1 - (number - 1) / 14
        key.text(0.08, height, str(number), ha="right", va="top", fontsize=7)
        key.text(0.13, height, name, va="top", fontsize=7)
    axes.set(xlabel="Clean error (%)", ylabel="Mean error under corruption (%)")
    key.legend(*axes.get_legend_handles_labels(), loc="lower left", ncols=2, borderaxespad=0)
    key.set_axis_off()
    needs = [need for (_, kind), need in figure.series.items() if kind != "clean"]
    return Drawing(
        canvas,
        f"{Account(results, needs).briefly()} Each line joins a backbone before and after CFA. "
        "Clean error is the unadapted model's, on its source's test split.",
    )


def _apart(ascending: list[float], gap: float) -> list[float]:
    """The nearest places to the given ones that are at least `gap` apart."""
    steps = gap * np.arange(len(ascending))
    from scipy.optimize import isotonic_regression  # slow, and every stage imports this file

    return list(isotonic_regression(np.subtract(ascending, steps)).x + steps)
