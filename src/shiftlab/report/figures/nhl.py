"""The NHL paper's Figures S1 and S2: a run's predictions, and what its first layer sees."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from funcy import group_values
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from shiftlab.data.images import ImageSet, Pixels
from shiftlab.papers.declare import Figure
from shiftlab.report import style
from shiftlab.report.figures.canvas import (
    Drawing,
    NotDrawn,
    caption,
    new_canvas,
    series_that_ran,
    wrap,
)
from shiftlab.report.figures.examples import RULE, one_per_class, strip
from shiftlab.report.results import Results
from shiftlab.store.records import Record
from shiftlab.study.study import Study

CHANNELS = 2
LINE = 0.62  # the height of a row of predictions, where an image's is 1


class FirstLayer(NamedTuple):
    maps: NDArray[np.float32]  # its output for Source and each run, as runs × images × channels
    moved: list[float]  # how far each run moved its weights, over their norm


def predictions(results: Results, figure: Figure) -> Drawing:
    study = results.study
    ran = series_that_ran(results, figure).values()
    by_target = group_values((need.target, results.records(need)[0]) for need in ran)
    canvas, panels = new_canvas(len(by_target), across=1, height=1.03, width=style.COLUMN)
    for axes, records in zip(panels, by_target.values(), strict=True):
        images = _images_of(study, records[0])
        chosen = one_per_class(images, 10)
        strip(axes, images.read(chosen))
        tops = 1 + LINE * np.arange(len(records))
        for top, record in zip(tops, records, strict=True):
            for place, number in enumerate(chosen):
                predicted = record.outputs.predictions[number]
                name = images.classes[predicted] if predicted >= 0 else "–"
                _mark(axes, place, top, name, is_right=predicted == images.labels[number])
        titles = [study.method(record.run.method).title for record in records]
        axes.set_yticks([0.5, *(tops + LINE / 2)], ["Image", *titles])
        axes.set_ylim(tops[-1] + LINE, 0)
        label = study.data.spec(records[0].run.stream.data).label
        axes.set_title(wrap(label, 50), fontsize=7, pad=2)
    remark = (
        "Predictions are outlined in green if right, and filled in red if wrong. "
        f"{RULE} The paper chooses cases that favour NHL."
    )
    return Drawing(canvas, caption(results, figure.needs(), remark))


def feature_maps(results: Results, figure: Figure) -> Drawing:
    study = results.study
    if not all(map(results.records, figure.needs())):
        raise NotDrawn("This scale skips NHL or the oracle.")
    records = {name: results.records(need)[0] for (name,), need in figure.series.items()}
    first, *_ = records.values()
    corrupted = _images_of(study, first)
    chosen = one_per_class(corrupted, 10)
    pictures = {"Corrupted": corrupted.read(chosen)}
    if clean := _before_corruption(study, first, corrupted):
        pictures = {"Clean": clean.read(chosen)} | pictures
    weights = study.layout.weights(first.run.model)
    maps, moved = _first_layer(weights, pictures["Corrupted"], list(records.values()))
    if not np.isfinite(moved).all():
        raise NotDrawn("An adaptation diverged, and left no finite weights to show.")
    names = [*pictures, "Source", *records]
    canvas, panels = new_canvas(min(CHANNELS, maps.shape[2]), CHANNELS, 1.75, sharey=True)
    for channel, axes in enumerate(panels):
        low, high = np.percentile(maps[:, :, channel], [0.5, 99.5])
        for row, images in enumerate([*pictures.values(), *maps[:, :, channel]]):
            strip(axes, images, row, cmap="viridis", vmin=low, vmax=high)
        axes.set_yticks(np.arange(len(names)) + 0.5, names)
        axes.set_title(f"({'ab'[channel]}) Channel {channel + 1}", pad=3)
    remark = (
        "The first convolution's response to random images. Hebbian has learnt by that step "
        "alone, and Oracle from the true labels. Their weights moved by "
        f"{' and '.join(f'{share:.1%}' for share in moved)} of their norm."
    )
    return Drawing(canvas, caption(results, figure.needs(), remark))


def _first_layer(file: Path, images: Pixels, records: list[Record]) -> FirstLayer:
    import torch  # no other figure runs a network
    from torch.func import functional_call

    from shiftlab.methods.core.parameters import first_convolution
    from shiftlab.models import checkpoint

    classifier = checkpoint.load(file)
    layer = first_convolution(classifier.module)
    source = layer.weight.detach()
    adapted = []
    for record in records:
        final = record.outputs.first_layer
        is_changed = final is not None and len(final) > 0
        adapted.append(torch.tensor(final).view_as(source) if is_changed else source)
    with torch.no_grad():
        x = classifier.preprocess(torch.tensor(images))
        maps = [functional_call(layer, {"weight": weight}, x) for weight in (source, *adapted)]
    moved = [float((weight - source).norm() / source.norm()) for weight in adapted]
    return FirstLayer(np.stack(maps), moved)


def _images_of(study: Study, record: Record) -> ImageSet:
    """The images of a run's first pass, in the order of its predictions."""
    data, corruption, severity = record.run.stream.passes[0]
    return study.data.open(data, "test", corruption, severity, record.run.stream.images)


def _before_corruption(study: Study, record: Record, corrupted: ImageSet) -> ImageSet | None:
    """The run's images while clean, if they are the test split of the model's source."""
    source = study.models.spec(record.run.model).source
    if len(study.data.open(source, "test")) < len(corrupted):
        return None
    clean = study.data.open(source, "test", images=len(corrupted))
    return clean if np.array_equal(clean.labels, corrupted.labels) else None


def _mark(axes: Axes, place: int, top: float, name: str, is_right: bool) -> None:
    edge = style.GREEN if is_right else style.VERMILION
    fill = "white" if is_right else edge
    ink = "black" if is_right else "white"
    axes.add_patch(Rectangle((place + 0.06, top + 0.06), 0.88, 0.48, fc=fill, ec=edge, lw=0.9))
    text = style.literal(name[:3])
    axes.text(place + 0.5, top + 0.33, text, ha="center", va="center", color=ink, fontsize=7)
