"""The plot on a page of `shiftlab adapt`: the course of the stream, and the models' confidence."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftlab.engine.answers import Answers
from shiftlab.photos.result import Result
from shiftlab.report import style

BINS = 20
LEGEND_COLUMNS = 5  # at most


class _Series(NamedTuple):
    label: str
    answers: Answers
    colour: str


def draw(path: Path, results: Sequence[Result]) -> None:
    """Draw methods that met the same stream, beside the unadapted model."""
    unadapted = _Series("Before", results[0].before, style.GREY)
    colours = cycle(colour for colour in style.PALETTE if colour != style.GREY)
    methods = [
        _Series(f"With {style.literal(result.adapted.title)}", result.after, next(colours))
        for result in results
    ]
    with mpl.rc_context(style.RC):
        figure = Figure()
        left, right = figure.subplots(1, 2)
        _draw_stream(left, results[0], unadapted, methods)
        _draw_confidences(right, [unadapted, *methods])
        figure.legend(loc="outside upper center", ncols=min(1 + len(methods), LEGEND_COLUMNS))
        figure.savefig(path, format="png")


def _draw_stream(axes: Axes, result: Result, unadapted: _Series, methods: list[_Series]) -> None:
    """The running error or, without labels, the running share of changed predictions."""
    if result.photos.labels is None:
        measure = "Changed predictions"
        reference: np.ndarray = unadapted.answers.predictions
        drawn = methods
    else:
        measure = "Error"
        reference = result.photos.labels
        drawn = [unadapted, *methods]
    images_seen = np.arange(1, len(result.order) + 1)
    start = min(result.batch_size, len(result.order) // 4)  # a mean of few images only jumps about
    for series in drawn:
        differs = series.answers.predictions != reference
        share = 100 * differs[result.order].cumsum() / images_seen
        axes.plot(images_seen[start:], share[start:], color=series.colour)
    axes.set(xlabel="Images seen", ylabel=f"{measure} so far (%)")
    _, top = axes.get_ylim()
    axes.set_ylim(0, max(5, 1.1 * top))
    axes.locator_params("x", integer=True)


def _draw_confidences(axes: Axes, drawn: list[_Series]) -> None:
    edges = np.linspace(0, 1, BINS + 1).tolist()
    for label, answers, colour in drawn:
        axes.hist(answers.confidences, edges, histtype="step", color=colour, label=label)
    axes.set(xlabel="Confidence", ylabel="Images")
    axes.locator_params("y", integer=True)
