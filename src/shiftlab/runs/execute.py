"""One run: pass a stream through an adapting model, and score what it predicted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shiftlab.data.images import ImageSet, Indices, concatenate
from shiftlab.data.streams import arrange
from shiftlab.errors import ShiftlabError
from shiftlab.methods import adapt
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.stats import SourceStats
from shiftlab.models.weights.checkpoint import Classifier
from shiftlab.progress import progress
from shiftlab.runs import meters
from shiftlab.runs.spec import Run

NO_ANSWER = -1  # the prediction for an image whose logits are not finite
COLLAPSE_RATIO = 0.35
FIRST_IMAGES = 64


@dataclass(frozen=True)
class Record:
    arrays: dict[str, NDArray[Any]]
    info: dict[str, Any]


# Each process measures a step's memory once: it depends on the images only through a filter.
_memory: dict[tuple[object, ...], float] = {}


def execute(
    run: Run,
    method: type[Method],
    classifier: Classifier,
    stats: SourceStats | None,
    domains: Sequence[ImageSet],
) -> Record:
    device = next(classifier.module.parameters()).device
    target, stream = concatenate(domains), run.stream
    order = arrange(stream.order, [d.labels for d in domains], run.seed, stream.concentration)
    starts = range(0, len(order), stream.batch_size)
    adapted = adapt(classifier.module, method, stats=stats, seed=run.seed, **run.settings)

    def batch(start: int) -> tuple[torch.Tensor, ...]:
        rows = order[start : start + stream.batch_size]
        images = classifier.preprocess(torch.from_numpy(target.read(rows)).to(device))
        if not method.needs_labels:
            return (images,)
        return images, torch.from_numpy(target.labels[rows]).to(device)

    step = (run.model, run.method, run.settings_json, stream.batch_size)
    if step not in _memory:  # this also warms up the kernels before they are timed
        first = batch(0)
        _memory[step] = meters.peak_megabytes(lambda: adapted(*first), device)
        adapted.reset()

    watch = meters.Stopwatch(device)
    answers = torch.empty(len(order), dtype=torch.int32, device=device)
    for start in progress(starts, f"{run.method} on {stream.data}", quiet_for=20, unit="batch"):
        inputs = batch(start)
        with watch.lap():
            logits = adapted(*inputs)
        if logits.shape[1] != len(target.classes):
            raise ShiftlabError(
                f"{run.model} tells {logits.shape[1]} classes apart, but {stream.data} has "
                f"{len(target.classes)}. Pair the model with a target of its own classes."
            )
        answers[start : start + len(logits)] = logits.argmax(1).where(
            logits.isfinite().all(1), NO_ANSWER
        )

    said, truth = answers.cpu().numpy(), target.labels[order]
    wrong = said != truth
    diagnostics = adapted.diagnostics()
    arrays = {
        "predictions": said[np.argsort(order)],
        "labels": target.labels.astype("i4"),
        "curve": np.array([100 * wrong[s : s + stream.batch_size].mean() for s in starts], "f4"),
        "first_layer": _changed_first_layer(adapted.model, classifier.module),
    }
    info = {
        "images": len(order),
        "error": 100 * float(wrong.mean()),
        "status": status(said, truth, stepped=diagnostics.get("stepped", 0) > 0),
        "diagnostics": diagnostics,
        "seconds": watch.seconds(),
        "memory_mb": _memory[step],
        "hardware": meters.hardware(device),
    }
    return Record(arrays, info)


def status(said: Indices, truth: Indices, stepped: bool) -> str:
    """`diverged` if the model ever gave no answer. `collapsed` if, after updates, the last
    quarter of the stream is spread over far fewer classes than it holds, and over no more than
    the first images were: a model that is slowly recovering has not collapsed."""
    if (said == NO_ANSWER).any():
        return "diverged"
    tail = slice(3 * len(said) // 4, None)
    spread = _effective_classes(said[tail])
    narrow = spread < COLLAPSE_RATIO * _effective_classes(truth[tail])
    recovering = spread > _effective_classes(said[:FIRST_IMAGES])
    return "collapsed" if stepped and narrow and not recovering else "ok"


def _effective_classes(labels: Indices) -> float:
    shares = np.unique_counts(labels).counts / len(labels)
    return float(np.exp(-(shares * np.log(shares)).sum()))


def _changed_first_layer(adapted: torch.nn.Module, source: torch.nn.Module) -> NDArray[Any]:
    """The first convolution's weights if they moved, unless it merely cuts a ViT's patches."""
    for name, layer in source.named_modules():
        if isinstance(layer, torch.nn.Conv2d):
            weight = adapted.get_parameter(f"{name}.weight").detach()
            trained = weight.dtype == layer.weight.dtype and not weight.equal(layer.weight)
            if trained and layer.stride != layer.kernel_size:
                return weight.flatten().cpu().numpy()
            break
    return np.empty(0, "f4")
