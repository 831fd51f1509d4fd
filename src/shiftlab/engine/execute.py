"""One run: pass a stream through an adapting model, and score what it predicted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shiftlab.data.images import ImageSet, Indices, concatenate
from shiftlab.engine import meters, passes, streams
from shiftlab.engine.feeding import in_batches
from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.stats import SourceStats
from shiftlab.models.checkpoint import Classifier


@dataclass(frozen=True)
class Record:
    arrays: dict[str, NDArray[Any]]
    info: dict[str, Any]


# Each process measures a step's memory once: it depends on the images only through a filter.
_memory: dict[tuple[object, ...], float] = {}


def arrival(run: Run, domains: Sequence[ImageSet]) -> list[Indices]:
    """The batches of the run's stream, as rows of its domains laid end to end."""
    stream = run.stream
    parts = streams.passes(
        stream.order, [d.labels for d in domains], run.seed, stream.concentration
    )
    return [rows for part in parts for rows in in_batches(part, stream.batch_size)]


def execute(
    run: Run,
    method: type[Method],
    classifier: Classifier,
    stats: SourceStats | None,
    domains: Sequence[ImageSet],
) -> Record:
    device, stream = classifier.device, run.stream
    target, batches = concatenate(domains), arrival(run, domains)
    settings = run.settings | ({"among": target.among} if target.among else {})
    adapted = method(classifier.module, stats=stats, seed=run.seed, **settings)

    step = (run.model, run.method, run.settings_json, stream.batch_size, len(target.classes))
    if step not in _memory:  # this also warms up the kernels before they are timed
        ((images, labels),) = passes.inputs(classifier, target, batches[:1], run.method)
        logits: list[torch.Tensor] = []
        first = (images, labels if method.needs_labels else None)
        memory = meters.peak_megabytes(lambda: logits.append(adapted(*first)), device)
        if logits[0].shape[1] != len(target.classes):
            raise ShiftlabError(
                f"{run.model} tells {logits[0].shape[1]} classes apart, but {stream.data} has "
                f"{len(target.classes)}. Pair the model with a target of its own classes."
            )
        _memory[step] = memory
        adapted.reset()

    label = f"{run.method} on {stream.data}"
    (answers,) = passes.stream([adapted], classifier, target, batches, label)
    wrong = answers.predictions != target.labels
    arrays = {
        "predictions": answers.predictions,
        "confidences": answers.confidences.astype("f2"),
        "curve": np.array([100 * wrong[rows].mean() for rows in batches], "f4"),
        "first_layer": _changed_first_layer(adapted.model, classifier.module),
    }
    info = {
        "images": len(target),
        "error": 100 * float(wrong.mean()),
        "diagnostics": adapted.diagnostics(),
        "seconds": answers.seconds,
        "memory_mb": _memory[step],
        "hardware": meters.hardware(device),
    }
    return Record(arrays, info)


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
