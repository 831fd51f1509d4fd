"""The CFA paper's Figures 2 to 5: what the images look like."""

import numpy as np
import pandas as pd

from shiftlab.data.images import ImageSet, Indices, Pixels
from shiftlab.papers.declare import Figure
from shiftlab.papers.table import in_words
from shiftlab.report import style
from shiftlab.report.figures.canvas import Canvas, Drawing, NotDrawn, grid, wrap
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


def corruptions(results: Results, figure: Figure) -> Drawing:
    study = results.study
    name = study.bind(figure.images[0])
    spec = study.data.spec(name)
    if not spec.corrupted:
        raise NotDrawn(f"{spec.label} has no corruptions.")
    level = max(level for level in spec.severities if level <= SEVERITY)
    sets = {in_words(each): study.data.open(name, "test", each, level) for each in spec.corruptions}
    pictures = [(title, _pick(images, 1)[0]) for title, images in sets.items()]
    return Drawing(_gallery(pictures, 5), f"{spec.label}: one image at severity {level}.")


def noise_levels(results: Results, figure: Figure) -> Drawing:
    study = results.study
    pictures, levels = [], {}
    for level in range(1, 9):
        name = study.bind(figure.images[0 if level <= SEVERITY else 1])
        if study.data.spec(name).offers("gaussian_noise", level):
            title = f"Severity {level}\nσ = {study.data.noise_sigma(name, level):.2f}"
            images = study.data.open(name, "test", "gaussian_noise", level)
            pictures.append((title, _pick(images, 1)[0]))
            levels[level] = study.data.spec(name).label
    if not pictures:
        raise NotDrawn("The data has no Gaussian noise.")
    spans = {label: [n for n in levels if levels[n] == label] for label in levels.values()}
    origins = "; ".join(f"{label}, severities {ns[0]} to {ns[-1]}" for label, ns in spans.items())
    caption = f"{origins}. σ is the noise's deviation, for pixels from 0 to 1."
    return Drawing(_gallery(pictures, 4), caption)


def domains(results: Results, figure: Figure) -> Drawing:
    study = results.study
    names = [study.bind(role) for role in figure.images]
    labels = [study.data.spec(name).label for name in names]
    canvas = Canvas(figsize=(style.COLUMN, 0.5 * len(names)))
    for axes, name, label in zip(canvas.subplots(len(names)), names, labels, strict=True):
        pixels = _pick(_open(study, name), 10)
        spaced = np.pad(pixels, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=255)
        style.show(axes, np.hstack(list(spaced)))
        axes.set_title(wrap(label, 55), fontsize=7, pad=2)
    return Drawing(canvas, f"The test splits of {listing(labels)}. {RULE}")


def sample(results: Results, figure: Figure) -> Drawing:
    study = results.study
    name = study.bind(figure.images[0])
    images = _open(study, name)
    chosen = one_per_class(images, 10)
    titles = [images.classes[label] for label in images.labels[chosen]]
    canvas = _gallery(list(zip(titles, images.read(chosen), strict=True)), 5)
    return Drawing(canvas, f"{study.data.spec(name).label}, titled by class. {RULE}")


def _open(study: Study, name: str) -> ImageSet:
    """The test split; of a corrupted set, in its first condition."""
    spec = study.data.spec(name)
    if spec.corrupted:
        return study.data.open(name, "test", spec.corruptions[0], spec.severities[0])
    return study.data.open(name, "test")


def _pick(images: ImageSet, count: int) -> Pixels:
    return images.read(one_per_class(images, count))


def _gallery(pictures: list[tuple[str, Pixels]], across: int) -> Canvas:
    titles = ["\n".join(wrap(line, 12) for line in title.split("\n")) for title, _ in pictures]
    height = style.COLUMN / across + 0.11 * (1 + max(title.count("\n") for title in titles))
    canvas, panels = grid(len(pictures), across, height, style.COLUMN)
    canvas.set_layout_engine("constrained", w_pad=0.02, h_pad=0.02)
    for axes, title, (_, image) in zip(panels, titles, pictures, strict=True):
        style.show(axes, image)
        axes.set_title(title, fontsize=6.5, pad=2)
    return canvas
