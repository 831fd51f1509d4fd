"""One run: pass a stream through an adapting model, and record what it predicted."""

import gc
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shiftlab.data.images import ImageSet, Indices, concatenate
from shiftlab.engine import flops, meters, passes, protocols
from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.stats import SourceStats
from shiftlab.models.checkpoint import Classifier


@dataclass(frozen=True)
class Record:
    """What a run computed. Its error and its flags are derived from this in `store.rows`."""

    arrays: dict[str, NDArray[Any]]
    info: dict[str, Any]


def execute(
    run: Run,
    method: type[Method],
    classifier: Classifier,
    stats: SourceStats | None,
    domains: Sequence[ImageSet],
    clean: ImageSet | None = None,
) -> Record:
    """`domains` are the images of `run.stream.passes`, and `clean` those of `run.stream.clean`.

    Out of memory, a timm network is tried again with activation checkpointing, which computes
    each block twice instead of keeping its activations, and gives the same answers.
    """
    arguments = run, method, classifier, stats, domains, clean
    if not (recompute := getattr(classifier.module, "set_grad_checkpointing", None)):
        return _execute(*arguments)
    with suppress(torch.OutOfMemoryError):
        return _execute(*arguments)
    gc.collect()
    torch.cuda.empty_cache()
    recompute(True)
    try:
        record = _execute(*arguments)
    finally:
        recompute(False)
    record.info["hardware"] += ", with activation checkpointing"
    return record


def _execute(
    run: Run,
    method: type[Method],
    classifier: Classifier,
    stats: SourceStats | None,
    domains: Sequence[ImageSet],
    clean: ImageSet | None,
) -> Record:
    stream, device, card = run.stream, classifier.device, classifier.card
    assert len(domains) == len(stream.passes) and (clean is None) == (stream.clean is None)
    if len({domain.among for domain in domains}) > 1:
        raise ShiftlabError(
            f"{stream.data} and the sets that follow it differ in `among`, so one model cannot "
            "adapt to them in turn. Give them the same `among`, or set `order` to shuffled."
        )
    target = concatenate([*domains] * stream.rounds)
    stretches = protocols.stretches(run, [domain.labels for domain in domains])
    settings = run.settings | ({"among": target.among} if target.among else {})
    counter = flops.Counter(classifier.module)
    adapted = method(classifier.module, stats=stats, seed=run.seed, **settings)
    memory, prices = _measure_costs(run, adapted, classifier, target, stretches[0][0])

    model = protocols.Timed(adapted, counter, prices, stream)
    label, seconds, probes = f"{run.method} on {stream.data}", 0.0, []
    predictions, confidences = np.empty(len(target), "i4"), np.empty(len(target), "f2")
    for batches in stretches:
        (answers,) = passes.stream([model], classifier, target, batches, label)
        rows = np.sort(np.concatenate(batches))
        predictions[rows], confidences[rows] = answers.predictions, answers.confidences
        seconds += answers.seconds
        if clean is not None:
            probes.append(protocols.probe(adapted, classifier, clean, stream.batch_size))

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
        **counter.per_image(prices, len(target)),
        "served": 100 * model.served / model.arrived,
        "seconds": seconds,
        "memory_mb": memory,
        "hardware": meters.hardware(device),
        "normalisation": f"mean {card['mean']}, std {card['std']}",
        "precision": adapted.network.precision,
        "device": device.type,
        "versions": meters.versions(),
    }
    return Record(arrays, info)


def _measure_costs(
    run: Run, adapted: Method, classifier: Classifier, target: ImageSet, rows: Indices
) -> tuple[float, flops.Prices]:
    """A step's peak memory, and the FLOPs of a pass. Neither depends on the images, except through
    a filter, so a loaded model measures them once. That also warms up the kernels."""
    ((images, labels),) = passes.inputs(classifier, target, [rows], run.method)
    known, classes = classifier.costs, len(target.classes)
    step = (type(adapted), run.settings_json, len(rows), classes)
    if step not in known:
        logits: list[torch.Tensor] = []
        first = (images, labels if adapted.needs_labels else None)
        memory = meters.peak_megabytes(lambda: logits.append(adapted(*first)), classifier.device)
        if logits[0].shape[1] != classes:
            raise ShiftlabError(
                f"{run.model} tells {logits[0].shape[1]} classes apart, but {run.stream.data} has "
                f"{classes}. Pair the model with a target of its own classes."
            )
        known[step] = memory
    else:  # probe the network now, or that would count as a pass of the stream
        with adapted.network.arithmetic():
            adapted.network.probe(images)
    adapted.reset()
    trained = frozenset(name for name, p in adapted.model.named_parameters() if p.requires_grad)
    if trained not in known:
        known[trained] = flops.prices(classifier.module, trained, images[:1])
    return known[step], known[trained]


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
