"""The figure that opens a report."""

from dataclasses import replace

from matplotlib.axes import Axes

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.papers import PAPERS
from shiftlab.papers.declare import Need
from shiftlab.report import published, style
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import Drawing, bars, grid, not_run, whiskers, wrap
from shiftlab.report.headline import Contest, contests
from shiftlab.report.published.match import Matcher
from shiftlab.report.results import Results

PANELS = 6


def headline(results: Results) -> Drawing:
    every = contests(results)
    if not (shown := every[:PANELS]):
        return not_run("no selected table has an error to show")
    across = min(len(shown), 2)
    labels = [[wrap(entry.label, 28) for entry in contest.entries] for contest in shown]
    tallest = max(len(each) * max(label.count("\n") + 1.5 for label in each) for each in labels)
    canvas, panels = grid(
        len(shown), across, 1.2 + 0.17 * tallest, style.PAGE if across > 1 else 4.4
    )
    notes: list[str] = []
    for axes, contest in zip(panels, shown, strict=False):
        needs = [entry.need for entry in contest.entries]
        beside = _beside(results, contest)
        bars(
            axes, results, needs, [e.label for e in contest.entries], height=0.5 if beside else 0.7
        )
        # TTT's twin of the model would double the title, so the caption speaks for it.
        plain = [need for need in needs if need.model == needs[0].model]
        account = Account(results, plain)
        model, data = account.subject()
        lines = [model, f"on {data}", account.streams()]
        notes += [_published(axes, contest, beside)] if beside else []
        notes += [f"{model}: {text[0].lower()}{text[1:]}" for text in account.departures()]
        table = results.study.catalogue[contest.table]
        lines = [table.title, *lines] if table.group == "own" else lines
        axes.set_title("\n".join(wrap(line, 42) for line in lines), fontsize=7)
        axes.set_xlabel("Error (%)")
    drawn = (entry.need for contest in shown for entry in contest.entries)
    caption = f"Top-1 error; lower is better.{whiskers(results, drawn)}"
    if any(len({entry.need.model for entry in contest.entries}) > 1 for contest in shown):
        caption += " TTT runs on a twin of the model, trained with its rotation branch."
    if len(every) > PANELS:
        caption += f" These are the first {PANELS} of {len(every)} comparisons."
    for axes in panels:
        if (key := axes.get_legend_handles_labels())[0] and not canvas.legends:
            canvas.legend(*key, loc="outside lower center", ncols=2)
    return Drawing(canvas, " ".join([caption, *notes]))


def _beside(results: Results, contest: Contest) -> dict[int, published.Published]:
    """The published error for each place, if our model learnt from the paper's own data."""
    matcher = Matcher(results.study)
    return {
        place: cell
        for place, entry in enumerate(contest.entries)
        if (cell := published.lookup(contest.table, _as_run(results, entry.need)))
        and matcher.same_source(entry.need)
    }


def _as_run(results: Results, need: Need) -> Need:
    """A mean over fewer corruptions than the paper's has no published twin."""
    ran = Account(results, [need]).corruptions
    return need if len(ran) in (0, len(CORRUPTIONS)) else replace(need, corruptions=tuple(ran))


def _published(axes: Axes, contest: Contest, found: dict[int, published.Published]) -> str:
    """Draw a thin bar under each of ours, and say whose it is."""
    paper = published.reference()
    places, means = [place + 0.42 for place in found], [cell.mean for cell in found.values()]
    thin = axes.barh(
        places,
        means,
        0.26,
        color="white",
        edgecolor="black",
        linewidth=0.5,
        hatch="//////",
        label="Published, in the paper's own setup",
    )
    axes.bar_label(thin, fmt="%.1f", padding=2.5, fontsize=6, fontstyle="italic")
    axes.set_ylim(len(contest.entries) - 0.3, -0.5)
    need = next(iter(found.values())).need
    model, data = paper.models.spec(paper.bind(need.model)), paper.data.spec(paper.target(need))
    source = PAPERS[contest.table.partition("_")[0]].source
    return f"Hatched bars are published by {source}, for {model.label} on {data.label}."
