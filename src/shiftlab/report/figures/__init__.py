"""Draws the figures that the papers and comparisons declare, and the headline."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
import PIL.Image

from shiftlab.papers.declare import Figure
from shiftlab.report import setup, style
from shiftlab.report.figures import analyses, bars, cfa, examples, lines, nhl
from shiftlab.report.figures.canvas import Drawing, NotDrawn, save
from shiftlab.report.headline import Contest
from shiftlab.report.labels import heading
from shiftlab.report.markup import escape, link, paragraphs
from shiftlab.report.results import Results

HEADLINE = Figure(name="headline", title="Mean error by method")
DRAWINGS: dict[str, Callable[[Results, Figure], Drawing]] = {
    "cfa_fig2": examples.corruptions,
    "cfa_fig3": examples.noise_levels,
    "cfa_fig4": examples.domains,
    "cfa_fig5": examples.sample,
    "nhl_figs1": nhl.predictions,
    "nhl_figs2": nhl.feature_maps,
    "cfa_fig1": cfa.sensitivity,
    "cfa_fig6": cfa.backbones,
    **dict.fromkeys(["later_fig1", "later_fig2", "benchmark_fig1"], bars.streams),
    **dict.fromkeys(["later_fig3", "later_fig4", "own_costs"], bars.costs),
    **dict.fromkeys(["later_fig5", "later_fig6"], lines.continual),
    "own_curve": lines.varied,
    "own_stream": lines.stream,
    "own_sweep": analyses.sweep,
    "own_gains": analyses.gains,
    "own_classes": analyses.classes,
    "own_calibration": lines.calibration,
    "own_rounds": lines.rounds,
}


class DrawnFigure(NamedTuple):
    item: Figure
    caption: str
    stem: str  # of its PNG and its PDF

    @property
    def links(self) -> str:
        return f"[PNG](figures/{self.stem}.png) · [PDF](figures/{self.stem}.pdf)"

    @property
    def title(self) -> str:
        return heading(self.item)

    @property
    def page(self) -> str:
        return f"figures/{self.stem}.md"

    @property
    def markdown(self) -> str:
        picture = "!" + link(self.title, f"figures/{self.stem}.png")
        caption = f"{escape(self.caption)} {setup.LINK}."
        return paragraphs(f"**{escape(self.title)}**", picture, caption, self.links)


def write_figures(
    results: Results, contests: Sequence[Contest], folder: Path
) -> tuple[list[DrawnFigure], dict[str, str]]:
    """The headline and every selected figure that has runs, and why any of those is not drawn."""
    drawn, undrawn = [], {}
    with mpl.rc_context(style.RC):
        if contests:
            caption = save(bars.headline(results, contests), folder / "headline")
            drawn.append(DrawnFigure(HEADLINE, caption, "headline"))
        for item in (item for item in results.study.items if isinstance(item, Figure)):
            if any(map(results.is_pending, item.needs())):
                continue
            try:
                if item.images or any(map(results.summaries, item.needs())):
                    caption = _draw(results, item, folder / item.stem)
                    drawn.append(DrawnFigure(item, caption, item.stem))
            except NotDrawn as reason:
                undrawn[item.name] = str(reason)
    return drawn, undrawn


def _draw(results: Results, figure: Figure, stem: Path) -> str:
    """Gives the caption. Where the images that it shows are not here, its last drawing stays."""
    if not figure.shows_images or _has_its_files(results, figure):
        return save(DRAWINGS[figure.drawing or figure.name](results, figure), stem)
    try:
        with PIL.Image.open(stem.with_suffix(".png")) as picture:
            return picture.info["Description"]
    except (OSError, KeyError):
        raise NotDrawn("It shows images, which `dvc repro` fetches.") from None


def _has_its_files(results: Results, figure: Figure) -> bool:
    study = results.study.only([figure])
    weights = map(study.layout.weights, study.used_models())
    return all(map(study.data.present, study.used_datasets())) and all(map(Path.is_file, weights))
