"""What all drawings share: a blank figure, the rows that ran, and the caption."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable
from math import ceil
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.table import Formula, Table
from shiftlab.report import style
from shiftlab.report.labels import row_labels
from shiftlab.report.results import Results
from shiftlab.report.setup import Setup

LONE = 4.4  # inches across a figure of one panel


class Drawing(NamedTuple):
    canvas: Canvas
    caption: str  # plain text


class NotDrawn(Exception):
    """A figure cannot be drawn at this scale. The message says why, in a sentence."""


class Series(NamedTuple):
    """The runs behind one bar or line, with its label."""

    label: str
    need: Need


def new_canvas(
    count: int, across: int, height: float, width: float = style.PAGE, **shared: Any
) -> tuple[Canvas, list[Axes]]:
    """Make `count` panels, in rows of up to `across` that are each `height` inches tall."""
    down = ceil(count / across)
    canvas = Canvas(figsize=(width, height * down))
    panels = list(canvas.subplots(down, min(across, count), squeeze=False, **shared).flat)
    for axes in panels[count:]:
        axes.remove()
    for axes in panels[:count][-across:]:  # these have no panel below them
        axes.tick_params(labelbottom=True)
    return canvas, panels[:count]


def pairs_of_panels(
    count: int, height: float, lone_width: float = LONE, **shared: Any
) -> tuple[Canvas, list[Axes]]:
    """Make `count` panels, two across the page. A single one is `lone_width` inches wide."""
    return new_canvas(count, 2, height, style.PAGE if count > 1 else lone_width, **shared)


def series_that_ran(results: Results, figure: Figure) -> dict[tuple[str, ...], Need]:
    return {key: need for key, need in figure.series.items() if results.records(need)}


def series_by_target(results: Results, figure: Figure) -> dict[str, list[Series]]:
    """The figure's needs that ran, under a title for each target and severity."""
    study = results.study
    table = study.catalogue.get(figure.parent)
    groups = defaultdict(list)
    for (row, *_), need in series_that_ran(results, figure).items():
        label = study.method(need.method).title
        if isinstance(table, Table):
            label = row_labels(study, table, table.rows[int(row)])[-1]
        title = study.target_spec(need).label
        if severity := results.records(need)[0].run.stream.severity:
            title += f", severity {severity}"
        groups[title].append(Series(label, need))
    return groups


def parent_table(results: Results, figure: Figure) -> Table:
    table = results.study.catalogue[figure.parent]
    assert isinstance(table, Table)
    return table


def look(results: Results, need: Need) -> dict[str, Any]:
    """The colour and marker of the need's method."""
    return style.line(need.method, results.study.params.own_methods)


def caption(results: Results, needs: Iterable[Need], remark: str = "", spread: str = "") -> str:
    """The caption of the runs, and a remark. `spread` names what shows a deviation, if any."""
    setup = Setup.of(results, needs)
    if spread and max(setup.seeds) > 1:
        remark += f" {spread} are the deviation over seeds."
    return f"{setup.caption} {remark.strip()}".strip()


def wrap(text: str, width: int) -> str:
    """Break a label into lines of `width` characters, unless it holds mathematics."""
    if isinstance(text, Formula):
        return text.render(style.literal)
    return style.literal(textwrap.fill(text, width))
