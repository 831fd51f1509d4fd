"""What all drawings share: a blank figure, names for what was run, and saving."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from shiftlab.files import atomic
from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.table import Formula, Table
from shiftlab.report import style
from shiftlab.report.labels import row_labels
from shiftlab.report.results import Results

Rows = list[tuple[str, Need]]  # each with its label
Panels = tuple[Canvas, list[tuple[Axes, Rows]]]


class Drawing(NamedTuple):
    canvas: Canvas
    caption: str  # plain text


class NotDrawn(Exception):
    """Holds the reason, as a sentence."""


def grid(
    count: int, across: int, height: float, width: float = style.PAGE, **shared: Any
) -> tuple[Canvas, list[Axes]]:
    """`count` panels, in rows of up to `across` that are each `height` inches tall."""
    down, across = max(ceil(count / across), 1), min(across, max(count, 1))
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
            groups[study.target_spec(need).label + level].append((label, need))
    return groups


def panels_of(results: Results, figure: Figure, width: float = style.COLUMN) -> Panels:
    """A panel for each target and severity. A single one is `width` wide."""
    groups = labelled(results, figure)
    canvas, panels = grid(len(groups), 2, 2.6, style.PAGE if len(groups) > 1 else width)
    for axes, title in zip(panels, groups, strict=True):
        axes.set_title(wrap(title, 36))
    return canvas, list(zip(panels, groups.values(), strict=True))


def look(results: Results, need: Need) -> dict[str, Any]:
    """The colour and marker of the need's method."""
    return style.line(need.method, results.study.params.own_methods)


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
