"""The files of a report's figures.

The store keeps each drawing under a digest of its inputs, so only what has changed is drawn again.
"""

import shutil
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import PIL.Image

from shiftlab.files import PACKAGE, atomic, file_digest, value_digest
from shiftlab.papers.declare import Figure, Item
from shiftlab.report.headline import Contest, as_figure
from shiftlab.report.labels import heading
from shiftlab.report.results import Results
from shiftlab.study.study import Study

# What can change a figure, beside its runs and params.yaml. Other code acts only through the runs.
_LIBRARIES = ("matplotlib", "numpy", "pandas", "pillow", "scipy")
_PACKAGES = ("data", "models", "papers", "report", "store", "study")
_SUFFIXES = (".py", ".yaml", ".csv", ".txt", ".mplstyle")
_IGNORED_PARAMS = {"methods", "own_methods", "compute", "scale"}  # settings show in the runs
_SCREEN_DPI = 130


class Picture(NamedTuple):
    item: Item
    title: str
    caption: str


def write_figures(
    results: Results, contests: Sequence[Contest], folder: Path
) -> tuple[list[Picture], dict[str, str]]:
    """Write the headline and every selected figure that has runs. Say why any is not drawn."""
    study = results.study
    figures = [item for item in study.items if isinstance(item, Figure) and _ran(results, item)]
    if contests:
        figures.insert(0, as_figure(contests))
    stored = {figure.name: _stem_in_the_store(results, figure) for figure in figures}
    new = [figure for figure in figures if not stored[figure.name].with_suffix(".png").is_file()]
    undrawn = {}
    if drawable := [figure for figure in new if _has_its_images(study, figure)]:
        from shiftlab.report.figures import draw_all  # only drawing needs matplotlib

        undrawn = draw_all(results, drawable, contests, stored)
    pictures = []
    for figure in figures:
        if figure.name in undrawn:
            continue
        png = folder / f"{figure.stem}.png"
        _copy_drawing(stored[figure.name], png)
        if png.is_file():  # without the images that it shows, its last drawing stays
            pictures.append(read_picture(figure, png))
        else:
            undrawn[figure.name] = "It shows images, which the download stage fetches."
    return pictures, undrawn


def read_picture(figure: Item, png: Path) -> Picture:
    with PIL.Image.open(png) as image:
        return Picture(figure, heading(figure), image.info.get("Description", ""))


def screen_width(png: Path) -> int:
    """The width at which a figure's text is about as large as a page's. It is never enlarged."""
    with PIL.Image.open(png) as image:
        dpi, _ = image.info.get("dpi", (_SCREEN_DPI, _SCREEN_DPI))
        return round(image.width * min(1, _SCREEN_DPI / dpi))


def _ran(results: Results, figure: Figure) -> bool:
    if any(map(results.is_pending, figure.needs())):
        return False
    return bool(figure.images) or any(map(results.records, figure.needs()))


def _has_its_images(study: Study, figure: Figure) -> bool:
    if not figure.shows_images:
        return True
    part = study.only([figure])
    has_weights = all(study.layout.weights(model).is_file() for model in part.used_models())
    return has_weights and all(map(study.data.present, part.used_datasets()))


def _copy_drawing(source: Path, target: Path) -> None:
    """Copy a drawing's PDF and PNG, if the store has them."""
    for suffix in (".pdf", ".png"):
        if source.with_suffix(suffix).is_file():
            with atomic(target.with_suffix(suffix)) as scratch:
                shutil.copyfile(source.with_suffix(suffix), scratch)


def _stem_in_the_store(results: Results, figure: Figure) -> Path:
    study = results.study
    part = study.only([figure])
    records = filter(None, map(results.record, part.all_runs(every_setting=True)))
    inputs = {
        "figure": (study.name, figure.name),
        "code": _code_digest(),
        "params": study.params.model_dump_json(exclude=_IGNORED_PARAMS),
        "own methods": list(study.params.own_methods),
        "titles": [study.method(method).title for method in sorted(part.used_methods())],
        "data": [repr(results.manifests.get(name)) for name in part.used_datasets()],
        # A run's summary has its key, and so stands for its weights, images and predictions.
        "runs": [record.summary() for record in records],
    }
    return study.layout.store / "figures" / value_digest(inputs)


@cache
def _code_digest() -> str:
    files = sorted(file for name in _PACKAGES for file in (PACKAGE / name).rglob("*"))
    digests = [file_digest(file) for file in files if file.suffix in _SUFFIXES]
    return value_digest([digests, [version(name) for name in _LIBRARIES]])
