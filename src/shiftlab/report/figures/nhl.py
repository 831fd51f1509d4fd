"""The NHL paper's Figures S1 and S2."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from shiftlab.data.images import ImageSet, Pixels
from shiftlab.methods.core.parameters import first_convolution
from shiftlab.models import checkpoint
from shiftlab.papers.declare import Figure, Need
from shiftlab.report import style
from shiftlab.report.captions import Account
from shiftlab.report.figures.canvas import Drawing, NotDrawn, grid, wrap
from shiftlab.report.figures.examples import RULE, one_per_class
from shiftlab.report.results import Results
from shiftlab.study.study import Study

CHANNELS = 2


def predictions(results: Results, figure: Figure) -> Drawing:
    study = results.study
    ran = {key: need for key, need in figure.series.items() if results.summaries(need)}
    targets = list(dict.fromkeys(target for target, _ in ran))
    canvas, panels = grid(len(targets), 1, 1.03, style.COLUMN)
    for axes, target in zip(panels, targets, strict=True):
        needs = [need for key, need in ran.items() if key[0] == target]
        images = _scored(study, needs[0])
        chosen = one_per_class(images, 10)
        _strip(axes, images.read(chosen), 0)
        for row, need in enumerate(needs):
            guesses = results.arrays(need, ["predictions"])["predictions"].iloc[0][chosen]
            for place, guess in enumerate(guesses):
                name = images.classes[guess] if guess >= 0 else "–"
                _mark(axes, place, 1 + 0.62 * row, name, guess == images.labels[chosen[place]])
        rows = [0.5, *(1.3 + 0.62 * row for row in range(len(needs)))]
        axes.set_yticks(rows, ["Image", *(study.method(need.method).title for need in needs)])
        axes.set(xlim=(0, len(chosen)), ylim=(rows[-1] + 0.32, 0))
        axes.set_title(wrap(study.target_spec(needs[0]).label, 50), fontsize=7, pad=2)
    return Drawing(
        canvas,
        f"{Account(results, ran.values()).briefly()} Predictions are outlined in green if right, "
        f"and filled in red if wrong. {RULE} The paper chooses cases that favour NHL.",
    )


def feature_maps(results: Results, figure: Figure) -> Drawing:
    study = results.study
    if not all(map(results.summaries, needs := list(figure.needs()))):
        raise NotDrawn("This scale skips NHL or the oracle.")
    classifier = checkpoint.load(study.layout.weights(study.bind(needs[0].model)))
    layer = first_convolution(classifier.module)
    source = layer.weight.detach()
    weights = {"Source": source}
    for (name,), need in figure.series.items():
        final = results.arrays(need, ["first_layer"])["first_layer"].iloc[0]
        weights[name] = torch.tensor(final).view_as(layer.weight) if len(final) else source
    if not all(each.isfinite().all() for each in weights.values()):
        raise NotDrawn("An adaptation diverged, and left no finite weights to show.")

    corrupted = _scored(study, needs[0])
    chosen = one_per_class(corrupted, 10)
    pictures = {"Corrupted": corrupted.read(chosen)}
    if clean := _clean_twin(study, needs[0], corrupted):
        pictures = {"Clean": clean.read(chosen)} | pictures
    with torch.no_grad():
        x = classifier.preprocess(torch.tensor(pictures["Corrupted"]))
        call = torch.func.functional_call
        maps = np.stack([call(layer, {"weight": each}, x).numpy() for each in weights.values()])

    canvas, panels = grid(min(CHANNELS, maps.shape[2]), CHANNELS, 1.75)
    for channel, axes in enumerate(panels):
        low, high = np.percentile(maps[:, :, channel], [0.5, 99.5])
        for row, images in enumerate(pictures.values()):
            _strip(axes, images, row)
        for row, images in enumerate(maps[:, :, channel], start=len(pictures)):
            _strip(axes, images, row, cmap="viridis", vmin=low, vmax=high)
        names = [*pictures, *weights]
        axes.set_yticks(np.arange(len(names)) + 0.5, names if channel == 0 else [""] * len(names))
        axes.set(xlim=(0, len(chosen)), ylim=(len(names), 0))
        axes.set_title(f"({'ab'[channel]}) Channel {channel + 1}", pad=3)
    del weights["Source"]
    moved = " and ".join(f"{(w - source).norm() / source.norm():.1%}" for w in weights.values())
    return Drawing(
        canvas,
        f"{Account(results, needs).briefly()} The first convolution's response to random images. "
        "Hebbian has learnt by that step alone, and Oracle from the true labels. Their weights "
        f"moved by {moved} of their norm.",
    )


def _scored(study: Study, need: Need) -> ImageSet:
    """The images of the need's first run, in the order of its predictions."""
    stream = study.runs(need)[0].stream
    corruption = stream.corruptions[0] if stream.corruptions else None
    return study.data.open(stream.data, "test", corruption, stream.severity, stream.images)


def _clean_twin(study: Study, need: Need, corrupted: ImageSet) -> ImageSet | None:
    """The same images before corruption, if they are the test split of the model's source."""
    source = study.model_spec(need).source
    if len(study.data.open(source, "test")) < len(corrupted):
        return None
    clean = study.data.open(source, "test", images=len(corrupted))
    return clean if np.array_equal(clean.labels, corrupted.labels) else None


def _strip(axes: Axes, images: Pixels, row: int, **options: object) -> None:
    """Images side by side, each in a unit square."""
    for place, image in enumerate(images):
        box = (place + 0.03, place + 0.97, row + 0.97, row + 0.03)
        style.show(axes, image, extent=box, **options)
    axes.tick_params(length=0)
    axes.grid(False)


def _mark(axes: Axes, place: int, top: float, text: str, right: bool) -> None:
    colour = style.GREEN if right else style.VERMILION
    fill, ink = ("white", "black") if right else (colour, "white")
    axes.add_patch(Rectangle((place + 0.06, top + 0.06), 0.88, 0.48, fc=fill, ec=colour, lw=0.9))
    centre = (place + 0.5, top + 0.33)
    axes.text(*centre, style.literal(text[:3]), ha="center", va="center", color=ink, fontsize=7)
