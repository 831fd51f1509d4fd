"""What a method makes of an album: its answers before and after, and the final weights."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import torch

from shiftlab.data.classes import Classes
from shiftlab.data.images import Indices
from shiftlab.engine import passes
from shiftlab.engine.feeding import in_batches
from shiftlab.engine.passes import Answers
from shiftlab.engine.streams import arrange
from shiftlab.errors import ShiftlabError
from shiftlab.methods import lookup
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.precision import arithmetic
from shiftlab.methods.core.stats import SourceStats
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights.pretrained import open_model
from shiftlab.models.weights.references import shown
from shiftlab.photos.album import Album
from shiftlab.photos.classes import classes_of
from shiftlab.photos.request import Subject
from shiftlab.store.devices import choose

NORM_IMAGES = 2048  # for the BatchNorm statistics of the saved weights
MARKS = 20_000  # source files that a moment file can recognise


@dataclass(frozen=True)
class Outcome:
    album: Album
    adapted: Method
    order: Indices
    batch_size: int
    before: Answers
    after: Answers

    @property
    def uses_batch_stats(self) -> bool:
        return self.adapted.settings.batch_stats and bool(batch_norms(self.album.classifier.module))


def open_subject(subject: Subject) -> tuple[Classifier, Classes]:
    classifier = open_model(subject.model, architecture=subject.architecture)
    given = {"mean": subject.mean, "std": subject.std}
    card = classifier.card | {key: _channels(key, text) for key, text in given.items() if text}
    classes = classes_of(card, subject.classes)
    card |= {"class_names": list(classes.given)} if classes.named else {}
    return Classifier(classifier.module.to(choose("auto")), card), classes


def _channels(option: str, text: str) -> list[float]:
    with suppress(ValueError):
        values = [float(part) for part in text.split(",")]
        if len(values) in (1, 3) and all(0 < v <= 1 or (v, option) == (0, "mean") for v in values):
            return values * (3 // len(values))
    raise ShiftlabError(f"--{option} is '{text}'. Give one value up to 1, or three with commas.")


def measure(
    album: Album, subject: Subject, fisher: bool, readers: Sequence[type[Method]]
) -> SourceStats:
    layers = [layer for method in readers for layer in method.inner_layers]
    names = shown(subject.model), album.folder.resolve().name
    stats = passes.measure(album.classifier, album.images, 2000 * fisher, *names, layers)
    return replace(stats, marks=torch.from_numpy(album.marks[:MARKS]))


def stream(
    models: Sequence[Method], album: Album, batch_size: int, seed: int, among: Sequence[int] | None
) -> list[Outcome]:
    """Predict each batch with the unadapted model, then with each adapting one."""
    precision = models[0].settings.precision
    unadapted = lookup("source")(album.classifier.module, among=among, precision=precision)
    order = arrange("shuffled", [album.images.labels], seed)
    every, batches = [unadapted, *models], in_batches(order, batch_size)
    answers = passes.stream(
        every, album.classifier, album.images, batches, "adapting", until_no_answer=True
    )
    for number, rows in enumerate(batches, 1):
        for model, its in zip(every, answers, strict=True):
            if (its.predictions[rows] == passes.NO_ANSWER).any():
                cure = "Check the weights" if model is unadapted else "Lower --lr, or set --clip 1"
                raise ShiftlabError(f"{model.title} gave NaN at batch {number}. {cure}.")
    pairs = zip(models, answers[1:], strict=True)
    return [Outcome(album, model, order, batch_size, answers[0], after) for model, after in pairs]


@torch.no_grad()
def adapted_classifiers(outcomes: Sequence[Outcome]) -> list[Classifier]:
    """The weights at the end of the stream, as ordinary models.

    Weights that were adapted under batch statistics do not suit the source's stored ones, so
    BatchNorm then stores the mean statistics of the stream's batches instead.
    """
    first, source = outcomes[0], outcomes[0].album.classifier
    modules = [copy.deepcopy(source.module) for _ in outcomes]
    for module, outcome in zip(modules, outcomes, strict=True):
        state = outcome.adapted.model.state_dict()
        module.load_state_dict({k: state.get(k, v) for k, v in module.state_dict().items()})
    if stale := [
        m for m, outcome in zip(modules, outcomes, strict=True) if outcome.uses_batch_stats
    ]:
        for layer in (layer for module in stale for layer in batch_norms(module)):
            layer.reset_running_stats()
            layer.train().momentum = None
        sample = first.order[: max(NORM_IMAGES, first.batch_size)]
        whole = sample[: len(sample) // first.batch_size * first.batch_size or None]
        batches = in_batches(whole, max(first.batch_size, min(len(whole), 2)))
        batches = [rows for rows in batches if len(rows) == len(batches[0])]
        for images, _ in passes.inputs(source, first.album.images, batches, "saving"):
            with arithmetic(first.adapted.network.precision, source.device):
                for module in stale:
                    module(images)
    return list(map(_with_card, modules, outcomes))


def _with_card(module: torch.nn.Module, outcome: Outcome) -> Classifier:
    adapted = outcome.adapted
    if not all(value.isfinite().all() for value in module.state_dict().values()):
        raise ShiftlabError(f"{adapted.title} left NaN in the weights. Lower --lr.")
    settings = adapted.settings.model_dump(mode="json")
    history = {"method": adapted.title, "settings": settings, "seed": adapted.seed}
    news = {"clean_error": None, "published_error": None, "adapted": history}
    return Classifier(module, outcome.album.classifier.card | news)
