"""The figure that opens a report."""

from math import ceil

from shiftlab.report import style
from shiftlab.report.conditions import conditions
from shiftlab.report.figures.canvas import Canvas, Drawing, bars, hide, not_run, wrap
from shiftlab.report.headline import contests
from shiftlab.report.results import Results

PANELS = 6


def headline(results: Results) -> Drawing:
    every = contests(results)
    if not (shown := every[:PANELS]):
        return not_run("no selected table has an error to show")
    across = min(len(shown), 2)
    down = ceil(len(shown) / across)
    labels = [[wrap(entry.label, 28) for entry in contest.entries] for contest in shown]
    tallest = max(len(each) * max(label.count("\n") + 1.5 for label in each) for each in labels)
    canvas = Canvas(figsize=(style.PAGE if across > 1 else 4.4, down * (1.1 + 0.12 * tallest)))
    panels = canvas.subplots(down, across, squeeze=False).ravel()
    for axes, contest in zip(panels, shown, strict=False):
        needs = [entry.need for entry in contest.entries]
        bars(axes, results, needs, [entry.label for entry in contest.entries])
        # TTT's twin of the model would double the title, so the caption speaks for it.
        plain = [need for need in needs if need.model == needs[0].model]
        axes.set_title(wrap(conditions(results, plain), 46), fontsize=7)
        axes.set_xlabel("Error (%)")
    hide(panels[len(shown) :])
    caption = "Top-1 error; lower is better. Whiskers are one deviation over seeds."
    if any(len({entry.need.model for entry in contest.entries}) > 1 for contest in shown):
        caption += " TTT runs on a twin of the model, trained with its rotation branch."
    if len(every) > PANELS:
        caption += f" These are the first {PANELS} of {len(every)} comparisons."
    return Drawing(canvas, caption)
