"""Draws the figures that the papers and comparisons declare, and the headline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib as mpl
import PIL.Image

from shiftlab.papers.declare import Figure
from shiftlab.report import style
from shiftlab.report.figures import analyses, cfa, examples, later, nhl, own
from shiftlab.report.figures.canvas import Drawing, NotDrawn, save
from shiftlab.report.figures.headline import headline
from shiftlab.report.headline import Contest
from shiftlab.report.labels import heading
from shiftlab.report.markup import escape, link, paragraphs
from shiftlab.report.results import Results
from shiftlab.report.setup import setup_link

_OF_IMAGES = {
    "cfa_fig2": examples.corruptions,
    "cfa_fig3": examples.noise_levels,
    "cfa_fig4": examples.domains,
    "cfa_fig5": examples.sample,
    "nhl_figs1": nhl.predictions,
    "nhl_figs2": nhl.feature_maps,
}
DRAWINGS: dict[str, Callable[[Results, Figure], Drawing]] = {
    **_OF_IMAGES,
    "cfa_fig1": cfa.sensitivity,
    "cfa_fig6": cfa.backbones,
    **dict.fromkeys(["later_fig1", "later_fig2", "benchmark_fig1"], later.streams),
    **dict.fromkeys(["later_fig3", "later_fig4", "own_costs"], later.costs),
    **dict.fromkeys(["later_fig5", "later_fig6"], later.continual),
    "own_stream": own.stream,
    "own_sweep": own.sweep,
    "own_gains": analyses.gains,
    "own_classes": analyses.classes,
    "own_calibration": analyses.calibration,
    "own_rounds": analyses.rounds,
}


@dataclass(frozen=True)
class DrawnFigure:
    name: str
    stem: str  # of its PNG and its PDF
    title: str  # with its number, as in "CFA Figure 2: The corruptions"
    caption: str
    setup: str  # the link that ends the caption

    @property
    def links(self) -> str:
        return f"[PNG](figures/{self.stem}.png) · [PDF](figures/{self.stem}.pdf)"

    @property
    def markdown(self) -> str:
        title, picture = f"**{escape(self.title)}**", link(self.title, f"figures/{self.stem}.png")
        return paragraphs(title, f"!{picture}", f"{escape(self.caption)} {self.setup}.", self.links)


def write_figures(
    results: Results, contests: Sequence[Contest], folder: Path
) -> tuple[list[DrawnFigure], dict[str, str]]:
    """The headline and every selected figure that has runs, and why any of those is not drawn."""
    drawn, undrawn = [], {}
    with mpl.rc_context(style.RC):
        if contests:
            caption = save(headline(results, contests), folder / "headline")
            title = "Mean error by method"
            drawn.append(DrawnFigure("headline", "headline", title, caption, setup_link(None)))
        for item in results.study.items:
            if isinstance(item, Figure) and (
                item.images or any(map(results.summaries, item.needs()))
            ):
                stem = item.name if item.group == "own" else item.name.replace("_fig", "_")
                try:
                    caption = _draw(results, item, folder / stem)
                    drawn.append(
                        DrawnFigure(item.name, stem, heading(item), caption, setup_link(item))
                    )
                except NotDrawn as reason:
                    undrawn[item.name] = str(reason)
    return drawn, undrawn


def _draw(results: Results, figure: Figure, stem: Path) -> str:
    """Gives the caption. A report's copy of the results has no images, so their figures stay."""
    if not (results.layout.kept and figure.name in _OF_IMAGES):
        return save(DRAWINGS[figure.drawing or figure.name](results, figure), stem)
    try:
        with PIL.Image.open(stem.with_suffix(".png")) as picture:
            return picture.info["Description"]
    except (OSError, KeyError):
        raise NotDrawn("It shows images, so only `dvc repro` draws it.") from None
