"""Figures that show what the images look like."""

import numpy as np
import pandas as pd
from funcy import chunks
from matplotlib.axes import Axes

from shiftlab.data.images import ImageSet, Indices, Pixels
from shiftlab.papers.declare import Figure
from shiftlab.papers.table import in_words
from shiftlab.report import style
from shiftlab.report.figures.canvas import Canvas, Drawing, NotDrawn, new_canvas, wrap
from shiftlab.report.results import Results
from shiftlab.report.words import listing
from shiftlab.study.study import Study

SEVERITY = 5
RULE = "The images are random, one from each class."


def one_per_class(images: ImageSet, count: int) -> Indices:
    """Up to `count` images, sorted by class, with no class taken again before all have been."""
    shuffled = np.random.default_rng(0).permutation(len(images))
    labels = pd.Series(images.labels[shuffled])
    turn = labels.groupby(labels).cumcount().to_numpy()  # how many of its class come before it
    chosen = shuffled[np.argsort(turn, kind="stable")[:count]]
    return chosen[np.argsort(images.labels[chosen], kind="stable")]


def strip(axes: Axes, images: list[Pixels] | Pixels, row: int = 0, **options: object) -> None:
    """Show images side by side, each in a unit square, below any earlier rows."""
    for place, image in enumerate(images):
        box = (place + 0.03, place + 0.97, row + 0.97, row + 0.03)
        style.show(axes, image, extent=box, **options)
    axes.set(xlim=(0, len(images)), ylim=(row + 1, 0))
    axes.tick_params(length=0)
    axes.grid(False)


def corruptions(results: Results, figure: Figure) -> Drawing:
    study = results.study
    name = study.bind(figure.images[0])
    spec = study.data.spec(name)
    if not spec.corrupted:
        raise NotDrawn(f"{spec.label} has no corruptions.")
    severity = max(level for level in spec.severities if level <= SEVERITY)
    images = [_one_image(study, name, corruption, severity) for corruption in spec.corruptions]
    titles = [wrap(in_words(corruption), 12) for corruption in spec.corruptions]
    canvas = _gallery(images, titles, across=5)
    return Drawing(canvas, f"{spec.label}: one image at severity {severity}.")


def noise_levels(results: Results, figure: Figure) -> Drawing:
    """The figure's first data set has the usual severities, and its second the higher ones."""
    data = results.study.data
    usual, higher = map(results.study.bind, figure.images)
    images = {}
    labels = []
    for severity in range(1, 9):
        name = usual if severity <= SEVERITY else higher
        if data.spec(name).offers("gaussian_noise", severity):
            title = f"Severity {severity}\nσ = {data.noise_sigma(name, severity):.2f}"
            images[title] = _one_image(results.study, name, "gaussian_noise", severity)
            labels.append(data.spec(name).label)
    if not images:
        raise NotDrawn("The data has no Gaussian noise.")
    canvas = _gallery(list(images.values()), list(images), across=4)
    remark = "σ is the noise's deviation, for pixels from 0 to 1."
    return Drawing(canvas, f"{listing(labels)}. {remark}")


def domains(results: Results, figure: Figure) -> Drawing:
    study = results.study
    names = [study.bind(role) for role in figure.images]
    labels = [study.data.spec(name).label for name in names]
    canvas, panels = new_canvas(len(names), across=1, height=0.5, width=style.COLUMN)
    for axes, name, label in zip(panels, names, labels, strict=True):
        images = _test_split(study, name)
        strip(axes, images.read(one_per_class(images, 10)))
        axes.set_title(wrap(label, 55), fontsize=7, pad=2)
    return Drawing(canvas, f"The test splits of {listing(labels)}. {RULE}")


def sample(results: Results, figure: Figure) -> Drawing:
    study = results.study
    name = study.bind(figure.images[0])
    images = _test_split(study, name)
    chosen = one_per_class(images, 10)
    titles = [wrap(images.classes[label], 12) for label in images.labels[chosen]]
    canvas = _gallery(list(images.read(chosen)), titles, across=5)
    return Drawing(canvas, f"{study.data.spec(name).label}, titled by class. {RULE}")


def _test_split(study: Study, name: str) -> ImageSet:
    """A corrupted set is opened with its first corruption, at its lowest severity."""
    spec = study.data.spec(name)
    if spec.corrupted:
        return study.data.open(name, "test", spec.corruptions[0], spec.severities[0])
    return study.data.open(name, "test")


def _one_image(study: Study, name: str, corruption: str, severity: int) -> Pixels:
    images = study.data.open(name, "test", corruption, severity)
    return images.read(one_per_class(images, 1))[0]


def _gallery(images: list[Pixels], titles: list[str], across: int) -> Canvas:
    title_lines = 1 + max(title.count("\n") for title in titles)
    rows = list(zip(chunks(across, images), chunks(across, titles), strict=True))
    canvas, panels = new_canvas(
        len(rows), 1, style.COLUMN / across + 0.13 * title_lines, style.COLUMN
    )
    for axes, (row, names) in zip(panels, rows, strict=True):
        strip(axes, row)
        axes.set_xticks(np.arange(len(row)) + 0.5, names, fontsize=6.5)
        axes.tick_params(labeltop=True, labelbottom=False, pad=1)
        axes.set_xlim(0, across)
    return canvas
