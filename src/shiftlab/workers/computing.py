"""How a worker computes each kind of task, and files the result in the store."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch

from shiftlab.data.images import ImageSet
from shiftlab.engine import passes
from shiftlab.engine.execute import execute
from shiftlab.engine.training.finetune import error, produce
from shiftlab.errors import ShiftlabError
from shiftlab.keys import unkeyed
from shiftlab.methods import load_file
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.moments import SourceStats
from shiftlab.models import checkpoint
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights import card, update
from shiftlab.store.parts import file_labels
from shiftlab.store.tasks import (
    SHARED,
    Adapting,
    Bundle,
    Failure,
    Measuring,
    Scoring,
    Training,
    file_run,
)


def perform(task: object, device: torch.device) -> list[Failure]:
    """Compute the task. Only a bundle goes on after a failure, and returns its failed runs."""
    match task:
        case Training():
            _train(task, device)
        case Scoring():
            _score(task, device)
        case Measuring():
            _measure(task, device)
        case Bundle():
            return _adapt(task, device)
    return []


def classifier_of(
    task: Training, device: torch.device, resume: Path, stretches: int | None = None
) -> Classifier:
    """The task's model, trained to its end or for some stretches of the training."""
    name = task.key.name
    if trained := task.models.trained(name):
        update.check_classes(trained, task.class_names)
    images = task.train.open() if task.train else None
    return produce(task.models, name, images, len(task.class_names), device, resume, stretches)


def _train(task: Training, device: torch.device) -> None:
    resume = task.store.snapshot(task.key)
    classifier = classifier_of(task, device, resume)
    try:
        _refuse_changed_inputs(task, classifier)
    except ShiftlabError:
        resume.unlink(missing_ok=True)  # it may hold steps taken on the changed inputs
        raise
    arrays = classifier.arrays()
    task.store.put(task.key, arrays, card.digested(classifier.card, arrays), commit=False)
    task.commit()
    resume.unlink(missing_ok=True)


def _refuse_changed_inputs(task: Training, classifier: Classifier) -> None:
    if task.train:
        task.train.verify()
    task.code.check()
    if card.starting_digests(classifier.card) != task.key.parts["start"]:
        raise ShiftlabError(
            f"The weights of '{task.key.name}' have changed while the stage was running. "
            "Run `dvc repro` again."
        )


def _score(task: Scoring, device: torch.device) -> None:
    classifier = checkpoint.load(task.store.path(task.weights), device)
    clean_error = error(classifier, task.test.open())
    task.code.check()
    task.store.put(task.key, {}, {"clean_error": clean_error})


def _measure(task: Measuring, device: torch.device) -> None:
    classifier = checkpoint.load(task.store.path(task.weights), device)
    model = task.key.name
    data = task.train.dataset.name
    images = task.train.open()
    stats = passes.measure(classifier, images, task.fisher_images, model, data, task.layers)
    task.train.verify()
    task.code.check()
    task.store.put(task.key, *stats.contents())


def _adapt(bundle: Bundle, device: torch.device) -> list[Failure]:
    first = bundle.runs[0]
    numberings = dict(zip(first.parts, first.numberings, strict=True))
    opened = {part: numberings[part].apply(part.open(first.parts)) for part in numberings}
    # While a GPU works, the CPU decodes. A fault in those images shows when their turn comes.
    with ThreadPoolExecutor(1) as decoder:
        if device.type != "cpu":
            for part in bundle.upcoming:
                decoder.submit(part.open, [*first.parts, *bundle.upcoming])
        return _run_all(bundle, [opened[part] for part in first.parts], device)


def _run_all(bundle: Bundle, images: list[ImageSet], device: torch.device) -> list[Failure]:
    store = bundle.store
    first = bundle.runs[0]
    classifier = checkpoint.load(store.path(first.weights), device)
    classifier.costs = _known_costs(first.weights.digest, device)
    stats = SourceStats.load(store.path(first.stats)) if first.stats else None
    method = _method(first)
    domains = images[: len(first.run.stream.passes)]
    clean = images[-1] if first.run.stream.clean else None
    label_digests = [file_labels(store, each.labels, each.classes) for each in images]
    failures = []
    for task in bundle.runs:
        if not store.recompute and store.holds(task.key):
            continue  # a worker did it, and died later in this bundle
        try:
            with _watching_files(task):
                outcome = execute(task.run, method, classifier, stats, domains, clean)
            _refuse_other_precision(task, outcome.info["precision"])
        except Exception as fault:
            failures.append(Failure(task.run, _cause(fault)))
            continue
        if bundle.shared:
            outcome.info["hardware"] += SHARED
        task.code.check()
        file_run(store, task.key, task.run, outcome.arrays, outcome.info, label_digests)
    return failures


@cache
def _known_costs(weights: str, device: torch.device) -> dict[object, Any]:
    """What this worker has measured of a model so far. Each bundle adds to it."""
    return {}


def _method(task: Adapting) -> type[Method]:
    if isinstance(task.method, Path):
        return load_file(task.method)
    return resolve_name(task.method)


def _watching_files(task: Adapting) -> AbstractContextManager[None]:
    """A user's method might read a file that is not in its key."""
    if isinstance(task.method, Path):
        return unkeyed.refused(task.method, task.code, task.run.settings)
    return nullcontext()


def _refuse_other_precision(task: Adapting, used: str) -> None:
    asked = task.run.settings["precision"]
    if used != asked:
        raise ShiftlabError(f"A worker's device has no {asked}. Set `precision` to fp32.")


def _cause(fault: Exception) -> str:
    if isinstance(fault, ShiftlabError):
        return str(fault)
    if isinstance(fault, torch.OutOfMemoryError):
        return (
            "The device ran out of memory. Give each GPU a single worker, set `precision: bf16`, "
            "or use a larger GPU. Failing those, lower `batch_size` or `skip` the model."
        )
    frames = traceback.extract_tb(fault.__traceback__)
    outside_torch = [frame for frame in frames if "torch" not in Path(frame.filename).parts]
    place = outside_torch[-1]
    return (
        f"{type(fault).__name__}: {fault} ({place.filename}, line {place.lineno}). "
        "Mend that code, or `skip` the method."
    )
