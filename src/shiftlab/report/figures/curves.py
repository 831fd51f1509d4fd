"""How any line is drawn: its axis, its band over seeds, and the legend."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from funcy import ldistinct
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from shiftlab.report.figures.canvas import Canvas, wrap
from shiftlab.report.results import Estimate
from shiftlab.report.words import spell

MARKERS = "osD^v<>PXph*"


class Curve(NamedTuple):
    x: ArrayLike
    y: ArrayLike
    deviation: ArrayLike | None = None

    @classmethod
    def over_seeds(cls, x: ArrayLike, estimates: list[Estimate]) -> "Curve":
        return cls(x, [each.mean for each in estimates], [each.deviation for each in estimates])


def plot(axes: Axes, curve: Curve, **line: Any) -> None:
    """Draw a curve from left to right, with a band for its deviation."""
    order = np.argsort(curve.x)
    x = np.asarray(curve.x)[order]
    y = np.asarray(curve.y)[order]
    axes.plot(x, y, markevery=1 if len(x) < 16 else 5, **line)
    if curve.deviation is not None:
        band = np.asarray(curve.deviation)[order]
        axes.fill_between(x, y - band, y + band, color=line["color"], alpha=0.2, linewidth=0)


def place_values(axes: Axes, values: Sequence[object]) -> NDArray[np.float64]:
    """Label the x axis with these values, and return the place of each. Numbers that span a
    factor of four get a logarithmic axis, and words are spaced evenly."""
    labels = [wrap(spell(value).replace("_", " "), 12) for value in values]
    if all(type(value) in (int, float) for value in values):
        places = np.array(values, float)
        if 0 < 4 * places.min() <= places.max():
            axes.set_xscale("log")
            axes.minorticks_off()
    else:
        places = np.array([ldistinct(labels).index(label) for label in labels], float)
    axes.set_xticks(places, labels)
    return places


def add_legend(canvas: Canvas) -> None:
    """Give all the panels one legend, below them."""
    by_label: dict[str, Artist] = {}
    for axes in canvas.axes:
        lines, labels = axes.get_legend_handles_labels()
        by_label.update(zip(labels, lines, strict=True))
    canvas.legend(handles=by_label.values(), loc="outside lower center", ncols=3, handlelength=3.5)
