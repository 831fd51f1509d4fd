"""Draws the figures that the papers and comparisons declare, and the headline."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import matplotlib as mpl
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from shiftlab.papers import later
from shiftlab.papers.declare import Figure
from shiftlab.report import style
from shiftlab.report.figures import bars, cfa, examples, lines, nhl
from shiftlab.report.figures.canvas import Drawing, NotDrawn
from shiftlab.report.headline import HEADLINE, Contest
from shiftlab.report.results import Results

MOST_WORKERS = 4
_LATER_STREAMS = {name: label for name, (label, _) in later.STREAMS.items()}

# A figure finds its drawing here under `Figure.drawing`, or else under its own name.
DRAWINGS: dict[str, Callable[[Results, Figure], Drawing]] = {
    "cfa_fig1": cfa.sensitivity,
    "cfa_fig2": examples.corruptions,
    "cfa_fig3": examples.noise_levels,
    "cfa_fig4": examples.domains,
    "cfa_fig5": examples.sample,
    "cfa_fig6": cfa.backbones,
    "nhl_figs1": nhl.predictions,
    "nhl_figs2": nhl.feature_maps,
    **dict.fromkeys(["later_fig1", "later_fig2"], partial(bars.streams, titles=_LATER_STREAMS)),
    **dict.fromkeys(["later_fig3", "later_fig4"], bars.costs),
    **dict.fromkeys(["later_fig5", "later_fig6"], lines.continual),
    "benchmark_fig1": partial(bars.streams, titles=_LATER_STREAMS, is_ranked=True),
    "own_calibration": lines.calibration,
    "own_classes": bars.classes,
    "own_costs": bars.costs,
    "own_curve": lines.varied,
    "own_gains": bars.gains,
    "own_rounds": lines.rounds,
    "own_stream": lines.stream,
    "own_sweep": lines.sweep,
}


def draw(results: Results, figure: Figure, contests: Sequence[Contest] = ()) -> Drawing:
    if figure.name == HEADLINE.name:
        return bars.headline(results, contests)
    return DRAWINGS[figure.drawing or figure.name](results, figure)


def draw_all(
    results: Results, figures: list[Figure], contests: Sequence[Contest], stems: Mapping[str, Path]
) -> dict[str, str]:
    """Save each figure at the stem under its name. Return why any of them cannot be drawn.

    Laying out and saving is most of the work and needs no results, so other processes do it.
    """
    undrawn = {}
    saving = []
    workers = min(len(figures), cpu_count(), MOST_WORKERS)
    with mpl.rc_context(style.RC), ProcessPoolExecutor(workers) as pool:
        for figure in figures:
            try:
                canvas, caption = draw(results, figure, contests)
            except NotDrawn as reason:
                undrawn[figure.name] = str(reason)
            else:
                saving.append(pool.submit(style.save, canvas, caption, stems[figure.name]))
        for future in saving:
            future.result()
    return undrawn
