"""The figure that opens a report."""

from math import ceil

from shiftlab.report import style
from shiftlab.report.conditions import conditions
from shiftlab.report.figures.canvas import Canvas, Drawing, bars, hide, not_run, whiskers, wrap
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
    canvas = Canvas(figsize=(style.PAGE if across > 1 else 4.4, down * (1.2 + 0.12 * tallest)))
    panels = canvas.subplots(down, across, squeeze=False).ravel()
    for axes, contest in zip(panels, shown, strict=False):
        needs = [entry.need for entry in contest.entries]
        bars(axes, results, needs, [entry.label for entry in contest.entries])
        # TTT's twin of the model would double the title, so the caption speaks for it.
        plain = [need for need in needs if need.model == needs[0].model]
        what, _, how = conditions(results, plain).rpartition(": ")
        lines = [*what.replace(" on ", "\non ", 1).split("\n"), how]
        table = results.study.catalogue[contest.table]
        lines = [table.title, *lines] if table.group == "own" else lines
        axes.set_title("\n".join(wrap(line, 56) for line in lines), fontsize=7)
        axes.set_xlabel("Error (%)")
    hide(panels[len(shown) :])
    drawn = (entry.need for contest in shown for entry in contest.entries)
    caption = f"Top-1 error; lower is better.{whiskers(results, drawn)}"
    if any(len({entry.need.model for entry in contest.entries}) > 1 for contest in shown):
        caption += " TTT runs on a twin of the model, trained with its rotation branch."
    if len(every) > PANELS:
        caption += f" These are the first {PANELS} of {len(every)} comparisons."
    return Drawing(canvas, caption)
