"""Draws the figures that the papers declare, and the headline."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib as mpl

from shiftlab.papers.declare import Figure
from shiftlab.report import style
from shiftlab.report.figures import cfa, examples, later, nhl, own
from shiftlab.report.figures.canvas import Drawing, not_run, save
from shiftlab.report.figures.headline import headline
from shiftlab.report.results import Results
from shiftlab.report.tables.labels import heading

DRAWINGS: dict[str, Callable[[Results, Figure], Drawing]] = {
    "cfa_fig1": cfa.sensitivity,
    "cfa_fig2": examples.corruptions,
    "cfa_fig3": examples.noise_levels,
    "cfa_fig4": examples.domains,
    "cfa_fig5": examples.sample,
    "cfa_fig6": cfa.backbones,
    "nhl_figs1": nhl.predictions,
    "nhl_figs2": nhl.feature_maps,
    **dict.fromkeys(["later_fig1", "later_fig2", "benchmark_fig1"], later.streams),
    **dict.fromkeys(["later_fig3", "later_fig4", "own_costs"], later.costs),
    **dict.fromkeys(["later_fig5", "later_fig6"], later.continual),
    "own_stream": own.stream,
    "own_sweep": own.sweep,
}


@dataclass(frozen=True)
class DrawnFigure:
    name: str
    stem: str  # of its PNG and its PDF
    title: str  # with its number, as in "CFA Figure 2: The corruptions"
    caption: str


def write_figures(results: Results, folder: Path) -> list[DrawnFigure]:
    """The headline, then every selected figure."""

    def keep(name: str, title: str, drawing: Drawing) -> DrawnFigure:
        stem = name if name.startswith("own_") else name.replace("_fig", "_")
        save(drawing.canvas, folder / stem)
        return DrawnFigure(name, stem, title, drawing.caption)

    with mpl.rc_context(style.RC):
        drawn = [keep("headline", "Mean error by method", headline(results))]
        for item in results.study.items:
            if isinstance(item, Figure):
                ran = not item.series or any(map(results.summaries, item.needs()))
                drawing = DRAWINGS[item.drawing or item.name](results, item) if ran else not_run()
                drawn.append(keep(item.name, heading(item), drawing))
    return drawn
