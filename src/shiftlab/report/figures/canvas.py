"""What all drawings share: a blank figure, names for what was run, and saving."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from shiftlab.files import atomic
from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.table import Formula, Table
from shiftlab.report import style
from shiftlab.report.labels import row_labels
from shiftlab.report.results import Results

_BESIDE: dict[str, Any] = {"xytext": (2.5, 0), "textcoords": "offset points", "fontsize": 6.5}
_PAPER = {"facecolor": "white", "linewidth": 0, "pad": 0.4}
_DASHES = ("-", "--", "-.", (0, (4, 1, 1, 1, 1, 1)))

Rows = list[tuple[str, Need]]  # each with its label


@dataclass(frozen=True)
class Drawing:
    canvas: Canvas
    caption: str  # plain text


class NotDrawn(Exception):
    """Holds the reason, as a sentence."""


def grid(
    count: int, across: int, height: float, width: float = style.PAGE, **shared: Any
) -> tuple[Canvas, list[Axes]]:
    """`count` panels, in rows of `across` that are each `height` inches tall."""
    down = max(ceil(count / across), 1)
    canvas = Canvas(figsize=(width, height * down))
    panels = list(canvas.subplots(down, across, squeeze=False, **shared).flat)
    for axes in panels[count:]:
        axes.remove()
    for axes in panels[max(count - across, 0) : count]:
        axes.tick_params(labelbottom=True)
    return canvas, panels[:count]


def labelled(results: Results, figure: Figure) -> dict[str, Rows]:
    """The figure's needs that ran, each with its row's label, by target and severity."""
    study, groups = results.study, defaultdict(list)
    table = study.catalogue.get(figure.parent)
    for (row, *_), need in figure.series.items():
        if runs := results.summaries(need):
            label = study.method(need.method).title
            if isinstance(table, Table):
                label = row_labels(study, table, table.rows[int(row)])[-1]
            level = f", severity {runs[0]['severity']}" if runs[0]["severity"] else ""
            groups[study.data.spec(study.target(need)).label + level].append((label, need))
    return groups


def panels_of(
    results: Results, figure: Figure, width: float = style.COLUMN
) -> tuple[Canvas, list[tuple[Axes, Rows]]]:
    """A panel for each target and severity. A single one is `width` wide."""
    groups = labelled(results, figure)
    canvas, panels = grid(
        len(groups), min(len(groups), 2), 2.6, style.PAGE if len(groups) > 1 else width
    )
    for axes, title in zip(panels, groups, strict=True):
        axes.set_title(wrap(title, 36))
    return canvas, list(zip(panels, groups.values(), strict=True))


def lines(results: Results, rows: Rows) -> Iterator[tuple[Need, dict[str, Any]]]:
    """Each row's need, and the look of its line. A method's further rows are dashed."""
    for place, (label, need) in enumerate(rows):
        kin = sum(other.method == need.method for _, other in rows[:place])
        dashes = ":" if need.method == "source" else _DASHES[kin % len(_DASHES)]
        look = style.line(need.method, results.study.params.own_methods)
        yield need, look | {"label": wrap(label, 24), "linestyle": dashes}


def whiskers(results: Results, needs: Iterable[Need]) -> str:
    """The sentence that ends a caption, if there are whiskers to explain."""
    several = any(results.estimate(need).seeds > 1 for need in needs)
    return " Whiskers are the deviation over seeds." if several else ""


def wrap(text: str, width: int) -> str:
    if isinstance(text, Formula):
        return text.render(style.literal)
    return style.literal(textwrap.fill(text, width))


def save(drawing: Drawing, stem: Path) -> str:
    """As PNG and PDF, with no date or version, so that equal results give equal bytes."""
    png = {"Software": None, "Description": drawing.caption}
    pdf = dict.fromkeys(["CreationDate", "Creator", "Producer"])
    for kind, metadata in (("png", png), ("pdf", pdf)):
        with atomic(stem.with_suffix(f".{kind}")) as scratch:
            drawing.canvas.savefig(scratch, format=kind, metadata=metadata)
        drawing.canvas.set_layout_engine("none")  # laying out is most of the cost; once is enough
    return drawing.caption


def bars(
    axes: Axes,
    results: Results,
    needs: Sequence[Need],
    labels: Sequence[str],
    column: str = "error",
    height: float = 0.7,
) -> None:
    """A bar for each need, the first at the top, with Source's level ruled across."""
    for place, need in enumerate(needs):
        mean, deviation, _ = results.estimate(need, column)
        if np.isnan(mean):
            axes.annotate("not known", (0, place), va="center", color=style.GREY, **_BESIDE)
            continue
        thin = {"elinewidth": 0.7, "capthick": 0.7, "capsize": 1.5}
        colour = style.colour(need.method, results.study.params.own_methods)
        axes.barh(place, mean, height, xerr=deviation, color=colour, error_kw=thin)
        end = (mean + np.nan_to_num(deviation), place)
        axes.annotate(f"{mean:.{2 if mean < 1 else 1}f}", end, va="center", bbox=_PAPER, **_BESIDE)
        if need.method == "source":
            axes.axvline(mean, color=style.GREY, linestyle=":", linewidth=0.8, zorder=0.8)
    axes.set_yticks(range(len(labels)), [wrap(label, 28) for label in labels])
    axes.set_ylim(len(needs) - 0.4, -0.6)
    axes.margins(x=0.16)
    axes.tick_params(axis="y", length=0)
    axes.yaxis.grid(False)
