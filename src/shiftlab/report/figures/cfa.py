"""The CFA paper's two plots: Figures 1 and 6."""

from funcy import group_values, ldistinct
from matplotlib import colormaps

from shiftlab.papers.declare import Figure, Need
from shiftlab.report import style
from shiftlab.report.figures.canvas import (
    Drawing,
    NotDrawn,
    caption,
    look,
    new_canvas,
    series_that_ran,
)
from shiftlab.report.figures.curves import MARKERS, Curve, add_legend, place_values, plot
from shiftlab.report.results import Results
from shiftlab.study.study import Study

_PANELS = {
    "lr": "(a) Learning rate",
    "batch_size": "(b) Batch size",
    "class_weight": "(c) Class weight λ",
    "clip": "(d) Gradient clipping",
}


def sensitivity(results: Results, figure: Figure) -> Drawing:
    """Plot the error against each of a few settings, in a panel for each."""
    study = results.study
    canvas, panels = new_canvas(len(_PANELS), across=len(_PANELS), height=2.3, sharey=True)
    axes_of = dict(zip(_PANELS, panels, strict=True))
    ran = series_that_ran(results, figure)
    lines = group_values(((setting, method), need) for (setting, method, _), need in ran.items())
    for (setting, method), needs in lines.items():
        places = place_values(axes_of[setting], [_value(study, need, setting) for need in needs])
        curve = Curve.over_seeds(places, [results.estimate(need) for need in needs])
        plot(axes_of[setting], curve, label=study.method(method).title, **look(results, needs[0]))
    for setting, title in _PANELS.items():
        axes_of[setting].set(xlabel=title, xmargin=0.18)
    panels[0].set_ylabel("Mean error (%)")
    add_legend(canvas)
    remark = "One setting changes at a time."
    return Drawing(canvas, caption(results, figure.needs(), remark, spread="Bands"))


def backbones(results: Results, figure: Figure) -> Drawing:
    """Plot the error under corruption against the clean error, before and after adapting."""
    ran = series_that_ran(results, figure)
    corrupted = {(model, kind): need for (model, kind), need in ran.items() if kind != "clean"}
    models = ldistinct(model for model, _ in corrupted if (model, "clean") in ran)
    if not models:
        raise NotDrawn("No backbone has both a clean and a corrupted error at this scale.")
    errors = {key: results.estimate(need).mean for key, need in figure.series.items()}
    canvas, (axes,) = new_canvas(1, across=1, height=3.0)
    for number, model in enumerate(models):
        colour = colormaps["tab20"](number)
        marker = MARKERS[number % len(MARKERS)]
        label = style.literal(results.study.model_spec(ran[model, "clean"]).label)
        clean = errors[model, "clean"]
        before = errors[model, "source"]
        after = errors[model, "cfa"]
        axes.plot([clean, clean], [before, after], color=colour, linewidth=0.6)
        axes.plot(clean, before, marker, color=colour, markerfacecolor="white", markersize=5)
        axes.plot(clean, after, marker, color=colour, markersize=5, label=label)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    axes.set(xlabel="Clean error (%)", ylabel="Mean error under corruption (%)")
    remark = "A hollow mark is Source, and a filled one is CFA."
    return Drawing(canvas, caption(results, corrupted.values(), remark))


def _value(study: Study, need: Need, setting: str) -> object:
    if setting == "batch_size":
        return need.batch_size
    if setting == "clip":
        return "off" if study.settings(need)["clip"] is None else "on"
    return study.settings(need)[setting]
