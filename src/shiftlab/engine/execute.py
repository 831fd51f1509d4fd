"""One run: pass a stream through an adapting model, and record what it predicted."""

import gc
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from shiftlab.data.images import ImageSet, Indices, concatenate
from shiftlab.engine import costs, flops, meters, passes, protocols
from shiftlab.engine.spec import Run
from shiftlab.engine.streams import Stream
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.moments import SourceStats
from shiftlab.models.checkpoint import Classifier


@dataclass(frozen=True)
class Outcome:
    """What a run computed. Its error and its flags are derived from this in `store.records`."""

    arrays: dict[str, NDArray[Any]]
    info: dict[str, Any]


def execute(
    run: Run,
    method: type[Method],
    classifier: Classifier,
    stats: SourceStats | None,
    domains: Sequence[ImageSet],
    clean: ImageSet | None = None,
) -> Outcome:
    """Compute a run.

    `domains` are the images of `run.stream.passes`, and `clean` those of `run.stream.clean`.

    Out of memory, a timm network is tried again with activation checkpointing, which computes
    each block twice instead of keeping its activations, and gives the same answers.
    """
    attempt = partial(_execute, run, method, classifier, stats, domains, clean)
    set_checkpointing = getattr(classifier.module, "set_grad_checkpointing", None)
    if set_checkpointing is None:
        return attempt()
    with suppress(torch.OutOfMemoryError):
        return attempt()
    gc.collect()
    torch.cuda.empty_cache()
    set_checkpointing(True)
    try:
        outcome = attempt()
    finally:
        set_checkpointing(False)
    outcome.info["hardware"] += ", with activation checkpointing"
    return outcome


def _execute(
    run: Run,
    method: type[Method],
    classifier: Classifier,
    stats: SourceStats | None,
    domains: Sequence[ImageSet],
    clean: ImageSet | None,
) -> Outcome:
    stream = run.stream
    assert (clean is None) == (stream.clean is None)
    target = whole_target(stream, domains)
    segments = protocols.segments(run, [domain.labels for domain in domains])
    timed, memory_mb = set_up(run, method, classifier, stats, target, first_batch=segments[0][0])
    adapted = timed.adapted

    label = f"{run.method} on {stream.data}"
    predictions = np.empty(len(target), np.int32)
    confidences = np.empty(len(target), np.float16)
    seconds = 0.0
    probes = []
    for batches in segments:
        (answers,) = passes.stream([timed], classifier, target, batches, label)
        rows = np.sort(np.concatenate(batches))
        predictions[rows] = answers.predictions
        confidences[rows] = answers.confidences
        seconds += answers.seconds
        if clean is not None:
            probe = protocols.clean_predictions(adapted, classifier, clean, stream.batch_size)
            probes.append(probe)

    arrays: dict[str, NDArray[Any]] = {
        "predictions": predictions,
        "confidences": confidences,
        "first_layer": _changed_first_layer(adapted.model, classifier.module),
    }
    if probes:
        arrays["clean_predictions"] = np.concatenate(probes)
    info = {
        "images": len(target),
        "pass_sizes": [len(domain) for domain in domains],
        "diagnostics": adapted.diagnostics(),
        **timed.counter.per_image(timed.prices, len(target)),
        "served": 100 * timed.served / timed.arrived,
        "seconds": seconds,
        "memory_mb": memory_mb,
        "hardware": meters.hardware(classifier.device),
        "normalisation": f"mean {classifier.card['mean']}, std {classifier.card['std']}",
        "precision": adapted.network.precision,
        "device": classifier.device.type,
        "versions": meters.versions(),
    }
    return Outcome(arrays, info)


def set_up(
    run: Run,
    method: type[Method],
    classifier: Classifier,
    stats: SourceStats | None,
    target: ImageSet,
    first_batch: Indices,
) -> tuple[protocols.Timed, float]:
    """The run's model as it stands before the stream, and the megabytes that its step takes."""
    settings = run.settings
    if target.among:
        settings["among"] = target.among
    counter = flops.Counter(classifier.module)  # before the method copies the model
    adapted = method(classifier.module, stats=stats, seed=run.seed, **settings)
    memory_mb, prices = costs.of_step(run, adapted, classifier, target, first_batch)
    return protocols.Timed(adapted, counter, prices, run.stream), memory_mb


def whole_target(stream: Stream, domains: Sequence[ImageSet]) -> ImageSet:
    """The domains laid end to end, round after round."""
    assert len(domains) == len(stream.passes)
    if len({domain.among for domain in domains}) > 1:
        raise ShiftlabError(
            f"{stream.data} and the sets that follow it differ in `among`, so one model cannot "
            "adapt to them in turn. Give them the same `among`, or set `order` to shuffled."
        )
    return concatenate(list(domains) * stream.rounds)


def _changed_first_layer(adapted: nn.Module, source: nn.Module) -> NDArray[np.float32]:
    """The first convolution's weights if they moved, unless it merely cuts a ViT's patches."""
    nothing = np.empty(0, np.float32)
    for name, layer in source.named_modules():
        if isinstance(layer, nn.Conv2d):
            weight = adapted.get_parameter(f"{name}.weight").detach()
            moved = weight.dtype == layer.weight.dtype and not weight.equal(layer.weight)
            cuts_patches = layer.stride == layer.kernel_size
            return weight.flatten().cpu().numpy() if moved and not cuts_patches else nothing
    return nothing
